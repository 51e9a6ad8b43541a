"""Once the outcome is known: delete what is ours if we were told to, and say what is left."""

from dataclasses import replace

from tpuctl.core.base.errors import ApiError, TpuctlError, is_urgent
from tpuctl.core.cluster.model import OVER
from tpuctl.core.cluster.targets import Target
from tpuctl.core.jobs.model import InUseError, UnfetchedError
from tpuctl.core.provision.provider import Resource, deleting_command
from tpuctl.core.provision.supervisor.state import Finish, StartJob, State
from tpuctl.core.provision.supervisor.transitions import end, look, remove, wait, zones_to_clear

_SECONDS_AFTER_A_SECOND_INTERRUPT = 3  # enough to send a delete, though not to see it through
_SECONDS_FOR_A_CHECK, _SECONDS_FOR_A_HURRIED_CHECK = 20, 1.5


def clean_up(state: State) -> State:
    """Parts come last, since a write that is still pending may use them."""
    ours = sorted(filter(state.clears, state.known), key=lambda allocation: allocation.status == "partial")
    if ours and ours[0].status != "partial":
        first = ours[0]
        may_have_jobs = first.status not in OVER and (state.was_ready or first.identity in state.adopted)
        if may_have_jobs and state.goal.delete_after and not (state.is_idle or state.removal_of(first)):
            is_hurried = is_urgent(state.reason) or state.interrupts > 1
            seconds = _SECONDS_FOR_A_HURRIED_CHECK if is_hurried else _SECONDS_FOR_A_CHECK
            return state._replace(action=StartJob(first, "check-idle", seconds, is_hurried))
        return remove(state, first)
    is_overdue = state.request and state.request.has_failed_to_show(state.now)
    if (zone := state.awaited_in) and not is_overdue:
        return wait(state, f"{state.goal.name} was asked for in {zone}, and may still appear", ApiError)
    return remove(state, ours[0]) if ours else state._replace(action=Finish())


def after_check(state: State, error: TpuctlError | None) -> State:
    """Nothing is deleted under a job, or with its results. Workers that cannot be asked are not worth paying for."""
    if isinstance(error, (InUseError, UnfetchedError)):
        return state._replace(kept_because=str(error), action=Finish())
    state = state._replace(is_idle=True)
    return look(state if state.interrupts > 1 else state.with_fresh_time())  # a fetch may have taken long


def after_interrupt(state: State, reason: BaseException) -> State:
    """The first still deletes in full, the second only sends the delete, and the third leaves at once."""
    state = state._replace(interrupts=state.interrupts + 1)
    if state.interrupts > 2 or state.goal.only_deletes:
        return state._replace(reason=reason, action=Finish())
    if state.interrupts == 2:
        state = state._replace(ends_at=min(state.ends_at, state.now + _SECONDS_AFTER_A_SECOND_INTERRUPT))
    else:
        state = state._replace(reason=reason) if state.is_ending else end(state, reason)
    if not (zones := zones_to_clear(state)):
        return state._replace(action=Finish())
    if state.interrupts == 1:  # said now, since a CI runner may kill us before we are done
        cleared = (each.part_of or each.target for each in filter(state.clears, state.known))
        command = deleting_command(replace(next(cleared, _target_in(state, zones[0])), zone=",".join(zones)))
        state = state.with_news(f"deleting {state.goal.name} first; if that is cut short, run {command}")
    return look(state)


def leftovers(state: State) -> list[Resource]:
    """All that the user should hear of if the run ended now."""
    goal, left, zones_named = state.goal, [], set()
    for allocation in state.known:
        is_held = state.held is not None and state.held.identity == allocation.identity
        if state.owns(allocation) or (not goal.only_deletes and (is_held or allocation.token)):
            still = "still " if state.reason or goal.until not in ("queued", "ready") else ""
            why = (
                ", since this run only found it" if goal.delete_after and is_held and not state.owns(allocation) else ""
            )
            why = f", since {state.kept_because}" if state.kept_because else why
            seen = f"last seen as {allocation.state}" if still else f"and is {allocation.state}"
            seen += "; it never expires, and bills from whenever it is granted" * allocation.never_expires
            command = f"{allocation.deleting_command} deletes it{allocation.with_its_parts}"
            message = f"{allocation} {still}exists{why}, {seen}; {command}"
            left.append(Resource(allocation.target.full_name, allocation.state, message))
            zones_named |= set() if allocation.status == "partial" else {allocation.zone}
    # In a zone that could never be read, an earlier run may have left something.
    for zone in goal.zones:
        is_unsure = zone == state.expected_in or zone not in state.zones_read
        if is_unsure and zone not in zones_named:
            target = _target_in(state, zone)
            message = f"it is not known whether {target} exists in {zone}; if so, {deleting_command(target)} deletes it"
            left.append(Resource(target.full_name, None, message))
    return left


def _target_in(state: State, zone: str) -> Target:
    choices = [*([state.request.ask.choice] if state.request else []), *state.goal.choices]
    return next(choice.target for choice in choices if choice.zone == zone)
