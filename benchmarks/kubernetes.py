"""`resolve` of the largest slice there is, on a real kube-apiserver."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from benchmarks.timing import command, medians, ratio
from tests.support.kubernetes import manifests
from tests.support.kubernetes.server import Server

PODS = 2304


def measure(tpuctl):
    with closing(Server(tpuctl.folder)) as server:
        server.install(tpuctl)
        server.start_controller()
        server.create(manifests.job("large", PODS, manifests.template("16x24x24", "tpu7x", subdomain="large")))
        addresses = [f"10.8.{index // 200}.{index % 200}" for index in range(PODS)]

        def run(pod, address):
            """Nothing keeps the Job in one pool, so `resolve` has to check its nodes."""
            node = manifests.node(f"node-of-{pod}", "large", address, "tpu7x-standard-4t", "16x24x24")
            server.run(pod, address, server.create(node)["metadata"]["name"], **manifests.conditions(Ready=True))

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(run, server.pods_of("large", PODS), addresses))
        server.stop_controller()
        assert tpuctl("resolve job/large -o hosts").lines == addresses
        commands = [["kubectl", "get", "pods", "-o", "json"], command("resolve job/large -o json")]
        theirs, ours = medians(tpuctl, commands, rounds=15)
        yield f"`resolve` of {PODS:,} pods, over `kubectl get pods -o json`", ratio(ours, theirs), "1.5x"
