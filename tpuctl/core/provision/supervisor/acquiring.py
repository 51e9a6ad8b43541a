"""While nothing is held: use what is there, clear what is ours and dead, or ask for the next choice."""

import math
from dataclasses import replace

from tpuctl.core.base.deadline import Backoff
from tpuctl.core.base.errors import AccessError, ApiError, GoneError, InputError, NotReadyError, TpuctlError
from tpuctl.core.cluster.model import LIVE, OVER
from tpuctl.core.provision import MINUTES_IN_A_ZONE
from tpuctl.core.provision.provider import Allocation, Ask, Choice, Look, Refusal, listing_command, zones_command
from tpuctl.core.provision.supervisor.state import Goal, Request, State
from tpuctl.core.provision.supervisor.transitions import end, look, remove, wait, with_refusals

_ROUNDS = Backoff(first=2, growth=1.5, longest=120)  # through zones that have all refused
_SECONDS_FOR_A_REASON = 20  # which a request gives only as it expires, so that has to be before the timeout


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
    """For a look that found nothing usable. No new choice is asked for until every zone has been seen empty."""
    request = state.request
    if request and request.shows_by is not None:
        if not request.has_failed_to_show(state.now):
            return wait(state, f"{state.goal.name} was asked for in {request.ask.zone}, and cannot be seen yet")
        cause = f"the API accepted {state.goal.name} in {request.ask.zone}, but it is not there"
        listing = listing_command(replace(state.goal.target, zone=request.ask.zone))
        return end(state, GoneError(cause, f"Somebody may have deleted it. {listing} shows what there is."))
    if error := obstacle(state):
        return end(state, error)
    if not state.has_lock:
        return wait(state, f"another tpuctl on this machine is managing {state.goal.name}")
    token = request.ask.token if request and not request.refusal else None
    parts = tuple(each for each in state.known if token and each.token == token and each.status == "partial")
    if others := [each for each in state.known if each not in parts]:
        first = min(others, key=lambda each: each.status == "partial")
        is_unexplained = first.status == "terminating" and first.ended_by != "service" and first.identity != state.lost
        return wait(state, first.condition) if is_unexplained else remove(state, first)
    if state.now < min(state.next_round_at, state.ends_at):
        return wait(state, "no zone has a TPU to give, so they will be asked again")
    if request and not request.refusal:
        if request.last_error and (state.now < request.repeat_at or state.now >= state.ends_at):
            return wait(state, str(request.last_error), ApiError)
        if state.now >= state.ends_at:
            return wait(state, f"only parts of {state.goal.name} have been made")
        ask = request.ask._replace(made=parts)
        return state._replace(request=request._replace(ask=ask, sends=request.sends + 1), action=ask)
    if state.has_pending_write:
        return wait(state, "an earlier request had no clear answer, and may still take effect", ApiError)
    if isinstance(state.action, Look) and state.action.zones != state.goal.zones:
        return look(state._replace(removal=None))
    if request and request.refusal:
        limit = request.ask.valid_for
        has_expired = request.has_waited and limit is not None and state.now >= request.asked_at + limit
        may_wait_again = state.goal.valid_for is None and state.ends_at - state.now > 2 * _SECONDS_FOR_A_REASON
        is_worth_repeating = request.refusal.is_worth_repeating or (has_expired and may_wait_again)
        return _move_on(state, request.ask.choice, request.refusal._replace(is_worth_repeating=is_worth_repeating))
    return _ask(state)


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
        elif allocation.status == "dead" and not _was_taken(state, allocation) and not state.removal_of(allocation):
            why = " because a person deleted its TPU" if allocation.ended_by == "person" else ", perhaps by a person"
            cause = f"{allocation.condition}{why}, so it is not made again"
            kind = GoneError if state.owns(allocation) else InputError
        elif allocation.has_survivors and not (state.owns(allocation) or allocation.identity == state.lost):
            cause = f"{allocation.condition}, and somebody may be using its other slices"
        else:
            continue
        return kind(cause, f"Use another name, or first run {allocation.deleting_command}.")
    return None


def _was_taken(state: State, allocation: Allocation) -> bool:
    """Where the API does not say, this run may have had a worker's word, or have seen that it was never ready."""
    return allocation.ended_by == "service" or (allocation.ended_by == "unknown" and allocation.identity == state.lost)


