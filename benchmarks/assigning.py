"""Start-up, and placement from 64 devices to the largest slice."""

import math
import os
import random
import sys

from benchmarks.timing import command, medians, over_import_click
from tpuctl.core.placement.factors import divisors

LARGEST = "assign -t tpu7x-18432 --mesh 72,16,16 -o json"
BIG_SLICES = {"tpu7x-18432": 18432, "tpu7x-16384": 16384, "tpu7x-13824": 13824, "v5p-17920": 8960, "v4-8192": 4096}


def measure(tpuctl):
    yield over_import_click(tpuctl, "--help", "1.3x")
    yield over_import_click(tpuctl, "assign -t v5p-128 --mesh 4,4,4 -o json", "2x")
    yield over_import_click(tpuctl, "assign -t v5p-128 --mesh 4,4,4", "3.5x")
    yield over_import_click(tpuctl, LARGEST, "14x", rounds=10)
    with open(os.devnull, "w") as nowhere:
        peak = os.wait4(tpuctl.start(LARGEST, stdout=nowhere).pid, 0)[2].ru_maxrss
    yield "Its peak memory", f"{peak / (1e6 if sys.platform == 'darwin' else 1e3):.0f} MB", "200 MB"
    cases = list(hard_meshes(random.Random(1), 60))
    seconds, slowest = max((medians(tpuctl, [command(case)], rounds=1)[0], case) for case in cases)
    yield f"The slowest of {len(cases)} random large meshes", f"{seconds:.1f} s (`{slowest}`)", "5 s"


def hard_meshes(chance, count):
    """Up to six axes on the largest slices; every other one leaves an awkward remainder."""
    for number in range(count):
        kind, devices = chance.choice(list(BIG_SLICES.items()))
        sizes = []
        for left in range(chance.randint(2, 6), 1, -1):
            room = devices // math.prod(sizes)
            limit = max(2, round(2 * room ** (1 / left)))
            options = range(2, limit + 1) if number % 2 else [size for size in divisors(room) if 1 < size <= limit]
            sizes.append(min(room, chance.choice(options or [1])))
        sizes.append(devices // math.prod(sizes))
        options = f"--allow-partial --prefer {chance.choice(['gather', 'shift'])}"
        yield f"assign -t {kind} --mesh {','.join(map(str, sizes))} {options} -o json"
