import inspect
import re
import sys
from contextlib import closing

import pytest

import tpuctl.core as library
from tests.support.command import ROOT
from tests.support.example_cloud import stage
from tests.support.generated import NAMES, PAGES, fresh, is_stale, recipe
from tests.support.peers import OFFLINE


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
    page = (ROOT / "docs/library.md").read_text()
    listed = {name for heading in re.findall(r"(?m)^### (.*)", page) for name in heading.split(", ")} - {"Errors"}
    first_cells = re.findall(r"(?m)^\| (.*?) \|", page.split("### Errors")[1])
    listed |= {name for cell in first_cells for name in re.findall(r"`(\w+)`", cell)}
    assert listed == set(library.__all__) and all(getattr(library, name) for name in listed)


def test_the_library_page_gives_every_parameter():
    page = (ROOT / "docs/library.md").read_text()
    sections = dict(re.findall(r"(?ms)^### (.*?)\n(.*?)(?=^#{2,3} |\Z)", page))
    functions = [name for name in library.__all__ if inspect.isfunction(getattr(library, name))]
    for name in [
        *functions,
        "TpuQuery",
        "JobRequest",
        "SshOptions",
        "TpuSpec",
        "PlacementRequest",
        "PlanRequest",
        "CoreRequest",
        "Settings",
        "Cores",
        "OrdinalSelector",
    ]:
        (text,) = [text for heading, text in sections.items() if name in heading.split(", ")]
        value = getattr(library, name)
        methods = vars(value).items() if name in ("Cores", "OrdinalSelector") else ()
        for function in [value, *(method for method_name, method in methods if method_name[0] != "_")]:
            for parameter in set(inspect.signature(function).parameters) - {"self"}:
                assert re.search(rf"[`( ]{parameter}[`,=)]", text), f"{name}: {parameter}"


def test_the_architecture_page_names_real_modules():
    paths = re.findall(r"`([\w/]+(?:\.pyi?|/))`", (ROOT / "docs/architecture.md").read_text())
    missing = [path for path in paths if not ((ROOT / path).exists() or (ROOT / "tpuctl" / path).exists())]
    assert len(paths) > 20 and missing == []


@pytest.mark.parametrize(
    ("page", "heading", "printed"),
    [
        ("library.md", "Resolving", "10.0.0.9:8482 .*'MEGASCALE_SLICE_ID': '1'"),
        ("library.md", "Placing", r"^14 \[3\]\nDeviceAssignment\{replica_count=4, computation_count=1"),
        ("library.md", "Planning", "^v6e-256 {'fsdp': 256} fits\n$"),
        ("tuning.md", "tune_mesh", "^{'fsdp': 1, 'tensor': 4}\n$"),
        ("library.md", "Selecting cores", "^run on 2\n2,3\n$"),
        ("library.md", "Messages and errors", "regular groups were given up.*\nsweep PREEMPTED gone\n$"),
        (
            "assign.md",
            "Ranking candidate meshes",
            r"^3.19  data=16,model=4\n4.31  data=4,model=16\n4.38  data=8,model=8\n$",
        ),
    ],
)
def test_the_python_recipes_run(tpuctl, page, heading, printed):
    with closing(stage(tpuctl)):
        result = tpuctl.program(sys.executable, "-c", recipe(page, heading), env=OFFLINE | {"JAX_NUM_CPU_DEVICES": "4"})
    assert result.code == 0 and re.search(printed, result.out, re.DOTALL), result.out + result.err
