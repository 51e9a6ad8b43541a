"""A job's working folder on each worker.

A synced folder's copy is ~/tpuctl-work/NAME. The first folder of that name to be synced there owns it, and the copy of
any other has a digest of its path after the name.
"""

import hashlib
import os
from collections.abc import Iterable

from tpuctl.core.jobs.request import JobRequest
from tpuctl.core.ssh.calls import Call, Calls
from tpuctl.core.ssh.shell import Host

SYNCED_FOLDERS = "tpuctl-work"  # in a worker's home
HOME = "."


def key_of(*parts: str) -> str:
    """A file's name on a worker."""
    return hashlib.sha256(os.fsencode("\n".join(parts))).hexdigest()[:32]


def first_job_key(host: Host, folder: str) -> str:
    """For the note of when the first job started there. A home may outlive its TPU."""
    return key_of(host.key, folder)


def from_home(path: str) -> str:
    """Relative to a worker's home, unless it is absolute."""
    return os.path.normpath(f"./{path[1:]}" if f"{path}/"[:2] == "~/" else path)


def shown(folder: str) -> str:
    return folder if os.path.isabs(folder) else os.path.normpath(f"~/{folder}")


def usual_folder(request: JobRequest) -> str:
    if request.workdir:
        return from_home(request.workdir)
    return os.path.join(SYNCED_FOLDERS, os.path.basename(os.path.realpath(request.sync))) if request.sync else HOME


def working_folders(calls: Calls, request: JobRequest, *, may_claim: bool) -> dict[int, str]:
    """By rank. They are the same on all, unless the usual one is already ours on some and another's on others."""
    usual = usual_folder(request)
    if request.workdir:
        return dict.fromkeys(calls.ranks, usual)
    if not request.sync:
        return {rank: calls.folder(rank) for rank in calls.ranks}
    source = key_of(os.path.realpath(request.sync))
    other = f"{usual}-{source[:8]}"

    def owners(ranks: Iterable[int], *now: str) -> dict[int, str]:
        answers = calls.make(dict.fromkeys(ranks, Call(["claim_folder", usual, key_of(usual), source, other, *now])))
        return {rank: "".join(answer.texts("folder")) for rank, answer in answers.items()}

    found = owners(calls.ranks)
    if "taken" in found.values():
        return {rank: usual if owner == "ours" else other for rank, owner in found.items()}
    found |= owners([rank for rank in found if found[rank] == "free" and may_claim], "now")
    return {rank: other if owner == "taken" else usual for rank, owner in found.items()}
