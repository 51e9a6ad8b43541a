"""Modules for the tests: made-up ones, and the recorded train steps of MaxText."""

import math
from functools import cache
from typing import NamedTuple

from tests.support.command import recorded
from tpuctl.core import Assignment, PlacementRequest, Program, assign, find_slices, read_program
from tpuctl.core.hardware.specs import SPECS
from tpuctl.core.placement.mesh import make_mesh


def module(devices, *instructions, before=""):
    """`before` has the computations that the entry calls."""
    body = "".join(f"  %v{number} = {text}\n" for number, text in enumerate(instructions))
    header = f"HloModule step, is_scheduled=true, num_partitions={devices}"
    return f"{header}\n\n{before}\nENTRY %main (p: f32[8]) -> f32[8] {{\n  %p = f32[8]{{0}} parameter(0)\n{body}}}\n"


def collective(kind, groups, result_bytes=1000):
    """`groups` are text in any of HLO's forms, or lists of partitions."""
    if not isinstance(groups, str):
        groups = str([list(group) for group in groups]).translate(str.maketrans("[]", "{}", " "))
    attribute = "source_target_pairs" if kind == "collective-permute" else "replica_groups"
    return f"u8[{result_bytes}]{{0}} {kind}(%p), channel_id=1, {attribute}={groups}, use_global_device_ids=true"


class Step(NamedTuple):
    """One program on one slice, with JAX's placement, and the recorded seconds of that and of the best known."""

    name: str
    program: Program
    jaxs: Assignment
    jax_seconds: float
    best_seconds: float

    def placed(self, **options):
        return assign(self.jaxs.slices, PlacementRequest(mesh=str(self.jaxs.mesh), **options))

    def seconds(self, placed):
        return Assignment(placed.slices, placed.mesh, placed.devices, "any", program=self.program).step.seconds


def recorded_mesh(row):
    names, sizes = zip(*(axis.split("=") for axis in row["mesh"].split(",")), strict=True)
    return make_mesh(names, list(map(int, sizes)))


def recorded_module(row, before=""):
    instructions = (collective(*each) for each in row["collectives"])
    return module(math.prod(recorded_mesh(row).sizes), *instructions, before=before)


@cache
def recorded_steps():
    rows = {row["program"]: row for row in recorded("steps.jsonl")}
    programs = {name: read_program(recorded_module(row)) for name, row in rows.items()}
    steps = []
    for row in recorded("step_times.jsonl"):
        name, slices = row["program"], find_slices(row["type"])
        devices = tuple(slices[0].devices[number] for number in row["jax_ids"])
        jaxs = Assignment(slices, recorded_mesh(rows[name]), devices, "jax")
        bandwidth = (SPECS[slices[0].generation.name].link_gb_per_second or 100) * 1e9
        times = (row[key] / bandwidth for key in ("jax", "best_known"))
        steps.append(Step(f"{name} on {row['type']}", programs[name], jaxs, *times))
    return steps
