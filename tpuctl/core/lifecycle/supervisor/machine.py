"""The supervisor's first state, and the step from each state to the next."""

from tpuctl.core.deadline import TimedOutError
from tpuctl.core.errors import ApiError, GarbledReplyError, TpuctlError, TransientApiError
from tpuctl.core.lifecycle.model import Holding
from tpuctl.core.lifecycle.supervisor import ending, keeping, seeking, writes
from tpuctl.core.lifecycle.supervisor.moves import give_up, look, wait
from tpuctl.core.lifecycle.supervisor.signals import (
    Ask,
    Delete,
    Event,
    Interrupted,
    Look,
    Seen,
    Unconfirmed,
    Unread,
    Worked,
)
from tpuctl.core.lifecycle.supervisor.state import Doubt, Goal, State


def start(goal: Goal, now: float, zone_in_doubt: str | None = None) -> State:
    """`zone_in_doubt` is that of an earlier run's write, if that run ended before it had the answer."""
    doubt = Doubt(now + writes.SECONDS_IN_DOUBT, zone_in_doubt, True) if zone_in_doubt in goal.zones else Doubt()
    return look(State(goal, now, now + goal.timeout, untried=goal.zones, doubt=doubt))


def start_deleting(goal: Goal, holding: Holding, now: float) -> State:
    """For this very one, and not for a later one of its name."""
    adopted = frozenset([holding.identity])
    return look(State(goal, now, now + goal.timeout, known=(holding,), adopted=adopted, is_ending=True))


def step(state: State, event: Event, now: float) -> State:
    """`event` answers the action of `state`."""
    state = state._replace(now=now, news=())
    if isinstance(event, Seen):
        return _decide(_noted(state, event))
    if isinstance(event, Unread):
        return _after_failed_look(state, event.error)
    if isinstance(event, Worked):
        return keeping.after_work(state, event)
    if not isinstance(event, Interrupted):
        return look(writes.after_reply(state, event))
    if isinstance(state.action, (Ask, Delete)):
        state = look(writes.after_reply(state, Unconfirmed(ApiError("the request was cut short"))))
    return ending.after_interrupt(state, event.reason)


def _noted(state: State, seen: Seen) -> State:
    assert isinstance(state.action, Look)
    zones, goal = state.action.zones, state.goal
    adopted = state.adopted
    # One that turns up once we have asked for our own, or while another process has the turn, is a live run's.
    if goal.give_back and seen.has_turn and not state.asks:
        left = (each for each in seen.holdings if each.give_back == goal.give_back and not each.differences)
        # Nor was one left by an earlier run if it has taken the place of the one in hand.
        adopted |= {each.identity for each in left if not state.held or each.identity == state.held.identity}
    tokens = {holding.token: holding.identity for holding in seen.holdings}
    # An ask that is in doubt may make a second one with its token.
    first_with = {**state.first_with, **tokens} if state.is_in_doubt else {**tokens, **state.first_with}
    known = (
        *(_still_dead(holding, state) for holding in seen.holdings),
        *(holding for holding in state.known if holding.zone not in zones),
    )
    state = state._replace(known=known, looked_at=state.action.at, has_turn=seen.has_turn, adopted=adopted)
    return writes.after_look(state._replace(zones_read=state.zones_read.union(zones), first_with=first_with), seen)


def _still_dead(holding: Holding, state: State) -> Holding:
    """A request whose dead slice is being taken away looks like one whose slice is only out of sight."""
    was_dead = any(each.identity == holding.identity and each.standing == "dead" for each in state.known)
    is_unclear = holding.target.queued and holding.standing == "unwell"
    return holding._replace(standing="dead") if was_dead and is_unclear else holding


def _decide(state: State) -> State:
    if state.is_ending:
        return ending.give_back(state)
    if state.held:
        return keeping.keep(state)
    holding = seeking.usable(state)
    return keeping.take(state, holding) if holding else seeking.seek(state)


def _after_failed_look(state: State, error: TpuctlError) -> State:
    """Nothing is concluded from it. Before any look has succeeded, the settings may be what is wrong."""
    if state.death:
        return keeping.judge(state, state.death)
    if state.looked_at is None:
        may_pass = state.goal.waits and isinstance(error, (TransientApiError, GarbledReplyError, TimedOutError))
    else:
        may_pass = isinstance(error, ApiError)
    return wait(state, str(error), ApiError) if may_pass else give_up(state, error)
