import base64
import json

import pytest
import yaml

from tests.support.captures import topology_bytes
from tests.support.command import ROOT, recorded
from tpuctl.core import find_slices

SIGNED = (ROOT / "examples/signature.yaml").read_text()


def proto(*fields):
    return base64.b64encode(topology_bytes(*fields)).decode()


def violations(tpuctl, content, options=""):
    result = tpuctl(
        f"verify - -o json {options}", stdin=content if isinstance(content, str) else json.dumps(content), code=None
    )
    found = [(each["rule"], each["replica"], each["logical_core"]) for each in result.json["violations"]]
    assert (result.code, result.json["valid"]) == ((8, False) if found else (0, True))
    return found


def test_the_json_report(tpuctl):
    text = "DeviceAssignment{replica_count=2, computation_count=1, Computation0{3 9}}"
    problem = "there is no device 9: ids run from 0 to 3"
    assert tpuctl("verify - -t v6e-4 -o json", stdin=text, code=8).json == {
        "schema": 1,
        "valid": False,
        "kind": "xla",
        "replicas": 2,
        "cores_per_replica": 1,
        "violations": [{"rule": "bounds", "message": problem, "replica": 1, "logical_core": 0}],
        "slice": None,
        "axes": [],
        "overall": None,
        "signature": None,
        "notes": [],
    }
    assert problem in tpuctl("verify - -t v6e-4", stdin=text, code=8).out
    assert "-t" in tpuctl.fails(2, "verify -", stdin=text)


def test_every_violation_is_reported_with_its_place(tpuctl):
    attributes = {
        "num_replicas": 3,
        "num_cores_per_replica": 2,
        "topology": proto([2, 2, 1, 1], 1, 3, [0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0]),
        "device_assignment": [*(0, 0, 0, 0), *(2, 0, 0, 0), *(1, 1, 0, 0), *(0, 0, 0, 0), *(0, -1, 0, 0)],
    }
    expected = [("length", None, None), ("bounds", 0, 1), ("missing", 1, 0), ("duplicate", 1, 1), ("bounds", 2, 0)]
    assert violations(tpuctl, attributes) == expected


@pytest.mark.parametrize(
    ("attributes", "rules"),
    [
        ({"num_replicas": 1}, []),
        ({"num_replicas": 4, "topology": "", "device_assignment": []}, []),
        ({"num_replicas": 3}, ["no-topology"]),
        ({"num_replicas": 1, "num_cores_per_replica": 2, "device_assignment": [0]}, ["no-topology"] * 2),
        ({"num_replicas": 0}, ["replicas"]),
        ({"num_replicas": 0, "op": "TPUReplicateMetadata"}, []),
        ({"num_replicas": 1, "topology": proto([2, 2, 1, 1], 2, 2, [0] * 12), "device_assignment": [0] * 4}, ["tasks"]),
    ],
)
def test_rules_about_the_whole(tpuctl, attributes, rules):
    assert [rule for rule, _, _ in violations(tpuctl, attributes, "-t v6e-4")] == rules


def test_an_edited_assignment(tpuctl):
    document = tpuctl("assign -t v5p-16 --cores-per-replica 2 -o json").json
    rows = document["devices"]
    rows[1] = rows[0] | {"index": [0, 1]}
    rows[4]["host"] += 1
    document["axes"][0]["gather"] = 0
    assert violations(tpuctl, document) == [("duplicate", 0, 1), ("mismatch", 2, 0)]


def test_a_cut_assignment_is_refused(tpuctl):
    assert "--only" in tpuctl.fails(2, "verify -", stdin=tpuctl("assign -t v6e-4 --only-replica 1 -o json").raw)


def test_a_jax_mesh_gets_the_scorers_figures(tpuctl):
    row = next(row for row in recorded("meshes.jsonl") if row["type"] == "v5p-128" and len(row["mesh"]) == 3)
    devices = [find_slices(row["type"])[0].devices[number] for number in row["jax_ids"]]
    records = [{"id": d.id, "process_index": d.host, "coords": d.coords, "core_on_chip": d.core} for d in devices]
    mesh = json.dumps({"axis_names": ["a", "b", "c"], "shape": row["mesh"], "devices": records})
    figures = tpuctl("verify - -t v5p-128 -o json", stdin=mesh).json["overall"]
    assert figures == pytest.approx({name: row["jax"][name] for name in figures}, abs=1e-4)
    assert tpuctl("verify - -t v5p-128 --weight a=9 -o json", stdin=mesh).json["axes"][0]["weight"] == 9


def test_a_signature(tpuctl):
    signature = tpuctl("verify - -o json", stdin=SIGNED).json["signature"]
    shared = ["learning_rate", "weights", "class_weights"]
    assert signature["values"][0] == {
        "name": "images",
        "kind": "input",
        "dtype": "bfloat16",
        "shape": [128, 224, 224, 3],
    }
    assert signature["arguments"][1] == {"replica": 1, "values": ["images@1", "labels@1", *shared]}
    assert signature["flattened_inputs"] == ["images@0", "labels@0", "images@1", "labels@1", *shared]
    assert signature["replicated_outputs"] == ["loss@0", "loss@1"]


@pytest.mark.parametrize(
    ("replicas", "expected"),
    [
        ([{"dtype": "float"}, {"dtype": "DT_FLOAT", "shape": [-1, 2]}], []),
        ([{"dtype": "int32", "shape": [1]}, {"dtype": "int32", "shape": [2]}], [("shape", 0, None)]),
        (
            [{"dtype": "int32", "shape": []}, {"dtype": "int64", "shape": [None]}],
            [("dtype", 1, None), ("shape", 0, None)],
        ),
        ([{"dtype": "int32"}], [("inputs", None, None)]),
    ],
)
def test_merging_inputs(tpuctl, replicas, expected):
    document = yaml.safe_load(SIGNED)
    document["signature"]["inputs"][0]["replicas"] = replicas
    assert violations(tpuctl, document) == expected


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ('{"num_replicas": -1}', "num_replicas"),
        ('{"num_replicas": 99999999999}', "at most"),
        ('{"num_replicas": 100000, "num_cores_per_replica": 100000}', "limit"),
        ('{"num_replicas": true}', "whole number"),
        ('{"num_replicas": 1, "topology": "%%"}', "base64"),
        ("DeviceAssignment{replica_count=2, computation_count=1, Computation0{0", "cut"),
        ('{"hello": 1}', "no placement"),
        ("", "empty"),
    ],
)
def test_what_cannot_be_read(tpuctl, content, named):
    assert named in tpuctl.fails(2, "verify - -t v6e-4", stdin=content)
