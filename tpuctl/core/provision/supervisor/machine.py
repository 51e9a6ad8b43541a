"""The supervisor's first state, and the step from each state to the next."""

import math

from tpuctl.core.base.deadline import Backoff, TimedOutError
from tpuctl.core.base.errors import (
    AccessError,
    ApiError,
    GarbledReplyError,
    InputError,
    NotReadyError,
    TpuctlError,
    TransientApiError,
)
from tpuctl.core.provision.provider import (
    Accepted,
    Allocation,
    Ask,
    Delete,
    HeldError,
    Look,
    Refusal,
    Refused,
    Reply,
    Seen,
    Unconfirmed,
    Unread,
)
from tpuctl.core.provision.supervisor import acquiring, cleanup, monitoring
from tpuctl.core.provision.supervisor.state import (
    Event,
    Goal,
    Interrupted,
    JobEnded,
    PendingWrite,
    Removal,
    Request,
    State,
)
from tpuctl.core.provision.supervisor.transitions import give_up, look, wait

SECONDS_PENDING = 10  # a write with no clear answer is taken to have its effect within these, or never
_SECONDS_TO_SHOW = 60  # for what the API has accepted
_REPEATS = Backoff(first=0.5, growth=2, longest=30)
_MAX_CONFLICTS = 5


def start(goal: Goal, now: float, pending_zone: str | None = None) -> State:
    """`pending_zone` is that of an earlier run's write, if that run ended before it had the answer."""
    pending = PendingWrite(now + SECONDS_PENDING, pending_zone, True) if pending_zone in goal.zones else PendingWrite()
    return look(State(goal, now, now + goal.timeout, untried=goal.choices, pending=pending))


def start_deleting(goal: Goal, allocation: Allocation, now: float) -> State:
    """For this very one, and not for a later one of its name."""
    adopted = frozenset(allocation.identities)
    return look(State(goal, now, now + goal.timeout, known=(allocation,), adopted=adopted, is_ending=True))


def step(state: State, event: Event, now: float) -> State:
    """`event` answers the action of `state`."""
    state = state._replace(now=now, news=())
    if isinstance(event, Seen) and (error := _shut_out(state, event)):
        event = Unread(error)
    if isinstance(event, Seen):
        return _decide(_after_seeing(*_with_our_labels(state, event)))
    if isinstance(event, Unread):
        return _after_failed_look(state, event.error)
    if isinstance(event, JobEnded):
        return (cleanup.after_check if state.is_ending else monitoring.after_job)(state, event.error)
    if not isinstance(event, Interrupted):
        return look(_after_reply(state, event))
    if isinstance(state.action, (Ask, Delete)):
        state = look(_after_reply(state, Unconfirmed(ApiError("the request was cut short"))))
    return cleanup.after_interrupt(state, event.reason)


def _shut_out(state: State, seen: Seen) -> TpuctlError | None:
    """A zone that may not be read is taken to be empty, unless something is known or expected to be there."""
    occupied = {(each.target.source, each.zone) for each in state.known}
    errors = (refusal.error for key, refusal in seen.closed.items() if key in occupied or key[1] == state.expected_in)
    return next(errors, None)


def _with_our_labels(state: State, seen: Seen) -> tuple[State, Seen]:
    """A queued resource may not echo its labels, and then shows them only while it has nodes.

    So they are remembered, and one that has none is ours if the API has just said that it made ours.
    """
    request, labels = state.request, dict(state.labels)
    is_made = request and (request.is_done or (request.operation, None) in seen.finished.items())
    for each in (each for each in seen.allocations if each.target.queued):
        if each.token:
            labels[each.identity] = each.token, each.delete_after
        elif request and is_made and request.shows_by is not None and each.target == request.ask.target:
            labels[each.identity] = request.ask.token, request.ask.delete_after
    allocations = (
        each._replace(token=its[0], delete_after=its[1]) if (its := labels.get(each.identity)) else each
        for each in seen.allocations
    )
    return state._replace(labels=labels), seen._replace(allocations=tuple(allocations))


def _is_left_for_us(allocation: Allocation, state: State) -> bool:
    """By the same command, which is to delete it; or by a run with our lock, which was to cancel it."""
    goal = state.goal
    is_abandoned = allocation.never_expires and goal.waits and goal.waiter and allocation.waiter == goal.waiter
    if (
        allocation.delete_after != goal.delete_after
        or allocation.differences
        or not (goal.delete_after or is_abandoned)
    ):
        return False
    return not state.held or allocation.identity == state.held.identity  # and not one that has taken its place


def _after_seeing(state: State, seen: Seen) -> State:
    assert isinstance(state.action, Look)
    zones, adopted = state.action.zones, state.adopted
    # One that appears once we have asked for our own, or while another process has the lock, is a live run's.
    if seen.has_lock and not state.asks:
        adopted = adopted.union(*(each.identities for each in seen.allocations if _is_left_for_us(each, state)))
    tokens = {each.token: each.identity for each in seen.allocations if each.status != "partial"}
    # An ask that is pending may make a second one with its token.
    first_with = {**state.first_with, **tokens} if state.has_pending_write else {**tokens, **state.first_with}
    known = (
        *(_still_dead(allocation, state) for allocation in seen.allocations),
        *(allocation for allocation in state.known if allocation.zone not in zones),
    )
    state = state._replace(known=known, looked_at=state.action.at, has_lock=seen.has_lock, adopted=adopted)
    state = state._replace(zones_read=state.zones_read.union(zones), first_with=first_with, date=seen.date)
    closed = {key: refusal for key, refusal in state.closed.items() if key[1] not in zones}
    return _after_look(state._replace(closed={**closed, **seen.closed}, vanished=seen.vanished), seen)


