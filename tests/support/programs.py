"""Modules for the tests: made-up ones, and the recorded train steps of MaxText."""

import math
from functools import cache
from typing import NamedTuple

from tests.support.command import recorded
from tpuctl.core import Assignment, Collective, PlacementRequest, Program, assign, find_slices, read_program
from tpuctl.core.hardware.specs import SPECS
from tpuctl.core.placement.mesh import make_mesh
from tpuctl.core.placement.placer import improve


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
    """One program on one slice, with JAX's placement, and the recorded seconds of that and of any best known."""

    name: str
    program: Program
    jaxs: Assignment
    jax_needs_splitting: bool
    jax_seconds: float
    best_seconds: float | None

    def dropped_in(self, *, may_split=False, program=None):
        """What `create_device_mesh` gives, under the JAX that was recorded."""
        request = PlacementRequest(mesh=self.jaxs.mesh.sizes, program=program)
        is_accepted = may_split or not self.jax_needs_splitting
        return improve(
            self.jaxs.slices, request, self.jaxs.devices, "jax", is_bound=not program, keep_hosts=is_accepted
        )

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
def recorded_programs():
    return {row["program"]: (row, read_program(recorded_module(row))) for row in recorded("steps.jsonl")}


def link_bandwidth(tpu_slice):
    return (SPECS[tpu_slice.generation.name].link_gb_per_second or 100) * 1e9


@cache
def recorded_steps(which_set=1):
    """The first set has a best known time for each case, and the second has other settings."""
    steps = []
    for case in recorded("step_times.jsonl"):
        (row, program), slices = recorded_programs()[case["program"]], find_slices(case["type"])
        if row.get("set", 1) == which_set:
            jaxs = Assignment(slices, recorded_mesh(row), tuple(slices[0].devices[at] for at in case["jax_ids"]), "jax")
            times = (case[key] / link_bandwidth(slices[0]) if key in case else None for key in ("jax", "best_known"))
            steps.append(
                Step(f"{row['program']} on {case['type']}", program, jaxs, case["jax_needs_splitting"], *times)
            )
    return steps


def published_timings():
    """Each row, with the model's seconds. Its groups are of devices in the order of their ids."""
    for row in recorded("published_timings.jsonl"):
        slices = find_slices(row["type"], count=row["slices"])
        devices = tuple(device for each in slices for device in each.devices)
        (read,) = read_program(module(len(devices), collective(row["kind"], row["groups"]))).collectives
        program = Program("one", len(devices), (Collective(row["kind"], read.groups, 1, row["bytes"]),))
        yield row, Assignment(slices, make_mesh(["all"], [len(devices)]), devices, "any", program=program).step.seconds
