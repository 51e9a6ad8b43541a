"""Spaces that are not spaces: wherever one stands, the result is the same, or the error names it."""

import json
import re

import pytest
import yaml

from tests.support.cloud import node
from tests.support.command import ROOT
from tpuctl.core import InputError, Settings, TpuQuery, resolve

NODE = node("a", acceleratorConfig={"topology": "2x2x2"}, labels={"team": "vision"})
FILES = {
    "a node": (yaml.safe_dump(NODE), lambda path: resolve(TpuQuery(from_file=path))),
    "a list": (yaml.safe_dump([NODE]), lambda path: resolve(TpuQuery(from_file=path))),
    "JSON": (json.dumps(NODE, indent=1), lambda path: resolve(TpuQuery(from_file=path))),
    "the config": ((ROOT / "examples/config.yaml").read_text(), lambda path: Settings(path).config),
}


@pytest.mark.parametrize(("odd", "named"), [("\t", "tab"), ("\xa0", "no-break space"), ("\u202f", "no-break space")])
@pytest.mark.parametrize(("text", "read"), FILES.values(), ids=FILES)
def test_every_space_in_turn(tpuctl, text, read, odd, named):
    expected = read(tpuctl.write("file", text))
    spans = [match.span() for pattern in (" ", " {2,}") for match in re.finditer(pattern, text)]
    changed = [text[:start] + odd * (end - start) + text[end:] for start, end in spans]
    wrong = []
    for variant in [*changed, text.replace(" ", odd), text.replace("  ", odd)]:
        try:
            is_right = read(tpuctl.write("file", variant)) == expected
        except InputError as error:
            is_right = named in str(error)
        if not is_right:
            wrong.append(next(line for line in variant.splitlines() if odd in line))
    assert wrong == []


def test_one_inside_text_is_text(tpuctl):
    text = yaml.safe_dump(node("a")) + "description: |\n  \xa0 indented:\xa0so\nnote: a\xa0b\n"
    assert len(tpuctl("resolve --from - -o hosts", stdin=text).lines) == 2
