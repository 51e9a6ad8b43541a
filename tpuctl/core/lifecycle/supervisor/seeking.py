"""While nothing is held: use what is there, clear what is ours and dead, or ask the next zone."""

import math

from tpuctl.core.errors import ApiError, GoneError, InputError, NotReadyError, TpuctlError
from tpuctl.core.lifecycle import MINUTES_IN_A_ZONE
from tpuctl.core.lifecycle.model import LIVE, OVER, Holding, Refusal, region_of
from tpuctl.core.lifecycle.supervisor.moves import end, remove, wait
from tpuctl.core.lifecycle.supervisor.signals import Ask
from tpuctl.core.lifecycle.supervisor.state import Goal, Request, State


def usable(state: State) -> Holding | None:
    """What to take hold of: the answer to our ask, or else the one live TPU of the name if it is as wanted."""
    request = state.request
    for holding in state.known:
        if request and holding.token == request.ask.token and not (request.refusal and holding.standing in OVER):
            return holding
    if request and request.shows_by is not None:
        return None
    there = [holding for holding in state.known if holding.standing not in OVER]
    is_usable = len(there) == 1 and (state.owns(there[0]) or (there[0].standing in LIVE and not there[0].differences))
    return there[0] if is_usable else None


def seek(state: State) -> State:
    """For a look at all the zones that found nothing usable. Nothing is asked for until every one of them is empty."""
    request = state.request
    if request and request.shows_by is not None:
        if not request.has_failed_to_show(state.now):
            return wait(state, f"{state.goal.name} was asked for in {request.ask.zone}, and cannot be seen yet")
        cause = f"the API accepted {state.goal.name} in {request.ask.zone}, but it is not there"
        return end(state, GoneError(cause, "Somebody may have deleted it. `tpuctl list` shows what there is."))
    if error := obstacle(state):
        return end(state, error)
    if not state.has_turn:
        return wait(state, f"another tpuctl on this machine is looking after {state.goal.name}")
    if state.known:
        return remove(state, state.known[0])
    if request and not request.refusal:
        if state.now < request.repeat_at or state.now >= state.ends_at:
            return wait(state, str(request.last_error), ApiError)
        return state._replace(request=request._replace(sends=request.sends + 1), action=request.ask)
    if state.is_in_doubt:
        return wait(state, "an earlier request had no clear answer, and may still take effect", ApiError)
    return _move_on(state, request, request.refusal) if request and request.refusal else _ask(state)


def obstacle(state: State) -> TpuctlError | None:
    """What has the name, is not usable, and is not ours to clear."""
    there = [holding for holding in state.known if holding.standing not in OVER]
    if len(there) > 1:
        cause = f"there are several of that name: {'; '.join(holding.condition for holding in there)}"
        return InputError(cause, f"Delete one, as with {there[-1].deleting_command}, or use another name.")
    for holding in [*there, *state.known]:
        kind: type[TpuctlError] = InputError
        if holding.standing in LIVE:
            cause = f"{holding} exists, but {'; '.join(holding.differences)}"
        elif holding.standing not in OVER:
            cause = f"{holding} exists, but is {holding.state}"
        elif not holding.token:
            cause = f"{holding.condition}, and is not tpuctl's to replace"
        elif holding.by_person and holding.standing == "dead" and not state.removal_of(holding):
            cause = f"{holding.condition} because a person deleted its TPU, so it is not made again"
            kind = GoneError if state.owns(holding) else InputError
        elif holding.has_survivors and not (state.owns(holding) or holding.identity == state.lost):
            cause = f"{holding.condition}, and somebody may be using its other slices"
        else:
            continue
        return kind(cause, f"Use another name, or first run {holding.deleting_command}.")
    return None


def ask_in(zone: str, goal: Goal, number: int, seconds_left: float) -> Ask:
    """One that is to be given back expires with the wait, so that a killed run leaves none to be granted later."""
    limits = [60 * MINUTES_IN_A_ZONE] if goal.waits and len(goal.zones) > 1 else []
    default = min([*limits, seconds_left if goal.give_back else math.inf])
    valid_for = goal.valid_for or (default if goal.is_queued and default < math.inf else None)
    return Ask(zone, f"{goal.run_id}-{number}", valid_for, goal.give_back)


def _move_on(state: State, request: Request, refusal: Refusal) -> State:
    """The zones are tried once, unless it was only our own default that ended a wait in one of them."""
    if refusal.error:
        return end(state, refusal.error)
    zone, limit = request.ask.zone, request.ask.valid_for
    ran_out_our_default = limit is not None and state.goal.valid_for is None and state.now >= request.asked_at + limit
    skipped = region_of(zone) if refusal.is_regional else None
    state = state._replace(
        request=None,
        untried=tuple(other for other in state.untried[1:] if region_of(other) != skipped),
        refusals=(*state.refusals, f"{zone}: {refusal.reason.rstrip('.')}"),
        goes_round_again=state.goes_round_again or ran_out_our_default,
    )
    if state.now >= state.ends_at or not (state.untried or state.goes_round_again):
        cause = f"{'timed out: ' if state.untried else ''}no TPU could be had; {'; '.join(state.refusals)}"
        return end(state, NotReadyError(cause, "Try again later or in other zones, or ask Google for more quota."))
    state = state.saying(f"no TPU in {zone}: {refusal.reason}")
    return _ask(
        state if state.untried else state._replace(untried=state.goal.zones, refusals=(), goes_round_again=False)
    )


def _ask(state: State) -> State:
    goal = state.goal
    if state.now >= state.ends_at:
        return wait(state, f"{goal.name} has not been asked for yet")
    ask = ask_in(state.untried[0], goal, state.asks + 1, state.ends_at - state.now)
    state = state._replace(asks=state.asks + 1, request=Request(ask, state.now), action=ask)
    return state.saying(f"asking for {goal.name} in {ask.zone}")
