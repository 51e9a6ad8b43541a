import inspect
import re
import shlex
import sys
from contextlib import closing

import pytest
import yaml

import tpuctl.core as library
from tests.support.command import ROOT
from tests.support.example_cloud import stage
from tests.support.generated import NAMES, PAGES, WRITTEN_BY_HAND, fresh, is_stale, recipe
from tests.support.peers import OFFLINE
from tpuctl.cli.base import Invocation
from tpuctl.cli.main import tpuctl as program


@pytest.mark.parametrize("name", NAMES)
def test_nothing_generated_is_stale(tpuctl, name):
    assert not is_stale(name, fresh(name, tpuctl)), "run `make docs`"


def test_links_lead_somewhere():
    for name in PAGES:
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", (ROOT / name).read_text()):
            target = (ROOT / name).parent / path if path else ROOT / name
            assert target.exists(), (name, path)
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            assert anchor in ["", *anchors], (name, path)


def test_the_site_has_every_page_in_five_parts():
    home, *parts = yaml.safe_load((ROOT / "mkdocs.yml").read_text())["nav"]
    listed = [home, *(page for part in parts for pages in part.values() for page in pages)]
    assert len(parts) == 5 and sorted(f"docs/{page}" for page in listed) == sorted(PAGES[2:])


def test_the_files_that_are_named_exist():
    manual = "".join((ROOT / page).read_text() for page in PAGES)
    source = "".join(path.read_text() for path in ROOT.glob("tpuctl/**/*.*") if path.suffix in (".py", ".pyi", ".sh"))
    paths = re.findall(r"`((?:examples|tests|cli|render|core|jax)/[\w./-]*(?:/|\.\w+))`", manual)
    paths += re.findall(r"\bdocs/[\w/-]+\.md", source)
    missing = [path for path in paths if not ((ROOT / path).exists() or (ROOT / "tpuctl" / path).exists())]
    assert len(paths) > 50 and missing == []


def test_every_command_in_the_manual_takes_its_options():
    """tests/test_guides.py runs those of the guides. The others need TPUs that only their own page imagines."""
    found = []
    for page in WRITTEN_BY_HAND:
        text = (ROOT / page).read_text().replace("\\\n", "")
        scripts = "".join(re.findall(r"(?s)```sh\n(.*?)```", text))
        found += re.findall(r"(?m)(?:^|\$\()tpuctl ([a-z][^)>&\n]*)", scripts) + re.findall(
            r"`tpuctl ([a-z-]+ [^`]*)`", text
        )
    for line in found:
        name, *words = shlex.split(line.replace("$$", "1"))
        if not {"-L", "--at-most"} & set(words[-1:]):  # which names an option, and is no example
            program.commands[name].make_context(name, words, obj=Invocation())
    assert len(found) > 70


def test_the_library_pages_have_exactly_the_public_names():
    listed = set(re.findall(r"(?m)^## (.*)", (ROOT / "docs/reference/api.md").read_text())) - {"tune_mesh"}
    first_cells = re.findall(r"(?m)^\| (.*?) \|", (ROOT / "docs/reference/library.md").read_text())
    listed |= {name for cell in first_cells for name in re.findall(r"`(\w+)`", cell)}
    assert listed == set(library.__all__)
    assert all(inspect.getdoc(getattr(library, name)) for name in listed)


@pytest.mark.parametrize(
    ("page", "heading", "printed"),
    [
        ("reference/library.md", "Resolving", "10.0.0.9:8482 .*'MEGASCALE_SLICE_ID': '1'"),
        ("reference/library.md", "Placing", r"^14 \[3\]\nDeviceAssignment\{replica_count=4, computation_count=1"),
        ("reference/library.md", "Planning", "^v6e-256 {'fsdp': 256} fits\n$"),
        ("reference/library.md", "Selecting cores", "^run on 0\n2,3\n$"),
        ("reference/library.md", "Messages and errors", "regular groups were given up.*\nsweep PREEMPTED gone\n$"),
        ("concepts/jax.md", "tune_mesh", "^{'fsdp': 1, 'tensor': 4}\n$"),
        ("guides/placing-a-mesh.md", "Use it in JAX", "^{'fsdp': 1, 'tensor': 4}\n$"),
    ],
)
def test_the_python_recipes_run(tpuctl, page, heading, printed):
    with closing(stage(tpuctl)):
        result = tpuctl.program(sys.executable, "-c", recipe(page, heading), env=OFFLINE | {"JAX_NUM_CPU_DEVICES": "4"})
    assert result.code == 0 and re.search(printed, result.out, re.DOTALL), result.out + result.err
