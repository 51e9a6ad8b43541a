import re
import sys
from contextlib import closing

import pytest

import tpuctl.core as library
from tests.support.command import ROOT
from tests.support.example_cloud import stage
from tests.support.generated import NAMES, PAGES, fresh, is_stale, recipe


@pytest.mark.parametrize("name", NAMES)
def test_nothing_generated_is_stale(tpuctl, name):
    assert not is_stale(name, fresh(name, tpuctl)), "run `make docs`"


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", (ROOT / name).read_text()):
        target = (ROOT / name).parent / path if path else ROOT / name
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_library_page_lists_exactly_the_public_names():
    table = (ROOT / "docs/library.md").read_text().split("## Names")[1]
    listed = {name for row in re.findall(r"(?m)^\| (.*?) \|", table) for name in re.findall(r"`(\w+)", row)}
    assert listed == set(library.__all__) and all(getattr(library, name) for name in listed)


@pytest.mark.parametrize(
    ("page", "heading", "printed"),
    [
        ("library.md", "Resolving", "10.0.0.9:8482"),
        ("library.md", "Placing", "DeviceAssignment{"),
        ("library.md", "Selecting cores", "2,3"),
        ("assign.md", "Ranking candidate meshes", "data=16,model=4"),
    ],
)
def test_the_python_recipes_run(tpuctl, page, heading, printed):
    with closing(stage(tpuctl)):
        result = tpuctl.program(sys.executable, "-c", recipe(page, heading))
    assert result.code == 0 and printed in result.out, result.err
