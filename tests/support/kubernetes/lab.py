"""A real Kubernetes cluster for the length of one command, whose nodes look like GKE's TPU nodes.

    python -m tests.support.kubernetes.lab [--nodes 8] -- COMMAND...

It needs root on Debian 12, with iproute2, util-linux, openssl and /usr/bin/python3, and has run only with cgroup v1.

COMMAND runs in the lab's own network, PID and mount namespaces, from which no outside address can be reached. It is
given KUBECONFIG, kubectl on its PATH, LAB_IMAGE (BusyBox, bash and python3, already on every node) and LAB_DIR (each
program's log). The lab exits as COMMAND did, or with 125 if it cannot start.

Every four nodes are one pool and one v6e 4x4 slice, with GKE's labels, its taint and four `google.com/tpu` each.
Pods' DNS names resolve inside pods only. There are no chips, no Service addresses, no JobSet or Kueue controller, and
none of GKE's webhooks, so nothing sets TPU_* or MEGASCALE_*.
"""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

from tests.support.command import wait_until
from tests.support.kubernetes.lab_programs import HUB, start_cluster
from tests.support.kubernetes.lab_shell import IMAGE, PROGRAMS, sh


def run(nodes, command):
    """The part outside the namespaces, which owns the lab's folder and cgroups."""
    if os.geteuid() or not (PROGRAMS / "image.tar").exists():
        sys.exit("The lab needs root, and what `make lab` installs.")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryDirectory(prefix="kube-lab-") as folder, contextlib.ExitStack() as cleanup:
        groups = [own / Path(folder).name for *_, own in hierarchies()]
        for group in groups:
            group.mkdir()
            cleanup.callback(remove_cgroup, group)
            for name in ("cpuset.cpus", "cpuset.mems"):  # a new cpuset is empty
                if (group / name).exists():
                    (group / name).write_text((group.parent / name).read_text())
        unshare = "setpriv --pdeathsig KILL unshare --net --pid --ipc --uts --cgroup --mount-proc --kill-child"
        again = [sys.executable, "-m", __spec__.name]
        return subprocess.call(
            [*unshare.split(), *again, f"--nodes={nodes}", f"--in={folder}", "--", *command],
            preexec_fn=lambda: [(group / "cgroup.procs").write_text("0") for group in groups],
        )


def hierarchies():
    """For each mounted cgroup hierarchy: its mount point, type and options, and the folder of this process's cgroup."""
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    found = []
    for _, point, kind, options, *_ in map(str.split, Path("/proc/self/mounts").read_text().splitlines()):
        if kind in ("cgroup", "cgroup2"):
            key = next((key for key in own if key.split(",")[0] in options.split(",")), "")
            found.append((point, kind, options, Path(point + own[key])))
    return found


def remove_cgroup(group):
    def is_gone():
        for path, _, _ in os.walk(group, topdown=False):
            with contextlib.suppress(OSError):  # its processes are still dying
                os.rmdir(path)
        return not group.exists()

    wait_until(is_gone, 120)


def inside(folder, nodes, command):
    """This is PID 1, so the kernel ends everything else in the lab when it returns."""
    caller = Path.cwd()
    os.chdir(folder)
    try:
        isolate()
        start_cluster(folder, nodes)
    except (subprocess.CalledProcessError, AssertionError):
        print(sh("tail -n 8 *.log || true"), traceback.format_exc(), sep="\n", file=sys.stderr)
        return 125
    sh(f"mkdir bin; ln -s {PROGRAMS}/bin/kubectl bin")
    env = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}
    env |= {"KUBECONFIG": f"{folder}/kubeconfig", "KUBECACHEDIR": f"{folder}/cache", "LAB_DIR": str(folder)}
    env |= {"PATH": f"{folder}/bin:{env['PATH']}", "LAB_IMAGE": IMAGE}
    child = subprocess.Popen(["env", "--", *command], cwd=caller, env=env)
    while (ended := os.wait())[0] != child.pid:  # orphans come here too
        pass
    status = os.waitstatus_to_exitcode(ended[1])
    return status if status >= 0 else 128 - status


def isolate():
    """Kubelets set sysctls and make cgroups. They get plain files and a root of our own, so the machine is spared."""
    mounts = [f"mkdir -p {at}; mount -t {kind} -o {options} none {at}" for at, kind, options, _ in hierarchies()]
    sh("umount -R /sys/fs/cgroup; mount -t tmpfs none /sys/fs/cgroup; " + "; ".join(mounts))
    sh(f"""for part in vm kernel fs; do mount --bind -o ro /proc/sys/$part /proc/sys/$part; done
        mount -t tmpfs none /run
        for key in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_maxkeys \
            kernel/keys/root_maxbytes; do copy=$(mktemp -p /run); echo 0 >$copy; mount --bind $copy /proc/sys/$key; done
        ip link set lo up; ip link add hub up type bridge; ip address add {HUB}/16 dev hub""")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=8, choices=range(1, 17), metavar="N")
    parser.add_argument("--in", dest="folder", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("command", nargs="+")
    args = parser.parse_args()
    if args.folder and os.getpid() == 1:
        return inside(args.folder, args.nodes, args.command)
    return run(args.nodes, args.command)


if __name__ == "__main__":
    sys.exit(main())
