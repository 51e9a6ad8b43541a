"""Timing commands and calls. They take turns, so that a change in the machine's load falls on all of them."""

import statistics
import subprocess
import sys
import time
from functools import partial

from tests.support.command import TPUCTL

BASELINE = [sys.executable, "-c", "import click"]


def command(text):
    return [TPUCTL, *text.split()]


def medians(tpuctl, commands, rounds, code=0):
    """Seconds for each command, as a whole process."""

    def run(words):
        done = subprocess.run(words, env=tpuctl.env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        assert done.returncode == code, done.stderr

    return call_medians([partial(run, words) for words in commands], rounds)


def call_medians(calls, rounds, before_round=lambda: None):
    """Seconds for each call, after one round that warms the caches."""
    times = [[] for _ in calls]
    for _ in range(rounds + 1):
        before_round()
        for call, taken in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken[1:]) for taken in times]


def ratio(seconds, baseline):
    return f"{seconds / baseline:.2f}x ({seconds * 1000:.0f} ms over {baseline * 1000:.0f} ms)"


def over_import_click(tpuctl, text, target, rounds=40):
    baseline, seconds = medians(tpuctl, [BASELINE, command(text)], rounds)
    return f"`{text}`, over `import click`", ratio(seconds, baseline), target
