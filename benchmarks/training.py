"""Placements for real train steps: their modelled time, and how long it takes to make them."""

import json
import re
import statistics
import sys
from functools import partial

from benchmarks.timing import call_medians, over_import_click, ratio
from tests.support.command import ROOT, recorded
from tests.support.peers import OFFLINE, OURS
from tests.support.programs import recorded_module, recorded_steps
from tpuctl.core import read_program

# A first call in a new process, with the import of tpuctl.jax. The devices are made without tpuctl.
DROP_IN = """
import itertools, json, sys, time, types
start = time.perf_counter()
import jax
importing = time.perf_counter() - start
kind, (wide, deep, high, cores), sizes = json.loads(sys.argv[1])
cells = itertools.product(range(high), range(deep), range(wide), range(cores))
devices = [
    types.SimpleNamespace(
        id=number, coords=[x, y, z], core_on_chip=core, device_kind=kind, platform="tpu",
        process_index=(z * deep + y // 2) * wide + x // 2,
    )
    for number, (z, y, x, core) in enumerate(cells)
]
start = time.perf_counter()
from tpuctl.jax import create_device_mesh
create_device_mesh(sizes, devices)
print(json.dumps([time.perf_counter() - start, importing]))
"""
DROP_INS = {
    "256 devices": (
        "0.1x",
        [
            ("TPU v6 lite", (16, 16, 1, 1), (64, 4)),
            ("TPU v5", (4, 8, 8, 1), (2, 4, 8, 4)),
            ("TPU7x", (4, 4, 8, 2), (4, 16, 4)),
        ],
    ),
    "18,432 devices": (
        "1x",
        [("TPU7x", (16, 24, 24, 2), sizes) for sizes in ((2304, 8), (9, 4, 64, 4, 2), (24, 24, 32))],
    ),
}
PLACEMENTS = [
    ("`tpuctl.jax`", "1.12x, none behind", lambda step: step.dropped_in()),
    ("the same where JAX may split axes", "", lambda step: step.dropped_in(may_split=True)),
    ("the same with `program`", "", lambda step: step.dropped_in(program=step.program)),
    ("`assign`", "1.15x, none behind by 3%", lambda step: step.placed()),
    ("`assign --program`", "1.19x", lambda step: step.placed(program=step.program)),
]
LARGE_STEP = "deepseek-fsdp16-ep32"


def measure(tpuctl):
    for which_set in (1, 2):
        steps = recorded_steps(which_set)
        for title, target, place in PLACEMENTS:
            yield gains(f"{title}, set {which_set}", target * (which_set == 1), place, steps)
    worst = max(step.placed(program=step.program).step.seconds / step.best_seconds for step in recorded_steps())
    yield "`--program` over the best known, in the worst case", f"{worst:.3f}x", "1.01x"
    for title, (target, cases) in DROP_INS.items():
        slowest = max((drop_in_seconds(tpuctl, case) for case in cases), key=lambda pair: pair[0] / pair[1])
        yield f"`tpuctl.jax` on {title}, over `import jax`", ratio(*slowest), target
    (row,) = (row for row in recorded("steps.jsonl") if row["program"] == LARGE_STEP)
    small, large = (tpuctl.write(f"{size}.hlo", padded_module(row, size * 10**6)) for size in (2, 20))
    what = f"assign -t v5p-1024 --mesh fsdp=16,expert=32 --program {small} -o json"
    yield (
        "`assign --program` on 512 devices and 2 MB, over `import click`",
        *over_import_click(tpuctl, what, "30x", 10)[1:],
    )
    yield (
        "Reading 20 MB, over 2 MB",
        ratio(*call_medians([partial(read_program, large), partial(read_program, small)], 5)),
        "10x",
    )


def gains(title, target, place, steps):
    """JAX's modelled time over ours."""
    parts = {"all": []}
    for step in steps:
        gain = step.jax_seconds / step.seconds(place(step))
        by_default = "JAX refuses" if step.jax_needs_splitting else "JAX places"
        for name in ("all", step.jaxs.slices[0].generation.name, by_default):
            parts.setdefault(name, []).append(gain)
    means = [f"{name} ({len(each)}) {statistics.geometric_mean(each):.3f}x" for name, each in sorted(parts.items())]
    behind = f"{sum(gain < 0.99 for gain in parts['all'])} behind by over 1%; the worst {min(parts['all']):.3f}x"
    return f"JAX's time over that of {title}", "; ".join([*means, behind]), target


def drop_in_seconds(tpuctl, case):
    rounds = [
        tpuctl.program(sys.executable, "-c", DROP_IN, json.dumps(case), env=OFFLINE | OURS).json for _ in range(10)
    ]
    return [statistics.median(column) for column in zip(*rounds[1:], strict=True)]


def padded_module(row, size):
    """A recorded step's collectives, behind renamed copies of the example's computations."""
    example = (ROOT / "examples/step.hlo").read_text()
    computations = example[example.index("\n%") : example.index("\nENTRY")]
    copies = (re.sub(r"%(?=\w)", f"%c{number}.", computations) for number in range(size // len(computations) + 1))
    return recorded_module(row, before="".join(copies))
