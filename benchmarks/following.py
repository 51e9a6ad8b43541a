"""A job's output over real sshd on loopback: much of it beside plain ssh, and catching up after a lost connection."""

import subprocess
import time
from contextlib import closing

from benchmarks.running import pod_of
from benchmarks.timing import command, medians, peak_kilobytes, ratio
from tests.support.command import wait_until
from tests.support.relay import Relay
from tests.support.workers import why_no_workers

LINE = "step 1000, loss 0.123456, 4567 tokens/s"
SOURCES = {"in short lines": f"yes '{LINE}'", "with no line break": "tr '\\0' x < /dev/zero"}
_MISSED = 1_000_000


def measure(tpuctl):
    if reason := why_no_workers():
        yield "A job's output", f"not measured: it {reason}", ""
        return
    with pod_of(1) as (tpuctl, pod, _):
        (worker,) = pod.workers
        subprocess.run(["sh", "-c", f"yes '{LINE}' | head -c 250000000 > big"], cwd=worker.home, check=True)
        commands = [["ssh", worker.address, f"cat {worker.home}/big"], command("run train -- cat big")]
        by_ssh, ours = medians(tpuctl, commands, 21)
        yield "250 MB of a job's output, over `ssh cat`", ratio(ours, by_ssh), "2x"
        for name, source in SOURCES.items():
            little, much = (
                peak_kilobytes(tpuctl, [*command("run train -- sh -c"), f"{source} | head -c {size}"])
                for size in (10**7, 10**9)
            )
            yield f"Peak memory under 1 GB {name}, over 10 MB", f"{much / little:.2f}x ({much // 1000} MB)", "flat"
        with closing(Relay(tpuctl, pod)) as relay:
            short, long = (
                sorted(_catch_up(tpuctl, worker, relay, size) for _ in range(5))[2] for size in (10**6, 250 * 10**6)
            )
        yield (
            "Bytes sent to catch up on 1 MB of a log of 250 MB, over what was missed",
            f"{long[1] / _MISSED:.2f}x",
            "1x",
        )
        yield "The time of that, over the same in a log of 1 MB", ratio(long[0], short[0]), "1x"


def _catch_up(tpuctl, worker, relay, size):
    """The seconds and bytes from a new connection's first byte to the job's last line."""
    go, done = worker.home / "go", worker.home / "done"
    go.unlink(missing_ok=True), done.unlink(missing_ok=True)
    line = f"head -c {size} big; echo read >&2; until [ -e go ]; do sleep 0.01; done; "
    line += f"head -c {_MISSED} big; echo last >&2; touch done"
    job = tpuctl.start("run train -- sh -c", [line], stdout=subprocess.DEVNULL)
    assert job.stderr.readline() == "[0] read\n"
    time.sleep(1)  # for the other stream
    relay.cut(stays_down=True)
    go.touch()
    wait_until(done.exists)
    before = relay.received
    relay.restore()
    while relay.received == before:
        time.sleep(0.001)
    start = time.perf_counter()
    assert "[0] last\n" in job.stderr
    seconds = time.perf_counter() - start
    assert job.wait() == 0
    return seconds, relay.received - before
