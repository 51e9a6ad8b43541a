"""Once the outcome is known: give back what is ours if we were told to, and say what is left."""

from typing import NamedTuple

from tpuctl.core.cluster.targets import Target
from tpuctl.core.errors import ApiError
from tpuctl.core.lifecycle.model import deleting_command
from tpuctl.core.lifecycle.supervisor.moves import end, look, remove, wait, zones_to_clear
from tpuctl.core.lifecycle.supervisor.signals import Finish
from tpuctl.core.lifecycle.supervisor.state import State

_SECONDS_IN_A_HURRY = 3  # after a second interrupt: enough to send a delete, though not to see it through


class Leftover(NamedTuple):
    """Something that exists, or may. `state` is None where it was never seen."""

    target: Target
    state: str | None
    message: str


def give_back(state: State) -> State:
    if ours := [holding for holding in state.known if state.owns(holding)]:
        return remove(state, ours[0])
    is_overdue = state.request and state.request.has_failed_to_show(state.now)
    if (zone := state.expected_in) and not is_overdue:
        return wait(state, f"{state.goal.name} was asked for in {zone}, and may still turn up", ApiError)
    return state._replace(action=Finish())


def after_interrupt(state: State, reason: BaseException) -> State:
    """The first still gives back in full, the second hurries, and the third leaves at once."""
    state = state._replace(interrupts=state.interrupts + 1)
    if state.interrupts > 2 or state.goal.only_deletes:
        return state._replace(reason=reason, action=Finish())
    if state.interrupts == 2:
        state = state._replace(ends_at=min(state.ends_at, state.now + _SECONDS_IN_A_HURRY))
    else:
        state = state._replace(reason=reason) if state.is_ending else end(state, reason)
    if not (state.goal.give_back and (zones := zones_to_clear(state))):
        return state._replace(action=Finish())
    if state.interrupts == 1:  # said now, since a CI runner may kill us before we are done
        command = deleting_command(Target(state.goal.name, state.goal.project, ",".join(zones)))
        state = state.saying(f"giving {state.goal.name} back first; if that is cut short, run {command}")
    return look(state)


def leftovers(state: State) -> list[Leftover]:
    """All that the user should hear of if the run ended now."""
    goal, left = state.goal, []
    for holding in state.known:
        is_held = state.held is not None and state.held.identity == holding.identity
        if state.owns(holding) or (not goal.only_deletes and (is_held or holding.token)):
            still = "still " if state.reason or goal.until not in ("queued", "ready") else ""
            why = ", since this run only found it" if goal.give_back and is_held and not state.owns(holding) else ""
            message = (
                f"{holding} {still}exists{why}, last seen as {holding.state}; {holding.deleting_command} deletes it"
            )
            left.append(Leftover(holding.target, holding.state, message))
    # In a zone that could never be read, an earlier run may have left something.
    for zone in goal.zones:
        is_unsure = zone == state.expected_in or zone not in state.zones_read
        if is_unsure and not any(each.target.zone == zone for each in left):
            target = Target(goal.name, goal.project, zone, goal.is_queued)
            message = f"it is not known whether {target} exists in {zone}; if so, {deleting_command(target)} deletes it"
            left.append(Leftover(target, None, message))
    return left
