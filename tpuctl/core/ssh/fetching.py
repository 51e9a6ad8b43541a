"""What is downloaded, and to where: the paths of `cp`, the paths of `--fetch`, and what a job has written."""

import os
from collections.abc import Callable, Mapping, Sequence

from tpuctl.core.base.errors import InputError, NotFoundError, command, counted
from tpuctl.core.base.limits import MAX_FETCHED_BYTES
from tpuctl.core.base.messages import news, warn
from tpuctl.core.files import RESULTS
from tpuctl.core.files.destination import checked_path
from tpuctl.core.files.entries import OTHER, Entry, entry_at, parents, size_text, some_of
from tpuctl.core.jobs.ranks import ranks_text
from tpuctl.core.jobs.runner import CopyResult
from tpuctl.core.ssh.calls import Calls, read_listing, read_time
from tpuctl.core.ssh.downloads import Download, Item
from tpuctl.core.ssh.folders import HOME, SYNCED_FOLDERS, first_job_key, from_home, key_of

_CACHES = """
    __pycache__ .cache .git .ipynb_checkpoints .jax_cache jax_cache .mypy_cache .pytest_cache .ruff_cache .tox .venv
    venv node_modules site-packages lost+found *.egg-info .tpuctl-*
"""
_MARKS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")  # of a folder that is an environment or a cache, by any name


def download(calls: Calls, paths: Sequence[str], destination: str) -> CopyResult:
    """As scp does from one worker. From several, each has a folder of its own."""
    transfer, is_one = Download(calls, dict.fromkeys(calls.ranks, HOME)), len(calls.ranks) == 1
    items: dict[int, list[Item]] = {rank: [] for rank in calls.ranks}
    for path in paths:
        is_content = os.path.basename(path.rstrip("/")) in ("", ".", "..", "~")
        found = _matching(transfer, path, (lambda _: "") if is_content else os.path.basename)
        if not any(found.values()):
            raise NotFoundError(f"there is no {path} on {ranks_text(found)}", "A path is relative to a worker's home.")
        for rank in items:
            items[rank] += found[rank]
    if not is_one:
        return transfer.run(items, _by_rank(destination, calls), os.path.join(destination, "RANK"))
    ((rank, (top, *rest)),), root = items.items(), destination
    is_new_name = not (os.path.isdir(destination) or destination.endswith("/"))
    if is_new_name and top.name and len(paths) == 1 and all(each.depth >= 0 for each in rest):
        root, name = os.path.split(os.path.realpath(destination))
        if (existing := entry_at(os.path.join(root, name))) and existing.kind == OTHER:
            cat = command("tpuctl", "ssh", "NAME", "--worker", rank, "--", "cat", "--", top.path)
            raise InputError(f"{destination} is not a file or a folder", f"Use {cat} for a stream.")
        items[rank] = [each._replace(name=name + each.name[len(top.name) :]) for each in items[rank]]
    return transfer.run(items, {rank: root}, destination)


def fetch_paths(calls: Calls, folders: Mapping[int, str], paths: Sequence[str], destination: str) -> list[str]:
    """Each keeps its path. It returns those that no worker has."""
    transfer, missing = Download(calls, folders), []
    items: dict[int, list[Item]] = {rank: [] for rank in calls.ranks}
    for path in paths:
        found = _matching(transfer, path, lambda match: os.path.normpath(f"/{match}").lstrip("/"))
        missing += [] if any(found.values()) else [path]
        for rank in items:
            items[rank] += found[rank]
    transfer.run(items, _by_rank(destination, calls), os.path.join(destination, "RANK"))
    return missing


def fetch_new(calls: Calls, folders: Mapping[int, str], synced: Mapping[str, Entry], destination: str) -> None:
    """What has been written since the first job started in the folder. If not all fits, the smallest are taken."""

    def words(rank: int) -> list[str]:
        keys = [first_job_key(calls.host(rank), folders[rank]), key_of(folders[rank])]
        return ["list_new_files", folders[rank], *keys, *_pruning(is_home=folders[rank] == HOME)]

    transfer, new = Download(calls, folders), []
    for rank, answer in transfer.listed(words).items():
        listing, synced_at = read_listing(answer.stdout), read_time("".join(answer.texts("synced")) or "0")
        marked = {os.path.dirname(path) for path in listing if os.path.basename(path) in _MARKS} - {"."}
        for path, (entry, changed, _) in listing.items():
            name = checked_path(path.removeprefix("./"))
            is_ours = synced.get(name) == entry and changed <= synced_at
            if not is_ours and marked.isdisjoint(parents(path)) and os.path.basename(path) not in _MARKS:
                new.append((rank, Item(path, name, entry, name.count("/"))))
    items: dict[int, list[Item]] = {rank: [] for rank in calls.ranks}
    size, rest = 0, []
    for rank, item in sorted(new, key=lambda each: (each[1].entry.size, each[0])):
        size += item.entry.size
        if size <= MAX_FETCHED_BYTES:
            items[rank].append(item)
        else:
            rest.append((rank, item))
    transfer.run(items, _by_rank(destination, calls), os.path.join(destination, "RANK"))
    if rest:
        names = some_of([f"{item.name} on rank {rank} ({size_text(item.entry.size)})" for rank, item in reversed(rest)])
        amount = f"{counted(len(rest), 'file')} ({size_text(sum(item.entry.size for _, item in rest))})"
        warn(f"{amount} did not fit in the {MAX_FETCHED_BYTES >> 30} GiB that is fetched without `fetch`: {names}")


def _pruning(*, is_home: bool) -> list[str]:
    """An expression for find(1). A home's hidden files are settings, caches and credentials."""
    tests = [["-name", name] for name in (*_CACHES.split(), RESULTS)]
    tests += [["-path", "./.*"], ["-path", f"./{SYNCED_FOLDERS}"]] if is_home else []

    def any_of(each: list[list[str]]) -> list[str]:
        return ["(", *[word for test in each for word in ("-o", *test)][1:], ")", "-prune"]

    return [*any_of(tests), "-o", *any_of([["-name", name] for name in _MARKS])]


def _matching(transfer: Download, path: str, name_of: Callable[[str], str]) -> dict[int, list[Item]]:
    found = transfer.matching(from_home(path), name_of)
    if (lacking := [rank for rank in found if not found[rank]]) and any(found.values()):
        news(f"there is no {path} on {ranks_text(lacking)}")
    return found


def _by_rank(destination: str, calls: Calls) -> dict[int, str]:
    return {rank: os.path.join(destination, str(rank)) for rank in calls.ranks}
