"""Placing for a program, and beside JAX's placement, on MaxText's recorded steps and on made-up ones."""

import itertools
import statistics

import pytest

from tests.support.programs import collective, module, recorded_steps
from tpuctl.core import Assignment, PlacementRequest, assign, compare, find_slices, read_program


@pytest.mark.parametrize(("which_set", "mean"), [(1, 1.12), (2, 1.06)])
def test_the_drop_in_is_never_behind_jax_on_a_real_step(which_set, mean):
    gains = {step.name: step.jax_seconds / step.seconds(step.dropped_in()) for step in recorded_steps(which_set)}
    assert {name: gain for name, gain in gains.items() if gain < 0.999} == {}
    assert statistics.geometric_mean(gains.values()) >= mean


def test_jaxs_placement_as_a_bound_is_never_behind_it_with_an_expert_axis():
    for step in (step for step in recorded_steps() if "-ep" in step.name):
        assert step.seconds(step.placed(baseline=step.jaxs)) < 1.001 * step.jax_seconds, step.name


@pytest.mark.parametrize("name", ["llama405b-fsdp128-tp4 on tpu7x-512", "llama70b-fsdp32-tp8 on tpu7x-256"])
def test_a_gain_under_one_percent_moves_nothing(name):
    (step,) = (step for step in recorded_steps() if step.name == name)
    assert 0.99 * step.jax_seconds < step.best_seconds < step.jax_seconds
    found = step.placed(program=step.program)
    assert found.devices == found.baseline.devices and found.step.seconds < 1.01 * step.jax_seconds
    assert step.placed(program=step.program, baseline=step.jaxs).devices == step.jaxs.devices


@pytest.mark.parametrize(("elsewhere", "moves"), [(10**9, True), (10**11, False)])
def test_it_is_the_share_of_the_whole_step_that_counts(elsewhere, moves):
    sent = collective("all-gather", "[2,4]<=[4,2]T(1,0)", 10**9), collective("all-reduce", "{}", elsewhere)
    found = assign(find_slices("v6e-8"), PlacementRequest(mesh="a=4,b=2", program=read_program(module(8, *sent))))
    assert (found.devices != found.baseline.devices) == moves


@pytest.mark.parametrize("half", [0, 1])
def test_a_real_step_is_placed_as_well_as_is_known(half):
    for step in recorded_steps()[half::2]:
        assert step.placed(program=step.program).step.seconds <= 1.01 * step.best_seconds, step.name


@pytest.mark.parametrize(
    "collectives",
    [
        [("all-to-all", "[2,3]<=[3,2]T(1,0)", 50), ("all-gather", "[3,2]<=[6]", 10)],
        [("collective-permute", [[at, (at + 2) % 6] for at in range(6)], 100), ("all-reduce", "[3,2]<=[6]", 10)],
        [("all-gather", "[2,3]<=[3,2]T(1,0)", 90), ("collective-permute", [[0, 5], [5, 0], [1, 4]], 20)],
    ],
)
def test_no_order_at_all_is_better_on_six_devices(collectives):
    program = read_program(module(6, *(collective(kind, groups, size * 10**8) for kind, groups, size in collectives)))
    found = assign(find_slices("v6e-8"), PlacementRequest(mesh="a=3,b=2", allow_partial=True, program=program))
    orders = itertools.permutations(found.devices)
    best = min(Assignment(found.slices, found.mesh, order, "any", program=program).step.seconds for order in orders)
    assert found.step.seconds == pytest.approx(best)


def test_a_part_of_an_axis_gets_the_link_within_a_chip():
    """No weight for a whole axis could ask for this: the busy pairs are 8 apart along one axis."""
    program = read_program(module(32, collective("all-gather", "mesh['a'=32] {'a':(2)2}", 10**9)))
    found = assign(find_slices("tpu7x-32"), PlacementRequest(program=program))
    assert (str(found.mesh), found.step.seconds) == ("a=32", 4.5e-6) and found.baseline.step.seconds > 0.001


@pytest.mark.parametrize(("kind", "lost", "sizes"), [("v6e-16", {1}, (3, 4)), ("v5p-64", (), (5, 2))])
def test_without_a_block_it_is_still_behind_no_strategy(kind, lost, sizes):
    (whole,) = find_slices(kind)
    devices, first = sizes[0] * sizes[1], f"[{sizes[1]},{sizes[0]}]<={list(sizes)}T(1,0)"
    program = read_program(module(devices, collective("all-reduce", first, 10**9)))
    tpu_slice = whole.with_devices(each for each in whole.devices if each.host not in lost)
    results = compare(tpu_slice, PlacementRequest(mesh=sizes, allow_partial=True, program=program))
    auto = results["auto"]
    rivals = [each for each in (*results.values(), auto.baseline) if isinstance(each, Assignment)]
    assert all(auto.step.seconds <= 1.01 * each.step.seconds for each in rivals if each.hosts_used <= auto.hosts_used)
