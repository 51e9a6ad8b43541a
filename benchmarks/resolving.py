"""`resolve` on the loopback fake."""

import json
import socket
import sys
from contextlib import closing

from benchmarks.timing import command, medians, ratio
from tests.support.cloud import FakeCloud, node, pointing_at
from tests.support.compute import FakeCompute, Group
from tests.support.deadlines import exit_codes_at_the_deadline
from tests.support.network import Authority

BARE = """
import sys, click, httplib2
from googleapiclient import discovery
service = discovery.build("tpu", "v2", http=httplib2.Http(), client_options={"api_endpoint": sys.argv[1]})
print(service.projects().locations().nodes().get(name=sys.argv[2]).execute()["networkEndpoints"])
"""


def measure(tpuctl):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        tpuctl.env["GCE_METADATA_HOST"] = f"127.0.0.1:{silent.getsockname()[1]}"
        (seconds,) = medians(tpuctl, [command("resolve a --project demo")], rounds=3, code=4)
    yield "`resolve` with no credentials and a silent metadata address", f"{seconds:.2f} s", "2 s"
    with closing(FakeCloud()) as cloud:
        tpuctl.env |= pointing_at(cloud)
        cloud.add(node("one"))
        bare = [sys.executable, "-c", BARE, cloud.url, node("one")["name"]]
        theirs, ours = medians(tpuctl, [bare, command("resolve one -o json")], rounds=25)
        yield "`resolve` of one TPU, over a bare script with the API client", ratio(ours, theirs), "1.15x"
        names = [f"slice-{number}" for number in range(64)]
        for number, name in enumerate(names):
            cloud.add(node(name, [f"10.0.{number}.{worker}" for worker in range(64)], kind="v5p-512"))
        cloud.delay = 0.1
        one, many = medians(tpuctl, [command(f"resolve {' '.join(some)} -o json") for some in (names[:1], names)], 12)
        yield "64 slices of 64 workers at 100 ms per request, over one slice", ratio(many, one), "2x"
        assert cloud.problems == []
    with closing(FakeCloud()) as cloud:
        tpuctl.env |= pointing_at(cloud)
        _serve_list_of(cloud, [node(f"n{number}", zone=f"zone-{number % 20}") for number in range(10_000)])
        names = [f"n{number}" for number in range(0, 9984, 39)]
        searches = [command(f"resolve {' '.join(some)} --zone - -o json") for some in (names[:1], names)]
        one, many = medians(tpuctl, searches, rounds=9)
        yield f"{len(names)} names searched for among 10,000 nodes, over one name", ratio(many, one), "1.5x"
    with closing(FakeCloud()) as cloud:
        tpuctl.env |= pointing_at(cloud)
        yield from _on_compute_engine(tpuctl, cloud)
    with closing(FakeCloud(Authority(tpuctl.folder).context)) as cloud:
        crashes = sum(code != 7 for code in exit_codes_at_the_deadline(tpuctl, cloud, runs=200))
        yield "Crashes among 200 runs that meet their deadline during TLS", str(crashes or "none"), "none"


def _on_compute_engine(tpuctl, cloud):
    compute = FakeCompute(cloud)
    tpuctl.env |= compute.env
    cloud.expects_unknown_names = True
    cloud.add(node("node", [f"10.0.0.{worker}" for worker in range(64)], kind="v6e-256"))
    compute.add(Group("group", 64, "16x16"))
    tpuctl("resolve node")
    yield "Extra requests for a name that the Cloud TPU API has", str(len(cloud.seen) - 1), "0"
    commands = [command(f"resolve {name} -o json") for name in ("node", "group", "group --source compute")]
    for cloud.delay, rounds, target in ((0, 25, "1.2x"), (0.1, 9, "")):
        of_node, of_group, directly = medians(tpuctl, commands, rounds)
        delay = f" at {cloud.delay * 1000:g} ms per request" if cloud.delay else ""
        yield f"A group of 64 VMs{delay}, over a node of 64 workers", ratio(of_group, of_node), target
        yield "The same with `--source compute`", ratio(directly, of_node), ""
    assert cloud.problems == []


def _serve_list_of(cloud, nodes, page_size=500):
    """The pages are made beforehand, so that the fake's own work is not timed."""
    pages = {}
    for start in range(0, len(nodes), page_size):
        end = start + page_size
        pages[str(start)] = json.dumps(
            {"nodes": nodes[start:end], "nextPageToken": str(end) if end < len(nodes) else ""}
        )
    cloud.answer = lambda path, query, headers: pages[query.get("pageToken", "0")]
