"""Saved descriptions."""

import json

import pytest
import yaml

from tests.support.cloud import node, queued

SECOND = ("10.0.1.7", "10.0.1.3")


@pytest.mark.parametrize(
    "text",
    [
        yaml.safe_dump_all([node("a"), node("b", SECOND)], explicit_start=True),
        json.dumps([node("a"), node("b", SECOND)]),
        json.dumps({"nodes": [node("a"), node("b", SECOND)]}),
    ],
    ids=["gcloud yaml", "gcloud json", "api reply"],
)
def test_saved_lists(tpuctl, text):
    assert tpuctl("resolve --from - -o hosts", stdin=text).lines == ["10.0.0.9", "10.0.0.2", *SECOND]
    assert tpuctl("resolve b --from - -o hosts", stdin=text).lines == list(SECOND)
    assert "a (us-east5-a)" in tpuctl.fails(3, "resolve c --from -", stdin=text)


@pytest.mark.parametrize("kind", ["json", "yaml"])
@pytest.mark.parametrize("source", ["--from nodes.json", "grpc://a:1,b:2 grpc://c:3"])
def test_our_own_output_reads_back(tpuctl, kind, source):
    tpuctl.write("nodes.json", [node("010"), node("no", SECOND)])
    saved = tpuctl(f"resolve {source} --coordinator-port 99 -o {kind}").raw
    assert tpuctl(f"resolve --from - -o {kind}", stdin=saved).raw == saved


@pytest.mark.parametrize(
    ("document", "code", "named"),
    [
        (node("a", state="PREEMPTED"), 6, "PREEMPTED"),
        (node("a", state=None), 2, "state"),
        (node("a", []), 2, "networkEndpoints"),
        (node("a", ["10.0.0.999"]), 2, "ipAddress"),
        (node("a", networkEndpoints=[{"ipAddress": "10.0.0.1"}, {}]), 2, "networkEndpoints[1].ipAddress"),
        (node("a", networkEndpoints=[{"ipAddress": "10.0.0.1", "port": 70000}]), 2, "port"),
        (node("a", networkConfigs=[{}] * 3), 2, "multiple of 3"),
        ({"nodes": [node("a")], "nextPageToken": "x"}, 2, "part of a list"),
        ([node("a"), node("a")], 2, "twice"),
        (queued("q", "ACTIVE", {"nodeId": "a"}), 2, "no addresses"),
        (queued("q", "FAILED"), 6, "FAILED"),
        ({"schema": 2, "slices": []}, 2, "Upgrade"),
        ({"hello": 1}, 2, "does not describe"),
        ([], 2, "no TPU"),
    ],
)
def test_bad_descriptions(tpuctl, document, code, named):
    assert named in tpuctl.fails(code, "resolve --from -", stdin=json.dumps(document))


def test_the_project_counts_and_only_its_number_may_stand_for_it(tpuctl):
    tpuctl.write("n.json", node("a"))
    for project, code in (("demo", 0), ("123", 0), ("other", 3)):
        tpuctl(f"resolve projects/{project}/locations/us-east5-a/nodes/a --from n.json", code=code)
        tpuctl(f"resolve a --project {project} --from n.json", code=code)


@pytest.mark.parametrize("state", ["ACTIVE", "WAITING_FOR_RESOURCES"])
def test_a_queued_resource_is_placed_without_addresses(tpuctl, state):
    spec = {"multisliceParams": {"nodeCount": 2}, "node": {"acceleratorConfig": {"type": "V5P", "topology": "2x2x4"}}}
    tpuctl.write("q.json", queued("q", state, spec))
    assert tpuctl("assign --from q.json -o json").raw == tpuctl("assign -t v5p-32 --slices 2 -o json").raw
    tpuctl.write("q.json", queued("q", "FAILED", spec))
    tpuctl.fails(6, "assign --from q.json")
