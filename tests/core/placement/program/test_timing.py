"""A step's time, against the independent scorer and the recorded times."""

import pytest
from hypothesis import given, settings, strategies

from tests.support import scorer
from tests.support.programs import collective, module, published_timings, recorded_programs, recorded_steps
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
    for step in [*recorded_steps(), *recorded_steps(2)]:
        assert step.seconds(step.jaxs) == pytest.approx(step.jax_seconds, rel=1e-5), step.name  # it rounds gathers


def test_the_model_is_a_lower_bound_on_published_timings_and_not_far_below():
    ratios = [row["seconds"] / modelled for row, modelled in published_timings()]
    assert len(ratios) == 26 and 1 < min(ratios) < max(ratios) < 3.1


def step_on(kind, slices, mesh, *collectives):
    found = find_slices(kind, count=slices)
    program = read_program(module(slices * len(found[0].devices), *collectives))
    return assign(found, PlacementRequest(mesh=mesh, program=program)).step


def test_each_operation_takes_at_least_the_latency_floor():
    small, large = collective("all-gather", "{}", 64), collective("all-gather", "{}", 2**21)
    (row,) = step_on("v6e-8", 1, "a=8", small, small, small, large).collectives
    assert (row.count, row.seconds) == (4, pytest.approx(3 * 4.5e-6 + 9.175e-6, rel=1e-4))


def test_across_slices_each_part_is_timed_and_then_what_crosses():
    alone = step_on("v6e-16", 1, "b=16", collective("all-gather", "{}", 3 * 10**9))
    both = step_on(
        "v6e-16",
        2,
        "a=2,b=16",
        collective("all-gather", "{}", 3 * 10**9),
        collective("all-reduce", "[16,2]<=[2,16]T(1,0)", 2 * 10**9),
        collective("all-gather", "[2,16]<=[32]", 10**9),
    )
    shared, whole = 3 / 2 / 16 / 12.5, 2 / 12.5  # half of the array, among 16; and twice half of it, by each
    assert [(each.axes, each.seconds, each.crossing_seconds, each.crossing_bytes) for each in both.collectives] == [
        (("a", "b"), pytest.approx(alone.seconds + shared), pytest.approx(shared), 3 * 10**9),
        (("a",), pytest.approx(whole), pytest.approx(whole), 2 * 10**9),
        (("b",), pytest.approx(alone.seconds / 3), 0, 0),
    ]
    assert (both.crossing_bytes, both.crossing_seconds) == (5 * 10**9, pytest.approx(shared + whole))


@pytest.mark.parametrize(
    ("kind", "sent", "groups", "seconds"),
    [
        ("v5e-4", "all-to-all", "{}", 0.5 / 3.125),
        ("v5p-8", "collective-permute", [[0, 4], [1, 2]], 1 / 6.25),
        ("v6e-4", "collective-permute", [[0, 4], [4, 0]], 1 / 12.5),
        ("tpu7x-2", "all-gather", [[0, 2], [1, 3]], 2 * 0.5 / 12.5),  # a chip's two cores share its bandwidth
    ],
)
def test_a_gigabyte_between_slices(kind, sent, groups, seconds):
    assert step_on(kind, 2, "a=2,b=-1", collective(sent, groups, 10**9)).crossing_seconds == pytest.approx(seconds)


def test_four_small_slices_take_longer_than_one_large_one():
    _, program = recorded_programs()["llama70b-fsdp16-tp4"]
    request = PlacementRequest(mesh="fsdp=16,tensor=4", program=program)
    several, one = (assign(slices, request).step for slices in (find_slices("v6e-16", count=4), find_slices("v6e-64")))
    assert several.seconds > one.seconds > several.seconds - several.crossing_seconds
