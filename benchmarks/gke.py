"""Running on GKE: the time to a job's first line on a real cluster, and what following many pods takes."""

import json
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from benchmarks.timing import ratio
from tests.support.command import ROOT, Command, wait_until, write_script
from tests.support.kubernetes.fake.cluster import FakeCluster
from tests.support.kubernetes.fake.serving import Handler
from tests.support.kubernetes.lab_cluster import LabCluster
from tests.support.kubernetes.submitting import Submitting

_ROUNDS = 9
_IDLE_SECONDS = 10
_LINES = 1000  # from each pod


def measure(tpuctl):
    lab = [sys.executable, "-m", "tests.support.kubernetes.lab", "--", sys.executable, "-m", "benchmarks.gke"]
    by_hand, ours, with_code = json.loads(subprocess.check_output(lab, cwd=ROOT))
    yield "From `run --create` to the first line, over `kubectl create` and `logs`", ratio(ours, by_hand), "1.5x"
    yield "The same with `--sync` and `--env`, over the same baseline", ratio(with_code, by_hand), "1.5x"
    bounds = {
        "Processes while following 256 pods": "3",
        "Requests from submitting to the end": "one a pod, and 30",
        "Peak memory of those processes together": "200 MB",
        "Their share of a core while the job is quiet": "5%",
    }
    for (what, bound), few, many in zip(bounds.items(), _following(1), _following(4), strict=True):
        yield what, f"{many} ({few} for 64)", bound


def _first_lines(tpuctl, cluster):
    """By hand is a plain Job of the same shape, whose log is asked for until it has a line."""
    gke, line = Submitting(tpuctl, cluster), "echo first"
    tpuctl.write("code/train.py", "pass")
    plain = gke("job/a", line, "--dry-run").json
    (container,) = plain["items"][0]["spec"]["template"]["spec"]["containers"]
    del plain["items"][0]["spec"]["template"]["spec"]["volumes"], container["volumeMounts"], container["args"]
    container["command"] = ["bash", "-c", line]

    def by_hand():
        assert tpuctl.program("kubectl", "create", "-f", "-", stdin=json.dumps(plain)).code == 0
        while not tpuctl.program("kubectl", "logs", "job/a").out:
            time.sleep(0.2)

    def ours(*options):
        run = tpuctl.start(*gke.words("job/a", line, *options))
        assert run.stdout.readline().endswith("] first\n")
        return run

    calls, times = [by_hand, ours, lambda: ours("--sync code --env HOME")], [[], [], []]
    for _ in range(_ROUNDS + 1):
        for call, taken in zip(calls, times, strict=True):
            start = time.perf_counter()
            run = call()
            taken.append(time.perf_counter() - start)
            assert run is None or run.wait() == 0
            tpuctl("delete job/a --yes")
            tpuctl.program("kubectl", "delete", "services", "--all")
    return [statistics.median(taken[1:]) for taken in times]


def _following(slices):
    """With the real kubectl, before a fake cluster whose pods are real processes."""
    with ExitStack() as stack:
        tpuctl = stack.enter_context(_new_command())
        cluster = stack.enter_context(closing(FakeCluster(tpuctl)))
        server = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=512))
        for index in range(slices):
            cluster.add_pool(f"large-{index}", "16x16", 64)
        threading.Thread(target=_serve, args=(server, cluster), daemon=True).start()
        place = {"name": "a", "cluster": {"server": f"http://127.0.0.1:{server.getsockname()[1]}"}}
        context = {"name": "a", "context": {"cluster": "a", "namespace": cluster.namespace}}
        tpuctl.write("kubeconfig", {"clusters": [place], "contexts": [context], "current-context": "a"})
        write_script(tpuctl.folder / "bin/kubectl", f'exec {ROOT}/.peers/lab/bin/kubectl "$@"')
        gke = Submitting(tpuctl, cluster)
        line = f'seq -f "step %g, loss 0.123456" {_LINES}; until [ -e "$S/go" ]; do sleep 2; done'
        run = gke.start("jobset/a", line, f"-t v6e-256 --slices {slices}")
        wait_until(lambda: len(run.out) == slices * 64 * _LINES, 300)
        time.sleep(_IDLE_SECONDS)
        family = _family(run.process.pid)
        ticks, _ = _ticks(family), time.sleep(_IDLE_SECONDS)
        share = (_ticks(family) - ticks) / os.sysconf("SC_CLK_TCK") / _IDLE_SECONDS
        peaks = (re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1] for pid in family)
        megabytes = sum(map(int, peaks)) // 1000
        gke.allow()
        assert run.process.wait() == 0
        return len(family), len(cluster.requests), f"{megabytes} MB", f"{share:.0%}"


@contextmanager
def _new_command():
    with tempfile.TemporaryDirectory() as folder, closing(Command(Path(folder))) as tpuctl:
        yield tpuctl


def _ticks(pids):
    return sum(sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13])) for pid in pids)


def _serve(server, cluster):
    with suppress(OSError):
        while True:
            threading.Thread(target=Handler, args=(cluster, False, server.accept()[0]), daemon=True).start()


def _family(pid):
    children = (child for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split())
    return [pid, *(each for child in children for each in _family(int(child)))]


if __name__ == "__main__":
    with _new_command() as command, closing(LabCluster(command, os.environ["LAB_DIR"])) as real:
        print(json.dumps(_first_lines(command, real)))