def ask_for(choice: Choice, goal: Goal, number: int, seconds_left: float) -> Ask:
    """If it is to be deleted, or must expire anyway, it does so with the wait. A killed run then leaves none."""
    limits = [choice.longest_wait]
    if goal.waits and len(goal.choices) > 1:
        limits.append(60 * MINUTES_IN_A_ZONE)
    if goal.waits and choice.longest_wait < math.inf:
        limits.append(max(seconds_left - _SECONDS_FOR_A_REASON, 0.9 * seconds_left))
    if goal.delete_after:
        limits.append(seconds_left)
    valid_for = goal.valid_for or (min(limits) if min(limits) < math.inf else None)
    return Ask(choice, f"{goal.run_id}-{number}", valid_for, goal.delete_after, goal.waiter if goal.waits else None)


def resumed(state: State, allocation: Allocation) -> State:
    """For what an interrupted run was waiting for. Nothing else would end that wait, so it counts as our own ask."""
    goal = state.goal
    there = [choice for choice in goal.choices if choice.target == allocation.target]
    if not there:
        return state
    choice = next((each for each in there if each.accelerator_type.split()[0] == allocation.hardware), there[0])
    ask = ask_for(choice, goal, 0, goal.timeout)._replace(token=str(allocation.token))
    at = goal.choices.index(choice)
    return state._replace(request=Request(ask, state.now, is_done=True), untried=goal.choices[at:] + goal.choices[:at])


def _move_on(state: State, choice: Choice, refusal: Refusal) -> State:
    """The choices are tried once, unless a job has lost its TPU, or one of them is worth repeating."""
    if refusal.error and not refusal.is_local:
        return end(state, refusal.error)
    region = choice.region if refusal.is_regional else None
    alike = (each for each in state.untried if each.accelerator_type == choice.accelerator_type)
    refused = dict.fromkeys([choice, *(each for each in alike if each.region == region)], refusal)
    state = state._replace(
        request=None,
        untried=tuple(each for each in state.untried if each not in refused),
        refusals={**state.refusals, **refused},
        goes_round_again=state.goes_round_again or refusal.is_worth_repeating,
    )
    if state.now >= state.ends_at or not (state.untried or state.goes_round_again or state.is_recovering):
        return _end_with_refusals(state)
    state = state.with_news(f"no {choice.accelerator_type} in {choice.zone}: {refusal.reason}")
    if state.untried or state.goes_round_again:
        return _ask(state)
    state = state._replace(rounds=state.rounds + 1, next_round_at=state.now + _ROUNDS.pause_after(state.rounds + 1))
    return acquire(state)


def _end_with_refusals(state: State) -> State:
    """Trying again may help, unless every choice has been refused for good, and all in the same way."""
    is_cut_short = state.untried or state.is_recovering or state.goes_round_again
    errors = [refusal.error for refusal in state.refusals.values()]
    for kind in (AccessError, InputError):
        if errors[0] and not is_cut_short and all(isinstance(each, kind) for each in errors):
            error: TpuctlError = kind("no zone takes the request", errors[0].hint)
            return end(state, with_refusals(state, error) if errors[1:] else errors[0])
    lacks_quota = any("quota" in refusal.reason.lower() for refusal in state.refusals.values())
    hint = "Ask Google for more of that quota, or try" if lacks_quota else "Try again later, or with"
    hint += f" more zones or types; {zones_command(state.goal.choices[0])} shows where one is offered."
    error = NotReadyError(f"{'timed out: ' if is_cut_short else ''}no TPU could be had", hint)
    return end(state, with_refusals(state, error))


def _ask(state: State) -> State:
    goal = state.goal
    if state.now >= state.ends_at:
        return _end_with_refusals(state) if state.refusals else wait(state, f"{goal.name} has not been asked for yet")
    if not state.untried:
        state = state._replace(untried=goal.choices, goes_round_again=False)
    choice = state.untried[0]
    if refusal := state.closed.get((choice.target.source, choice.zone)):
        return _move_on(state, choice, refusal)
    ask = ask_for(choice, goal, state.asks + 1, min(state.ends_at - state.now, goal.timeout))
    state = state._replace(asks=state.asks + 1, request=Request(ask, state.now), action=ask)
    has_one_type = all(each.accelerator_type == choice.accelerator_type for each in goal.choices)
    kind = "" if has_one_type else f", as a {choice.accelerator_type}"
    return state.with_news(f"asking for {goal.name} in {ask.zone}{kind}")
