"""Keeping track of an ask or a delete, from its reply to the end of its operation."""

import math

from tpuctl.core.deadline import Backoff
from tpuctl.core.errors import AccessError, InputError, NotReadyError
from tpuctl.core.lifecycle.model import Refusal
from tpuctl.core.lifecycle.supervisor.signals import Accepted, Ask, Refused, Reply, Seen, Unconfirmed
from tpuctl.core.lifecycle.supervisor.state import Doubt, Removal, Request, State

SECONDS_IN_DOUBT = 10  # a write with no clear answer is taken to have its effect within these, or never
_SECONDS_TO_SHOW = 60  # for what the API has accepted
_REPEATS = Backoff(first=0.5, growth=2, longest=30)
_MAX_CONFLICTS = 5


def after_reply(state: State, reply: Reply) -> State:
    """For the ask or the delete that is the state's action."""
    action, now = state.action, state.now
    if isinstance(reply, Unconfirmed):
        # An ask that is still in doubt stays so when a delete joins it.
        state = state._replace(doubt=Doubt(now + SECONDS_IN_DOUBT, state.unsettled_in, bool(state.expected_in)))
    if isinstance(action, Ask):
        assert state.request
        return state._replace(request=_request_after(state.request, reply, now))
    assert state.removal
    return state._replace(removal=_removal_after(state.removal, reply, now))


def after_look(state: State, seen: Seen) -> State:
    request, removal, doubt = state.request, state.removal, state.doubt
    if request and request.operation and request.operation in seen.finished:
        refusal = seen.finished[request.operation]
        shows_by = None if refusal or request.shows_by is None else state.now + _SECONDS_TO_SHOW
        request = request._replace(
            operation=None, is_done=not refusal, shows_by=shows_by, refusal=refusal or request.refusal
        )
    if request and any(holding.token == request.ask.token for holding in seen.holdings):
        if request.sends == 1 and request.repeat_at < math.inf:  # so that was the one in doubt
            doubt = Doubt()
        request = request._replace(shows_by=None, repeat_at=math.inf)
    if removal and removal.operation and removal.operation in seen.finished:
        refusal = seen.finished[removal.operation]
        removal = _removal_after(removal, Refused(refusal) if refusal else Accepted(), state.now)
    if removal and all(holding.identity != removal.holding.identity for holding in state.known):
        state, removal = state.saying(f"{removal.holding} is deleted"), None
    return state._replace(request=request, removal=removal, doubt=doubt)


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
    # Only a lack of permission is final. Anything else may be the state, which has changed since the look.
    refusal = reply.refusal
    error = refusal.error if isinstance(refusal.error, AccessError) else NotReadyError(refusal.reason)
    return removal._replace(error=error, answers=removal.answers + 1)


def _pause(sends: int, reply: Reply) -> float:
    return max(_REPEATS.pause_after(sends), reply.retry_after if isinstance(reply, Unconfirmed) else 0)
