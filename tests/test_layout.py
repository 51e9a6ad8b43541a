"""The floor plan that docs/reference/architecture.md describes. import-linter checks its layers."""

import ast

from tests.support.command import ROOT
from tpuctl.core.backends.cloud_tpu.states import NODES, REQUESTS
from tpuctl.core.backends.compute import slices as compute
from tpuctl.core.backends.gke import pod_groups

MODULES = sorted((ROOT / "tpuctl").rglob("*.py"))
OTHERS = {"compatibility", "lab", "peers"}  # the folders of tests that mirror no package


def test_each_module_opens_by_saying_what_it_is():
    assert [path for path in MODULES if not ast.get_docstring(ast.parse(path.read_text()))] == []


def test_the_tests_folders_mirror_the_packages():
    folders = {path.parent.relative_to(ROOT / "tests") for path in (ROOT / "tests").rglob("test_*.py")}
    assert {str(folder) for folder in folders if not (ROOT / "tpuctl" / folder).is_dir()} == OTHERS


def test_nothing_outside_the_backends_names_one_of_their_states():
    states = {*NODES, *REQUESTS, *compute.STATES, *pod_groups.STATES}
    outside = [path for path in MODULES if "backends" not in path.parts]
    texts = {
        (path.name, node.value)
        for path in outside
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant)
    }
    # `list --state READY` stands for every backend's word for that.
    assert {each for each in texts if each[1] in states} == {("listing.py", "READY")}
