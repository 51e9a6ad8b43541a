"""Files as people save them, and files past the limits."""

import json

import pytest
import yaml

from tests.support.command import ROOT
from tpuctl.core.base.limits import MAX_FILE_BYTES

READERS = {
    "two-slices.yaml": "resolve -o json --from",
    "devices.json": "assign -o json --from",
    "signature.yaml": "verify -o json",
    "config.yaml": "select-core -t v5e-8 --cores-per-replica 4 --dry-run -o json --config",
}


def as_json(text):
    documents = list(yaml.safe_load_all(text))
    return json.dumps(documents if len(documents) > 1 else documents[0], indent="\t")


SAVINGS = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "stray spaces": lambda text: ("\n\n" + text.replace("\n", "  \n")).encode(),
    "tab-indented JSON": lambda text: as_json(text).encode(),
}


@pytest.mark.parametrize("name", READERS)
def test_a_file_reads_the_same_however_it_was_saved(tpuctl, name):
    text = (ROOT / "examples" / name).read_text()
    clean = tpuctl(READERS[name], tpuctl.write(name, text)).raw
    for how, save in SAVINGS.items():
        assert tpuctl(READERS[name], tpuctl.write(name, save(text))).raw == clean, how


def test_letter_case(tpuctl):
    text = (ROOT / "examples/two-slices.yaml").read_text()
    changed = text.replace("READY", "ready").replace("v5p-16", "V5P-16").replace("ipAddress", "IPAddress")
    assert tpuctl("resolve --from - -o json", stdin=changed).raw == tpuctl("resolve --from - -o json", stdin=text).raw


BOMB = "a0: &a0 [x, x, x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20))


@pytest.mark.parametrize("command", READERS.values())
def test_bad_files_are_refused_by_cause(tpuctl, command):
    for content, named in [
        (BOMB, "aliases"),
        ("a: &a [*a]", "aliases"),
        ("[" * 200_000, "nested"),
        ("a: " + "{b: " * 40 + "}" * 40, "nested"),
        ('{"a": 1, "a": 2}', "duplicate"),
        ('{"a": [1, ', "not valid JSON"),
        ('{\n// mine\n"a": 1}', "not valid JSON"),
        ("a:\xa01\nb: 2", "no-break space"),
        ("zone: caf\xe9".encode("latin-1"), "UTF-8"),
    ]:
        assert named in tpuctl.fails(2, command, tpuctl.write("bad", content))
    with open(tpuctl.folder / "bad", "wb") as sparse:
        sparse.truncate(MAX_FILE_BYTES + 1)
    assert "limit" in tpuctl.fails(2, command, "bad")
    assert "directory" in tpuctl.fails(2, command, "home")
    assert "limit" in tpuctl.fails(2, command, "/dev/zero")
