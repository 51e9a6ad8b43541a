"""`run --sync` and `cp` on 16 real sshd servers on loopback, beside one rsync for each, all at once.

rsync shares its connections as tpuctl does, but for the first figure of syncing. Clients and servers
share this machine's cores.
"""

import itertools
import os
import random
import shutil
import subprocess
import time
from functools import partial

from benchmarks.running import pod_of
from benchmarks.timing import call_medians, command, peak_kilobytes, ratio
from tests.support.workers import why_no_workers

WORKERS, FILES, MEGABYTES = 16, 5000, 1024


def measure(tpuctl):
    if reason := why_no_workers() or (not shutil.which("rsync") and "needs rsync"):
        yield "`cp`", f"not measured: it {reason}", ""
        return
    with pod_of(WORKERS) as (tpuctl, pod, _):
        sockets = tpuctl.env["XDG_RUNTIME_DIR"]
        os.mkdir(f"{sockets}/rsync")
        with pod.ssh_config.open("a") as config:
            config.write(f"ControlMaster auto\nControlPath {sockets}/rsync/%h\nControlPersist 300\nLogLevel ERROR\n")
        yield from _copying(tpuctl, pod)
        yield from _syncing(tpuctl, pod)


def _syncing(tpuctl, pod):
    edits = itertools.count()

    def edit():
        for name in ("few", "many"):
            tpuctl.write(
                f"{name}/d0/f0.py", "step += 1\n" * next(edits)
            )  # rsync misses one of the same size and second

    def with_rsync(ssh):
        line = f'rsync -a -e "{ssh}" --delete --exclude .git few/ "$0:$1/rsynced/"'
        _on_each(tpuctl, pod, lambda rank, worker: ["sh", "-c", line, worker.address, worker.home])
        assert pod.files("rsynced/d0/f0.py") == [(tpuctl.folder / "few/d0/f0.py").read_text()] * WORKERS

    def with_ours(name):
        _succeeds(tpuctl, command(f"run train --sync {name} -- true"))
        assert pod.files(f"tpuctl-work/{name}/d0/f0.py") == [(tpuctl.folder / name / "d0/f0.py").read_text()] * WORKERS

    first = {}
    for name, count in (("few", FILES), ("many", 10 * FILES)):
        _make_repository(tpuctl, name, count)
        start = time.perf_counter()
        with_ours(name)
        first[name] = time.perf_counter() - start
    ours, alone = partial(with_ours, "few"), partial(_succeeds, tpuctl, command("run train -- true"))
    calls = [partial(with_rsync, "ssh -S none"), partial(with_rsync, "ssh"), ours, alone, partial(with_ours, "many")]
    by_rsync, by_sharing, few, no_sync, many = call_medians(calls, 9, before_call=edit)
    yield f"`run --sync . -- true` with one of {FILES:,} files changed, over rsync", ratio(few, by_rsync), "1x"
    yield "The same, over an rsync whose connections are open already", ratio(few, by_sharing), "1x"
    yield "What `--sync` adds to `run -- true`, over that rsync", ratio(few - no_sync, by_sharing), "1x"
    yield f"That command with {10 * FILES:,} files, over {FILES:,}", ratio(many, few), "10x"
    yield f"A first sync of {10 * FILES:,} files, over {FILES:,} (one run)", ratio(first["many"], first["few"]), "10x"


def _copying(tpuctl, pod):
    def clear():
        for path in (tpuctl.folder / "down", *(worker.home / "up" for worker in pod.workers)):
            shutil.rmtree(path, ignore_errors=True)
        (tpuctl.folder / "down").mkdir()

    def checked(call, pattern):
        call()
        assert [path.stat().st_size for path in tpuctl.folder.glob(pattern)] == [share << 20] * WORKERS

    share = MEGABYTES // WORKERS
    big = tpuctl.write("big", os.urandom(1 << 20))
    with big.open("ab") as stream:
        for _ in range(share - 1):
            stream.write(os.urandom(1 << 20))
    for worker in pod.workers:
        os.link(big, worker.home / "big")
        (worker.home / "small").write_bytes(os.urandom(share << 16))
    ways = {
        "to": (
            lambda rank, worker: ["big", f"{worker.address}:{worker.home}/up/"],
            "cp big train:up/",
            "pod/*/home/up/big",
        ),
        "from": (
            lambda rank, worker: [f"{worker.address}:{worker.home}/big", f"down/{rank}/"],
            "cp train:big down",
            "down/*/big",
        ),
    }
    for way, (paths, line, pattern) in ways.items():
        rsync = partial(_on_each, tpuctl, pod, lambda *each, paths=paths: ["rsync", "-a", *paths(*each)])
        calls = [partial(checked, call, pattern) for call in (rsync, partial(_succeeds, tpuctl, command(line)))]
        theirs, ours = call_medians(calls, 5, before_call=clear)
        yield f"`cp` of 1 GiB in all {way} {WORKERS} workers, over rsync", ratio(ours, theirs), "1.2x"
    shutil.copy(pod.workers[0].home / "small", tpuctl.folder)
    for way, (_, line, _) in ways.items():
        clear()
        large, small = (peak_kilobytes(tpuctl, command(each)) for each in (line, line.replace("big", "small")))
        yield (
            f"Peak memory for that copy {way} them, over one of 64 MiB",
            f"{large / small:.2f}x ({large // 1000} MB)",
            "flat",
        )


def _make_repository(tpuctl, name, count):
    """Source files of 2 kB, twenty to a folder."""
    chance = random.Random(28)
    for number in range(count):
        tpuctl.write(f"{name}/d{number // 20}/f{number % 20}.py", chance.randbytes(1000).hex())
    for words in (["init"], ["add", "."]):
        _succeeds(tpuctl, ["git", "-C", name, *words])


def _on_each(tpuctl, pod, words):
    started = [
        subprocess.Popen(words(rank, worker), env=tpuctl.env, cwd=tpuctl.folder, stdin=subprocess.DEVNULL)
        for rank, worker in enumerate(pod.workers)
    ]
    assert [each.wait() for each in started] == [0] * WORKERS


def _succeeds(tpuctl, words):
    result = tpuctl.program(*words, timeout=900)
    assert result.code == 0, result.err
