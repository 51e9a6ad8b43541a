"""`python -m benchmarks [GROUP]...` prints a Markdown table, with each figure beside its target."""

import importlib
import os
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support.command import Command

GROUPS = (
    "assigning",
    "resolving",
    "kubernetes",
    "gke",
    "running",
    "following",
    "copying",
    "selecting",
    "quality",
    "training",
    "planning",
    "histories",
)

print("| What | Measured | Target |\n|---|---|---|", flush=True)
for group in sys.argv[1:] or GROUPS:
    # Each has a process of its own. A child's peak memory is never less than its parent's, which a group may raise.
    if os.fork() == 0:
        with tempfile.TemporaryDirectory() as folder, closing(Command(Path(folder))) as tpuctl:
            for row in importlib.import_module(f"benchmarks.{group}").measure(tpuctl):
                print(f"| {' | '.join(row)} |", flush=True)
        break
    if os.wait()[1]:
        sys.exit(f"the group {group} failed")
