"""While nothing is held: use what is there, clear what is ours and dead, or ask the next zone."""

import math

from tpuctl.core.base.deadline import Backoff
from tpuctl.core.base.errors import ApiError, GoneError, InputError, NotReadyError, TpuctlError
from tpuctl.core.cluster.model import LIVE, OVER
from tpuctl.core.cluster.targets import region_of
from tpuctl.core.provision import MINUTES_IN_A_ZONE
from tpuctl.core.provision.provider import Allocation, Ask, Refusal
from tpuctl.core.provision.supervisor.state import Goal, Request, State
from tpuctl.core.provision.supervisor.transitions import end, remove, wait

_ROUNDS = Backoff(first=2, growth=1.5, longest=120)  # through zones that have all refused


def usable(state: State) -> Allocation | None:
    """What to use: the answer to our ask, or else the one live TPU of the name if it is as wanted."""
    request = state.request
    for allocation in state.known:
        is_ours = request and allocation.token == request.ask.token and allocation.status != "partial"
        if request and is_ours and not (request.refusal and allocation.status in OVER):
            return allocation
    if request and request.shows_by is not None:
        return None
    there = [allocation for allocation in state.known if allocation.status not in OVER]
    is_usable = len(there) == 1 and (state.owns(there[0]) or (there[0].status in LIVE and not there[0].differences))
    return there[0] if is_usable else None


def acquire(state: State) -> State:
    """For a look at all the zones that found nothing usable. Nothing is asked for until every one of them is empty."""
    request = state.request
    if request and request.shows_by is not None:
        if not request.has_failed_to_show(state.now):
            return wait(state, f"{state.goal.name} was asked for in {request.ask.zone}, and cannot be seen yet")
        cause = f"the API accepted {state.goal.name} in {request.ask.zone}, but it is not there"
        return end(state, GoneError(cause, "Somebody may have deleted it. `tpuctl list` shows what there is."))
    if error := obstacle(state):
        return end(state, error)
    if not state.has_lock:
        return wait(state, f"another tpuctl on this machine is managing {state.goal.name}")
    token = request.ask.token if request and not request.refusal else None
    parts = next((each for each in state.known if token and each.token == token), None)
    if others := [each for each in state.known if each is not parts]:
        return remove(state, others[0])
    if state.now < min(state.next_round_at, state.ends_at):
        return wait(state, "no zone has a TPU to give, so they will be asked again")
    if request and not request.refusal:
        if state.now < request.repeat_at or state.now >= state.ends_at:
            return wait(state, str(request.last_error), ApiError)
        return state._replace(
            request=request._replace(sends=request.sends + 1), action=request.ask._replace(made=parts)
        )
    if state.has_pending_write:
        return wait(state, "an earlier request had no clear answer, and may still take effect", ApiError)
    return _move_on(state, request, request.refusal) if request and request.refusal else _ask(state)


def obstacle(state: State) -> TpuctlError | None:
    """What has the name, is not usable, and is not ours to clear."""
    there = [allocation for allocation in state.known if allocation.status not in OVER]
    if len(there) > 1:
        cause = f"there are several of that name: {'; '.join(allocation.condition for allocation in there)}"
        return InputError(cause, f"Delete one, as with {there[-1].deleting_command}, or use another name.")
    for allocation in [*there, *state.known]:
        kind: type[TpuctlError] = InputError
        if allocation.status in LIVE:
            cause = f"{allocation} exists, but {'; '.join(allocation.differences)}"
        elif allocation.status not in OVER:
            cause = f"{allocation} exists, but is {allocation.state}"
        elif not allocation.token:
            cause = f"{allocation.condition}, and is not tpuctl's to replace"
        elif allocation.ended_by != "service" and allocation.status == "dead" and not state.removal_of(allocation):
            why = " because a person deleted its TPU" if allocation.ended_by == "person" else ", perhaps by a person"
            cause = f"{allocation.condition}{why}, so it is not made again"
            kind = GoneError if state.owns(allocation) else InputError
        elif allocation.has_survivors and not (state.owns(allocation) or allocation.identity == state.lost):
            cause = f"{allocation.condition}, and somebody may be using its other slices"
        else:
            continue
        return kind(cause, f"Use another name, or first run {allocation.deleting_command}.")
    return None


def ask_in(zone: str, goal: Goal, number: int, seconds_left: float) -> Ask:
    """With `delete_after` it expires with the wait, so that a killed run leaves none to be granted later."""
    limits = [60 * MINUTES_IN_A_ZONE] if goal.waits and len(goal.zones) > 1 else []
    default = min([*limits, seconds_left if goal.delete_after else math.inf])
    valid_for = goal.valid_for or (default if default < math.inf else None)
    return Ask(zone, f"{goal.run_id}-{number}", valid_for, goal.delete_after)


def _move_on(state: State, request: Request, refusal: Refusal) -> State:
    """The zones are tried once, unless a job has lost its TPU, or only our own default ended a wait in one."""
    if refusal.error:
        return end(state, refusal.error)
    zone, limit = request.ask.zone, request.ask.valid_for
    has_expired = request.has_waited and limit is not None and state.now >= request.asked_at + limit
    skipped = region_of(zone) if refusal.is_regional else None
    state = state._replace(
        request=None,
        untried=tuple(other for other in state.untried[1:] if region_of(other) != skipped),
        refusals=(*state.refusals, f"{zone}: {refusal.reason.rstrip('.')}"),
        goes_round_again=state.goes_round_again or (has_expired and state.goal.valid_for is None),
    )
    if state.now >= state.ends_at or not (state.untried or state.goes_round_again or state.is_recovering):
        return _end_with_refusals(state)
    state = state.with_news(f"no TPU in {zone}: {refusal.reason}")
    if state.untried or state.goes_round_again:
        return _ask(state)
    state = state._replace(rounds=state.rounds + 1, next_round_at=state.now + _ROUNDS.pause_after(state.rounds + 1))
    return acquire(state)


def _end_with_refusals(state: State) -> State:
    is_cut_short = state.untried or state.is_recovering
    cause = f"{'timed out: ' if is_cut_short else ''}no TPU could be had; {'; '.join(state.refusals)}"
    return end(state, NotReadyError(cause, "Try again later or in other zones, or ask Google for more quota."))


def _ask(state: State) -> State:
    goal = state.goal
    if state.now >= state.ends_at:
        return _end_with_refusals(state) if state.refusals else wait(state, f"{goal.name} has not been asked for yet")
    if not state.untried:
        state = state._replace(untried=goal.zones, refusals=(), goes_round_again=False)
    ask = ask_in(state.untried[0], goal, state.asks + 1, min(state.ends_at - state.now, goal.timeout))
    state = state._replace(asks=state.asks + 1, request=Request(ask, state.now), action=ask)
    return state.with_news(f"asking for {goal.name} in {ask.zone}")
