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
from tests.support.reference_pages import api, catalog, commands, output
from tpuctl.core.selector import DEFAULT_STATE_DIR

SINGLE_COMMANDS = {
    "completions/tpuctl.bash": "completion bash",
    "completions/tpuctl.zsh": "completion zsh",
    "completions/tpuctl.fish": "completion fish",
    "docs/images/placement.svg": "assign -t v5p-128 --mesh data=8,model=8 -o svg",
    "docs/images/plans.svg": "plan llama3.1-70b --seq 8192 --batch 512 --tokens 100e9 --within 7d -o svg",
}
REFERENCE = {f"docs/reference/{each.__name__}.md": each for each in (commands, output, catalog, api)}
PAGES = ["README.md", "CHANGELOG.md", *(str(path.relative_to(ROOT)) for path in sorted(ROOT.glob("docs/**/*.md")))]
WRITTEN_BY_HAND = [page for page in PAGES if page not in REFERENCE]
NAMES = [
    *SINGLE_COMMANDS,
    *REFERENCE,
    *(page for page in WRITTEN_BY_HAND if "```console\n" in (ROOT / page).read_text()),
]


def recipe(page, heading, language="python"):
    """The first block of code under a heading of the manual."""
    section = (ROOT / "docs" / page).read_text().split(f"# {heading}\n")[1]
    return re.search(rf"(?s)```{language}\n(.*?)```", section)[1]


def fresh(name, tpuctl):
    if name in SINGLE_COMMANDS:
        return tpuctl(SINGLE_COMMANDS[name]).out
    with closing(stage(tpuctl)):
        page = REFERENCE[name](tpuctl) if name in REFERENCE else (ROOT / name).read_text()
        return re.sub(r"(?s)(?<=```console\n).*?(?=```)", lambda block: _transcript(block[0], tpuctl), page)


def is_stale(name, text):
    """Spacing counts, except beside `tpuctl cores`, whose columns widen with the user's name."""
    old = (ROOT / name).read_text() if (ROOT / name).exists() else ""
    return old.split() != text.split() if "$ tpuctl cores" in text else old != text


def _transcript(block, tpuctl):
    text = ""
    for command in re.findall(r"(?m)^\$ (.*)", block):
        is_wide = re.match(r"tpuctl (plan|list) ", command) and " -o " not in command  # so shown as on a terminal
        shown = tpuctl.narrow(command.split()[1:]) if is_wide else tpuctl.shell(command, stderr=subprocess.STDOUT).out
        shown = shown.replace(str(Path(tpuctl.env["TPUCTL_STATE_DIR"]).resolve()), DEFAULT_STATE_DIR)
        shown = shown.replace(f" --state-dir {DEFAULT_STATE_DIR}", "")  # which is not said of the default
        shown = re.sub(r'(?<="created": ")[^"]+', "2026-03-14T09:15:00Z", shown)
        shown = re.sub(r'(?<="requestId": ")[^"]+|(?<="tpuctl-owner": ")[^"]+', "RANDOM", shown)
        if command.startswith("tpuctl cores"):
            shown = re.sub(rf"\b{re.escape(getpass.getuser())}\b", "user", shown)
            shown = re.sub(r'(?<="age_seconds": )\d+|\b\d+(?=s\b)', "0", shown)
        text += f"$ {command}\n{shown}"
    return text


if __name__ == "__main__":
    for name in NAMES:
        with tempfile.TemporaryDirectory() as folder:
            text = fresh(name, Command(Path(folder)))
        if is_stale(name, text):
            (ROOT / name).write_text(text)
            print(f"wrote {name}")
