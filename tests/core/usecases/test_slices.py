"""What a caller states, beside what a TPU says and what is only assumed."""

from tests.support.cloud import node

ADDRESSES = [f"10.0.0.{number}" for number in range(32)]
STATED = "assign --from n.json -t v4-256 --topology 8x4x4 -o json"


def test_a_stated_topology_outranks_an_assumed_one_but_not_a_reported_one(tpuctl):
    tpuctl.write("n.json", node("a", ADDRESSES, kind="v4-256"))
    assert tpuctl(STATED).json["slice"]["topology"] == "8x4x4"
    tpuctl.write("n.json", node("a", ADDRESSES, kind="v4-256", acceleratorConfig={"topology": "4x4x8"}))
    assert "is a v4-256 (4x4x8)" in tpuctl.fails(2, STATED)
