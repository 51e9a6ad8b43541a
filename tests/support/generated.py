"""The files that come from running tpuctl: completions, the reference, the picture, and the manual's sample output.

Run as a module, it rewrites those that are stale.
"""

import getpass
import re
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support.command import ROOT, Command
from tests.support.example_cloud import stage
from tpuctl.cli.main import tpuctl as program
from tpuctl.core.selector import DEFAULT_STATE_DIR

SINGLE_COMMANDS = {
    "completions/tpuctl.bash": "completion bash",
    "completions/tpuctl.zsh": "completion zsh",
    "completions/tpuctl.fish": "completion fish",
    "docs/placement.svg": "assign -t v5p-128 --mesh data=8,model=8 -o svg",
    "docs/plans.svg": "plan llama3.1-70b --seq 8192 --batch 512 --tokens 100e9 --within 7d -o svg",
}
REFERENCE = "docs/reference.md"
PAGES = ["README.md", "CHANGELOG.md", *(f"docs/{path.name}" for path in sorted((ROOT / "docs").glob("*.md")))]
WITH_TRANSCRIPTS = [page for page in PAGES if "```console\n" in (ROOT / page).read_text()]
NAMES = [*SINGLE_COMMANDS, REFERENCE, *WITH_TRANSCRIPTS]


def recipe(page, heading, language="python"):
    """The first block of code under a heading of the manual."""
    section = (ROOT / "docs" / page).read_text().split(f"# {heading}\n")[1]
    return re.search(rf"(?s)```{language}\n(.*?)```", section)[1]


def fresh(name, tpuctl):
    if name in SINGLE_COMMANDS:
        return tpuctl(SINGLE_COMMANDS[name]).out
    if name == REFERENCE:
        helps = (
            f"\n## {f'tpuctl {word}'.strip()}\n\n```text\n{tpuctl(word, '--help').out}```\n"
            for word in ["", *program.commands]
        )
        return "# Command reference\n\nEach command's `--help`, written here by `make docs`.\n" + "".join(helps)
    with closing(stage(tpuctl)):
        page = (ROOT / name).read_text()
        return re.sub(r"(?s)(?<=```console\n).*?(?=```)", lambda block: _transcript(block[0], tpuctl), page)


def is_stale(name, text):
    """Spacing counts, except beside `tpuctl cores`, whose columns widen with the user's name."""
    old = (ROOT / name).read_text() if (ROOT / name).exists() else ""
    return old.split() != text.split() if "$ tpuctl cores" in text else old != text


def _transcript(block, tpuctl):
    text = ""
    for command in re.findall(r"(?m)^\$ (.*)", block):
        output = tpuctl.shell(command, stderr=subprocess.STDOUT).out
        output = output.replace(str(Path(tpuctl.env["TPUCTL_STATE_DIR"]).resolve()), DEFAULT_STATE_DIR)
        output = re.sub(r'(?<="created": ")[^"]+', "2026-03-14T09:15:00Z", output)
        if command.startswith("tpuctl cores"):
            output = re.sub(rf"\b{re.escape(getpass.getuser())}\b", "user", output)
            output = re.sub(r'(?<="age_seconds": )\d+|\b\d+(?=s\b)', "0", output)
        text += f"$ {command}\n{output}"
    return text


if __name__ == "__main__":
    for name in NAMES:
        with tempfile.TemporaryDirectory() as folder:
            text = fresh(name, Command(Path(folder)))
        if is_stale(name, text):
            (ROOT / name).write_text(text)
            print(f"wrote {name}")