def _still_dead(allocation: Allocation, state: State) -> Allocation:
    """One whose dead slice is being taken away looks like one whose slice is only out of sight."""
    was_dead = any(each.identity == allocation.identity and each.status == "dead" for each in state.known)
    return allocation._replace(status="dead") if was_dead and allocation.lacks_a_slice else allocation


def _decide(state: State) -> State:
    if state.is_ending:
        return cleanup.clean_up(state)
    if state.held:
        return monitoring.monitor(state)
    allocation = acquiring.usable(state)
    return monitoring.take(state, allocation) if allocation else acquiring.acquire(state)


def _after_failed_look(state: State, error: TpuctlError) -> State:
    """Nothing is concluded from it. Before any look has succeeded, the settings may be what is wrong."""
    if state.failure:
        return monitoring.after_failure(state, state.failure)
    if state.looked_at is None:
        may_pass = state.goal.waits and isinstance(error, (TransientApiError, GarbledReplyError, TimedOutError))
    else:
        may_pass = isinstance(error, ApiError)
    return wait(state, str(error), ApiError) if may_pass else give_up(state, error)


def _after_reply(state: State, reply: Reply) -> State:
    """For the ask or the delete that is the state's action."""
    action, now = state.action, state.now
    if isinstance(reply, Unconfirmed):
        # An ask that is still pending stays so when a delete joins it.
        state = state._replace(pending=PendingWrite(now + SECONDS_PENDING, state.unsettled_in, bool(state.expected_in)))
    if isinstance(action, Ask):
        assert state.request
        return state._replace(request=_request_after(state.request, reply, now))
    assert state.removal
    return state._replace(removal=_removal_after(state.removal, reply, now))


def _after_look(state: State, seen: Seen) -> State:
    request, removal, pending = state.request, state.removal, state.pending
    if request and request.operation and request.operation in seen.finished:
        refusal = seen.finished[request.operation]
        shows_by = None if refusal or request.shows_by is None else state.now + _SECONDS_TO_SHOW
        request = request._replace(
            operation=None, is_done=not refusal, shows_by=shows_by, refusal=request.refusal or refusal
        )
    earlier = {each.identity for each in request.ask.made} if request else set()
    new = (each for each in seen.allocations if request and each.token == request.ask.token)
    ours = {each.status for each in new if each.identity not in earlier}
    if request and ours and request.sends == 1 and request.repeat_at < math.inf:  # so that was the pending one
        pending = PendingWrite()
    if request and ours == {"partial"}:
        if not (request.operation or request.refusal):  # so the next write is due
            request = Request(request.ask, request.asked_at, sends=0, repeat_at=state.now)
    elif request and ours:
        request = request._replace(
            shows_by=None,
            repeat_at=math.inf,
            has_waited=request.has_waited or "waiting" in ours,
            unhealthy_since=min(request.unhealthy_since, state.now) if "degraded" in ours else math.inf,
        )
    if removal and removal.operation and removal.operation in seen.finished:
        refusal = seen.finished[removal.operation]
        removal = _removal_after(removal, Refused(refusal) if refusal else Accepted(), state.now)
    if removal and all(allocation.identity != removal.allocation.identity for allocation in state.known):
        state, removal = state.with_news(f"{removal.allocation} is deleted"), None
    return state._replace(request=request, removal=removal, pending=pending)


def _request_after(request: Request, reply: Reply, now: float) -> Request:
    if isinstance(reply, Accepted):
        return request._replace(
            operation=reply.operation, is_done=not reply.operation, shows_by=now + _SECONDS_TO_SHOW, repeat_at=math.inf
        )
    if isinstance(reply, Refused):
        return request._replace(refusal=reply.refusal, repeat_at=math.inf)
    if reply.is_conflict and request.sends >= _MAX_CONFLICTS:
        error = InputError(f"the name is taken, by something that cannot be seen: {reply.error}", "Use another name.")
        return request._replace(refusal=Refusal(str(error), error), repeat_at=math.inf)
    return request._replace(repeat_at=now + _pause(request.sends, reply), last_error=reply.error)


def _removal_after(removal: Removal, reply: Reply, now: float) -> Removal:
    removal = removal._replace(operation=None, repeat_at=now + _pause(removal.sends, reply), error=None)
    if isinstance(reply, Unconfirmed):
        return removal._replace(error=reply.error)
    if isinstance(reply, Accepted):
        return removal._replace(operation=reply.operation, answers=removal.answers + 1)
    # Only a lack of permission is final, or a hold that lasts. Anything else may be a state that has changed.
    refusal = reply.refusal
    error = refusal.error if isinstance(refusal.error, (AccessError, HeldError)) else NotReadyError(refusal.reason)
    return removal._replace(error=error, answers=removal.answers + 1)


def _pause(sends: int, reply: Reply) -> float:
    return max(_REPEATS.pause_after(sends), reply.retry_after if isinstance(reply, Unconfirmed) else 0)
