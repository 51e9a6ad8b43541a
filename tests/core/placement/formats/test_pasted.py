"""Devices, topologies and assignments as text that some program printed."""

import json

import pytest

from tests.support.captures import dump

DEVICES = dump("v3-32")
MESH = "--mesh 4,8 -o json"


def as_repr(row):
    place = f"coords=({','.join(map(str, row['coords']))}), core_on_chip={row['core_on_chip']}"
    return f"TpuDevice(id={row['id']}, process_index={row['process_index']}, {place})"


def as_str(row, process="process"):
    position = ",".join(map(str, [*row["coords"], row["core_on_chip"]]))
    return f"TPU_{row['id']}({process}={row['process_index']},({position}))"


def listed(rows, form=as_repr, separator=", "):
    return f"[{separator.join(map(form, rows))}]"


PRINTED = {
    "repr": listed(DEVICES),
    "str with no brackets": ", ".join(as_str(row, "host") for row in DEVICES),
    "a line each": "\r\n".join(map(as_repr, DEVICES)),
    "strings in JSON": json.dumps([as_str(row) for row in DEVICES]),
    "wrapped at spaces": listed(DEVICES).replace(" ", "\n"),
    "no-break spaces": listed(DEVICES).replace(" ", "\xa0"),
    "in a log line": f"Loading...\n\x1b[32m[I 12:00:01 train.py:7]\x1b[0m Devices: {listed(DEVICES)} (32) ... ok\n",
    "after a label that is YAML": f"TPU: {listed(DEVICES)}",
    "after a label that a list of TPUs has": f"nodes: {listed(DEVICES)}",
    "a prefix on each line": "[rank0]: " + listed(DEVICES, separator=",\n[rank0]:  "),
    "once for each process": f"{listed(DEVICES)}\nhere: {as_str(DEVICES[0])}\n" * 4,
    "each process's own": "\n".join(listed(DEVICES[at : at + 8], as_str) for at in range(0, 32, 8)),
    "in a Markdown fence": f"```python\n{listed(DEVICES)}\n```",
}


@pytest.mark.parametrize("text", PRINTED.values(), ids=PRINTED)
def test_printed_devices_are_read_as_their_dump_is(tpuctl, text):
    expected = tpuctl(f"assign --from - -t v3-32 {MESH}", stdin=json.dumps(DEVICES)).raw
    assert tpuctl(f"assign --from - -t v3-32 {MESH}", stdin=text).raw == expected


@pytest.mark.parametrize("form", [as_repr, as_str])
def test_a_printed_multislice(tpuctl, form):
    rows = [
        row | {"process_index": row["process_index"] + 2 * index, "slice_index": index}
        for index in (0, 1)
        for row in dump("v5p-16")
    ]
    text = listed(rows, lambda row: f"MegaScalePjRtDevice(wrapped={form(row)}, slice_id={row['slice_index']})")
    ours, expected = (tpuctl("assign --from - --mesh 2,8 -o json", stdin=given) for given in (text, json.dumps(rows)))
    assert ours.raw == expected.raw and ours.json["slices"] == 2


@pytest.mark.parametrize(
    "text",
    [
        listed(DEVICES[:3]).replace("]", ", ..., " + listed(DEVICES[-3:])[1:]),
        listed(DEVICES[:4]).replace("]", " …]"),
        f"[{listed(DEVICES[:4])}\n ...\n {listed(DEVICES[-4:])}]",
        ", ".join(map(as_str, DEVICES[:8])) + ", ...",
        listed(DEVICES)[:-1],
        listed(DEVICES)[1:],
        listed(DEVICES)[:-20],
    ],
    ids=range(7),
)
@pytest.mark.parametrize("command", ["assign --from -", "verify -"])
def test_a_cut_list_is_refused_as_cut(tpuctl, command, text):
    assert " cut" in tpuctl.fails(2, command, stdin=text)


def test_a_printed_mesh_has_the_shape_of_its_brackets(tpuctl):
    placed = tpuctl(f"assign -t v3-32 {MESH}").json
    rows = [DEVICES[device["id"]] for device in placed["devices"]]
    numpy = listed(range(0, 32, 8), lambda at: listed(rows[at : at + 8], separator="\n  "), "\n ")
    log = f"{listed(DEVICES)}\nmesh: array({numpy}, dtype=object)"
    for text in (numpy, log):
        assert tpuctl("verify - -t v3-32 -o json", stdin=text).json["axes"] == placed["axes"]
    twice = numpy.replace(as_repr(rows[1]), as_repr(rows[0]))
    assert "duplicate" in tpuctl("verify - -t v3-32", stdin=twice, code=8).out
    assert "2 different lists" in tpuctl.fails(2, "verify -", stdin=numpy + twice)


def test_devices_quoted_in_another_document_are_not_a_list(tpuctl):
    described = {
        "name": "a",
        "state": "READY",
        "acceleratorType": "v4-8",
        "networkEndpoints": [{"ipAddress": "10.0.0.1"}],
    }
    described["metadata"] = {"startup-script": f"echo {listed(DEVICES)}"}
    for document in (described, [described], {"nodes": [described]}):
        placed = tpuctl("assign --from - -o json", stdin=json.dumps(document))
        assert placed.json["slice"]["accelerator_type"] == "v4-8"


def test_a_topology_as_text(tpuctl):
    coordinates = [at for row in dump("v3-8") for at in (*row["coords"], row["core_on_chip"])]
    counts = "num_tasks: 1\nnum_tpu_devices_per_task: 8\n"
    long = "".join(f"mesh_shape: {side}\n" for side in (2, 2, 1, 2)) + counts
    long += "".join(f"device_coordinates: {at}\n" for at in coordinates)
    short = f"# captured\nmesh_shape: [2, 2, 1, 2] {counts} device_coordinates: {coordinates}"
    binary = tpuctl("assign -t v3-8 -o topology-proto").raw
    for text in (long, short):
        assert tpuctl("assign --from - -o topology-proto", stdin=text).raw == binary
    feature = "tpu_hardware_feature { embedding_feature: V2 num_embedding_devices_per_chip: 4 }"
    assert tpuctl("assign --from - -o topology-proto", stdin=long + feature).raw == binary + b"\x2a\x04\x08\x02\x10\x04"
    assert "TopologyProto as text" in tpuctl.fails(2, "assign --from -", stdin=long[:-3])


@pytest.mark.parametrize(
    "text",
    [
        "replica_count: 2\ncomputation_count: 2\ncomputation_devices {\n  replica_device_ids: 0\n"
        "  replica_device_ids: 3\n}\ncomputation_devices { replica_device_ids: [1, 2] }\n",
        "Computations: 2 Replicas: 2\nComputation 0: 0 3 \nComputation 1: 1 2 \n",
        "Computations: 2 Replicas: 2 Computation 0: 0 3 Computation 1: 1 2",
    ],
    ids=["text proto", "older text", "older text on one line"],
)
def test_xlas_other_texts(tpuctl, text):
    usual = "DeviceAssignment{replica_count=2, computation_count=2, Computation0{0 3} Computation1{1 2}}"
    assert tpuctl("verify - -t v4-8 -o json", stdin=text).raw == tpuctl("verify - -t v4-8 -o json", stdin=usual).raw
    assert "duplicate" in tpuctl("verify - -t v4-8", stdin=text.replace("3", "0"), code=8).out
