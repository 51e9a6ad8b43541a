"""The floor plan that docs/architecture.md describes. import-linter checks its layers."""

import ast

from tests.support.command import ROOT

MODULES = sorted((ROOT / "tpuctl").rglob("*.py"))


def test_each_module_opens_by_saying_what_it_is():
    assert [path for path in MODULES if not ast.get_docstring(ast.parse(path.read_text()))] == []


def test_the_tests_folders_mirror_the_packages():
    folders = {path.parent.relative_to(ROOT / "tests") for path in (ROOT / "tests").rglob("test_*.py")}
    assert {str(folder) for folder in folders if not (ROOT / "tpuctl" / folder).is_dir()} == {"compatibility", "peers"}
