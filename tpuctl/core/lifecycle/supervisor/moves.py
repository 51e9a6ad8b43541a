"""The moves that every part of the supervisor makes: looking, waiting, deleting and ending."""

from tpuctl.core.deadline import Backoff
from tpuctl.core.errors import AccessError, ApiError, NotReadyError, TpuctlError
from tpuctl.core.lifecycle.model import Holding
from tpuctl.core.lifecycle.supervisor.signals import Delete, Finish, Look
from tpuctl.core.lifecycle.supervisor.state import Removal, State

_POLLING = Backoff(first=0.25, growth=1.5, longest=10)


def look(state: State, after: float = 0) -> State:
    """With a TPU in hand its zone is enough. Before any ask, every zone is read."""
    watched = (state.held.zone,) if state.held else state.goal.zones
    zones = zones_to_clear(state) if state.is_ending else watched
    operations = tuple(each.operation for each in (state.request, state.removal) if each and each.operation)
    return state._replace(action=Look(zones, state.now + after, operations))


def wait(state: State, condition: str, kind: type[TpuctlError] = NotReadyError) -> State:
    """Look again after a pause, which grows while `condition` lasts. If the time is up, that is an error of `kind`."""
    if state.now >= state.ends_at:
        return give_up(state, kind(f"timed out: {condition}", "Try again, or raise `timeout`."))
    polls = state.polls + 1 if condition == state.waiting_for else 1
    latest = min(state.ends_at, state.death.by) if state.death else state.ends_at
    return look(
        state._replace(waiting_for=condition, polls=polls), min(_POLLING.pause_after(polls), latest - state.now)
    )


def remove(state: State, holding: Holding) -> State:
    """One step towards the 404 of a holding. The caller has decided that it may be deleted."""
    earlier = state.removal_of(holding)
    if holding.removal is None:
        cannot = holding.standing in ("new", "making")
        return wait(state, f"{holding.condition}{', and cannot be deleted until that is over' if cannot else ''}")
    if earlier and isinstance(earlier.error, AccessError):
        return give_up(state, earlier.error)
    if earlier and (earlier.operation or state.now < earlier.repeat_at or state.now >= state.ends_at):
        condition = f"{holding} is not deleted yet{f': {earlier.error}' if earlier.error else ''}"
        return wait(state, condition, ApiError if isinstance(earlier.error, ApiError) else NotReadyError)
    if earlier:
        removal = earlier._replace(sends=earlier.sends + 1)
    else:
        removal, state = Removal(holding), state.saying(f"deleting {holding}, which is {holding.state}")
    key = f"{state.goal.run_id} {holding.identity} {holding.removal} {removal.answers}"
    return state._replace(removal=removal, action=Delete(holding, key))


def end(state: State, reason: BaseException | None) -> State:
    """The one way out. Giving back has a timeout of its own, since running out of time is one reason to end."""
    state = state._replace(is_ending=True, reason=reason, death=None).with_fresh_time()
    return look(state) if state.goal.give_back and zones_to_clear(state) else state._replace(action=Finish())


def give_up(state: State, error: TpuctlError) -> State:
    """End with an error; or if this is the ending already, leave it unfinished."""
    return state._replace(unfinished=error, action=Finish()) if state.is_ending else end(state, error)


def zones_to_clear(state: State) -> tuple[str, ...]:
    zones = [*(holding.zone for holding in state.known if state.owns(holding)), state.expected_in]
    return tuple(dict.fromkeys(filter(None, zones)))
