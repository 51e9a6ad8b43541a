"""A loop's count, where the module does not state it."""

import operator

import pytest
from hypothesis import given, strategies

from tests.support.command import ROOT
from tests.support.programs import collective
from tpuctl.core import read_program

EXAMPLE = (ROOT / "examples/step.hlo").read_text()
SCALAR = "s32[]{:T(128)}"
STATE = f"({SCALAR}, {SCALAR}, /*index=2*/{SCALAR})"
TESTS = {"LT": operator.lt, "LE": operator.le, "GT": operator.gt, "GE": operator.ge, "NE": operator.ne}
SWAPPED = {"LT": "GT", "LE": "GE", "GT": "LT", "GE": "LE", "NE": "NE"}


def loop(name, inside, test="compare(%counter, %bound), direction=LT", change="add(%counter, %step)", bound="%bound"):
    """The body and the condition of a loop whose state is its counter, its step and its bound."""
    elements = f"  %state = {STATE} parameter(0)\n" + "".join(
        f"  %{element} = {SCALAR} get-tuple-element({STATE} %state), index={index}\n"
        for index, element in enumerate(["counter", "step", "bound"])
    )
    return (
        f"%{name}.body (state: {STATE}) -> {STATE} {{\n{elements}{inside}  %next = {SCALAR} {change}\n"
        f"  %moved = {SCALAR} copy(%next)\n  ROOT %after = {STATE} tuple(%moved, %step, /*index=2*/{bound})\n}}\n"
        f"%{name}.test (state: {STATE}) -> pred[] {{\n{elements}  ROOT %goes_on = pred[]{{:T(512)}} {test}\n}}\n"
    )


def entering(name, start, step, bound):
    """Each value is a number, or else an instruction."""
    values = (f"constant({each})" if isinstance(each, int) else each for each in (start, step, bound))
    return "".join(f"  %{name}{at} = {SCALAR} {value}\n" for at, value in enumerate(values)) + (
        f"  %{name}.before = {STATE} tuple(%{name}0, %{name}1, %{name}2)\n"
        f"  %{name}.loop = {STATE} while(%{name}.before), condition=%{name}.test, body=%{name}.body\n"
    )


GATHER = f"  %sent = {collective('all-gather', '{}')}\n"


def read(computations, entry):
    """The count of all-gathers, and whether there is a warning about a loop."""
    program = read_program(
        f"HloModule step, is_scheduled=true, num_partitions=4\n{computations}"
        f"ENTRY %main (p: s32[]) -> s32[] {{\n  %p = {SCALAR} parameter(0)\n{entry}}}\n"
    )
    return sum(each.count for each in program.collectives), any("loop" in note for note in program.notes)


@given(
    strategies.integers(-20, 20),
    strategies.integers(-4, 4),
    strategies.integers(-20, 20),
    strategies.sampled_from(list(TESTS)),
    strategies.booleans(),
    strategies.sampled_from(["add(%counter, %step)", "add(%step, %counter)", "subtract(%counter, %step)"]),
)
def test_the_count_is_that_of_running_the_loop(start, step, bound, direction, is_swapped, change):
    counter, runs = start, 0
    while TESTS[direction](counter, bound) and runs < 100:
        counter, runs = counter + (-step if change.startswith("sub") else step), runs + 1
    test = (
        f"(%bound, %counter), direction={SWAPPED[direction]}"
        if is_swapped
        else f"(%counter, %bound), direction={direction}"
    )
    found = read(loop("a", GATHER, f"compare{test}", change), entering("a", start, step, bound))
    assert found == ((runs, False) if runs < 100 and step else (1, True))


def test_an_inner_loop_may_take_its_bound_from_the_outer_ones_state():
    loops = loop("inner", GATHER) + loop("outer", GATHER + entering("inner", 1, "copy(%step)", "copy(%bound)"))
    assert read(loops, entering("outer", 0, 2, 10)) == (5 + 5 * 5, False)


def test_a_second_loop_may_take_its_bound_from_the_first_ones_result():
    second = entering("b", 0, 1, "get-tuple-element(%a.loop), index=2")
    assert read(loop("a", "") + loop("b", GATHER), entering("a", 0, 1, 32) + second) == (32, False)


@pytest.mark.parametrize(
    ("loops", "entry", "count"),
    [
        (loop("a", GATHER), entering("a", 0, 1, "copy(%p)"), 1),
        (loop("a", GATHER), entering("a", "copy(%p)", 1, 8), 1),
        (loop("a", GATHER), entering("a", "copy(%a0)", 1, 8), 1),
        (loop("a", GATHER, bound="%next"), entering("a", 0, 1, 8), 1),
        (loop("a", GATHER, change="multiply(%counter, %step)"), entering("a", 1, 2, 8), 1),
        (loop("a", GATHER, test="and(%counter, %bound)"), entering("a", 0, 1, 8), 1),
        (loop("b", GATHER) + loop("a", entering("b", 0, 1, "copy(%counter)")), entering("a", 0, 1, 8), 8),
    ],
    ids=["bound", "start", "a cycle", "a moving bound", "no step", "another test", "up to the outer counter"],
)
def test_a_count_that_is_not_a_constant_is_one_with_a_warning(loops, entry, count):
    assert read(loops, entry) == (count, True)


def test_a_real_module_reads_the_same_without_its_counts():
    """A CPU's compiler puts the comparison and the step in fusions."""
    assert "known_trip_count" in EXAMPLE
    assert read_program(EXAMPLE.replace("known_trip_count", "unknown")) == read_program(EXAMPLE)
