"""`run` on real sshd servers on loopback, beside pdsh and gcloud. Clients and servers share this machine's cores."""

import shutil
import tempfile
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from benchmarks.timing import call_medians, command, ratio
from tests.support.cloud import ZONE, FakeCloud, pointing_at
from tests.support.command import Command
from tests.support.peers import GCLOUD, gcloud_at
from tests.support.workers import FakeWorkers, why_no_workers

ECHO = command("run train -- echo ok")
PDSH = shutil.which("pdsh")


def measure(tpuctl):
    if reason := why_no_workers() or (not (PDSH and GCLOUD) and "needs pdsh and gcloud"):
        yield "`run`", f"not measured: it {reason}", ""
        return
    with pod_of(64) as (small, small_pod, cloud), pod_of(256) as (large, large_pod, _):
        ours = partial(_echo, small, ECHO, 64)
        addresses = ",".join(worker.address for worker in small_pod.workers)
        pdsh = partial(_echo, small, [PDSH, "-R", "ssh", "-f", "64", "-w", addresses, "echo ok"], 64)
        words = f"compute tpus tpu-vm ssh train --project demo --zone {ZONE} --worker=all".split()
        gcloud = partial(_echo, small, [GCLOUD, *words, "--command=echo ok"], 64, gcloud_at(cloud))
        by_pdsh, by_gcloud, first, again = call_medians(
            [pdsh, gcloud, ours, ours], 9, small_pod.close_shared_connections
        )
        yield "A first `echo` on 64 workers, over pdsh", ratio(first, by_pdsh), "1.15x"
        yield "The same, over `gcloud ... ssh --worker=all`", ratio(first, by_gcloud), "0.6x"
        yield "A repeated one, over pdsh", ratio(again, by_pdsh), "0.5x"

        saved = small.write("train.json", small("resolve train -o json").raw)
        from_file = partial(_echo, small, command(f"run --from {saved} -- echo ok"), 64)
        by_pdsh, first, again, lookup = call_medians(
            [pdsh, from_file, from_file, partial(small, "resolve train")], 9, small_pod.close_shared_connections
        )
        yield "A first one with `--from`, which like pdsh asks no API, over pdsh", ratio(first, by_pdsh), ""
        yield "A repeated one with `--from`, over pdsh", ratio(again, by_pdsh), ""
        yield "`resolve` alone, over pdsh", ratio(lookup, by_pdsh), ""

        def close_both():
            small_pod.close_shared_connections()
            large_pod.close_shared_connections()

        limited = ["sh", "-c", 'ulimit -S -n 256 && exec "$@"', "sh", *ECHO]
        few, many = call_medians([ours, partial(_echo, large, limited, 256)], 5, close_both)
        yield "A first one on 256 workers, under a soft limit of 256 open files, over 64", ratio(many, few), "5x"


@contextmanager
def pod_of(workers):
    """With the kind of key that gcloud makes. The other clients take the key and the port from the ssh config."""
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Command(Path(folder))) as tpuctl,
        closing(FakeCloud()) as cloud,
    ):
        tpuctl.env |= pointing_at(cloud)
        with closing(FakeWorkers(tpuctl, cloud, {"train": workers}, key_kind="rsa")) as pod:
            pod.ssh_config.write_text(
                f"Port {pod.port}\nIdentityFile {pod.key}\n"
                f"StrictHostKeyChecking accept-new\nUserKnownHostsFile {folder}/known_hosts\n"
            )
            yield tpuctl, pod, cloud
        assert cloud.problems == []


def _echo(tpuctl, words, workers, env=None):
    result = tpuctl.program(*words, env=env)
    assert result.code == 0 and result.out.count("ok\n") == workers, result.err
