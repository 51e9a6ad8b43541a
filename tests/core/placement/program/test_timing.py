"""A step's time, against the independent scorer and the recorded times."""

import pytest
from hypothesis import given, settings, strategies

from tests.support import scorer
from tests.support.programs import collective, module, recorded_steps
from tpuctl.core import Assignment, PlacementRequest, assign, find_slices, read_program
from tpuctl.core.placement.mesh import make_mesh

KINDS = ["all-gather", "all-reduce", "all-to-all", "collective-permute"]


@settings(max_examples=120)
@given(
    strategies.sampled_from(["v5p-32", "v5p-128", "v6e-32", "tpu7x-32"]),
    strategies.sampled_from(KINDS),
    strategies.sampled_from([2, 4, 8]),
    strategies.sampled_from([1, 2]),
    strategies.booleans(),
    strategies.randoms(use_true_random=True),
)
def test_any_collective_gets_the_scorers_time(tpu, kind, size, stride, is_shuffled, chance):
    (tpu_slice,) = slices = find_slices(tpu)
    count, topology = len(tpu_slice.devices), tpu_slice.topology
    devices = chance.sample(tpu_slice.devices, count) if is_shuffled else tpu_slice.devices
    groups = make_mesh(["a", "b", "c"], [count // size // stride, size, stride]).groups(1, range(count))
    if kind == "collective-permute":
        groups = [(group[at - 1], group[at]) for group in groups for at in range(size)]
    program = read_program(module(count, collective(kind, groups, 10**11)))
    step = Assignment(slices, make_mesh(["all"], [count]), tuple(devices), "any", program=program).step
    chips = [[devices[member].coords for member in group] for group in groups]
    expected = scorer.collective_time(kind, chips, scorer.Grid(topology.shape, topology.wrap))
    assert step.seconds == pytest.approx(expected, abs=1e-5)


def test_jaxs_placements_get_the_recorded_times():
    for step in recorded_steps():
        assert step.seconds(step.jaxs) == pytest.approx(step.jax_seconds, rel=1e-6), step.name


def test_across_slices_each_part_is_timed_and_the_crossing_bytes_stand_apart():
    def step(slices, mesh, *collectives):
        program = read_program(module(16 * slices, *collectives))
        return assign(find_slices("v6e-16", count=slices), PlacementRequest(mesh=mesh, program=program)).step

    alone = step(1, "b=16", collective("all-gather", "{}", 300))
    both = step(
        2,
        "a=2,b=16",
        collective("all-gather", "{}", 300),
        collective("all-reduce", "[16,2]<=[2,16]T(1,0)", 200),
        collective("all-gather", "[2,16]<=[32]", 100),
    )
    assert [(each.axes, each.seconds, each.crossing_bytes) for each in both.collectives] == [
        (("a", "b"), alone.seconds, 300),
        (("a",), 0, 200),
        (("b",), pytest.approx(alone.seconds / 3), 0),
    ]
    assert both.crossing_bytes == 500 and alone.seconds > 0
