"""The grid and the SVG."""

import re
from xml.etree import ElementTree

import pytest

from tpuctl.core import Assignment, find_slices
from tpuctl.core.placement.mesh import make_mesh
from tpuctl.render.placement.svg import svg
from tpuctl.render.placement.view import AssignmentView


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


def test_both_pictures_show_where_twisted_links_lead(tpuctl):
    request = "assign -t v5p-256 --topology 4x4x8_twisted --mesh a=16,b=8 -o"
    lines = tpuctl(request, "grid").lines
    layer = lines[lines.index("z=1") : lines.index("z=2")]
    assert "also moves 4 along z" in lines[2] and "".join(layer).count("→z5") == "".join(layer).count("↓z5") == 4
    elements = list(ElementTree.fromstring(tpuctl(request, "svg").raw))
    assert [each.text for each in elements if each.get("class") == "goal"].count("z5") == 8
    walks = [x + 4 * y + 16 * (z + half) for y in range(4) for z in range(4) for half in (0, 4) for x in range(4)]
    slices = find_slices("v5p", "4x4x8_twisted")
    ringed = Assignment(slices, make_mesh("ab", [16, 8]), tuple(slices[0].devices[at] for at in walks), "any")
    assert svg(AssignmentView(assignment=ringed)).count('class="step wrap twist"') == 16 * 2 * 2
