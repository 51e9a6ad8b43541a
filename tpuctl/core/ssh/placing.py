"""`place`: a copy of this package on each worker, beside a sitecustomize.py that any Python there will import."""

import os
from pathlib import Path

from tpuctl.core.files.entries import FILE, Entry, digest_of
from tpuctl.core.files.packing import Member
from tpuctl.core.ssh.calls import Calls
from tpuctl.core.ssh.uploads import archive_calls

_PACKAGE = Path(__file__).parents[2]
_FOLDER = ".tpuctl/v2/place"  # in a worker's home


def package_files() -> dict[str, Path]:
    """By their names in the folder that goes on PYTHONPATH."""
    ours = (path for path in sorted(_PACKAGE.rglob("*.py*")) if path.suffix != ".pyc")
    return {"sitecustomize.py": _PACKAGE / "jax/startup.py"} | {
        f"lib/tpuctl/{path.relative_to(_PACKAGE)}": path for path in ours
    }


def send_package(calls: Calls) -> dict[int, str]:
    """For each rank, the folder that goes on PYTHONPATH. It is named after its content, and so is sent once."""
    sources = package_files()
    name = digest_of(b"".join(os.fsencode(name) + path.read_bytes() for name, path in sources.items()))
    folders = {rank: f"{_FOLDER}/{calls.host(rank).name}" for rank in calls.ranks}  # since workers may share a home
    answers = calls.on_all(lambda rank: ["tell_if_folder", f"{folders[rank]}/{name}"])
    if lacking := [rank for rank, answer in answers.items() if not answer.texts("folder")]:
        files = [Member(f"{name}/{each}", str(path), Entry(FILE)) for each, path in sources.items()]
        with archive_calls(files, [name], {rank: folders[rank] for rank in lacking}, compresses=True) as sending:
            calls.make(sending)
    return {rank: f"{folder}/{name}" for rank, folder in folders.items()}
