"""The grid and the SVG."""

import re
from xml.etree import ElementTree

import pytest


def test_the_grid_reads_without_colour(tpuctl):
    options = "assign -t v5p-16 --strategy xla --replicas 3 --cores-per-replica 2 -o grid"
    assert tpuctl(options).lines[-6:] == [
        "z=1",
        "y/x   0     1",
        "   ┌h1─────────┐",
        " 0 │ 1:1   2:1 │",
        " 1 │  ·     ·  │",
        "   └───────────┘",
    ]
    colours = set(re.findall(r"48;5;\d+", tpuctl.on_terminal(options)[1]))
    assert len(colours) == 3
    assert "\x1b" not in tpuctl.on_terminal(options, env={"NO_COLOR": "1"})[1]


@pytest.mark.parametrize(
    ("options", "devices"), [("-t v6e-16 --mesh a=2,b=8", 16), ("-t v3-32 --mesh a=8,b=4 --draw a", 32)]
)
def test_the_svg_has_a_box_and_a_step_for_each_device(tpuctl, options, devices):
    kinds = [element.get("class", "") for element in ElementTree.fromstring(tpuctl(f"assign {options} -o svg").raw)]
    assert kinds.count("device") == kinds.count("label") == sum(kind.startswith("step") for kind in kinds) == devices
