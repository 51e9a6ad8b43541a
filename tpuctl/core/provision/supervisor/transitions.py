"""The transitions that every part of the supervisor makes: looking, waiting, deleting and ending."""

from tpuctl.core.base.deadline import Backoff
from tpuctl.core.base.errors import AccessError, ApiError, NotReadyError, TpuctlError
from tpuctl.core.provision.provider import Allocation, Delete, Look
from tpuctl.core.provision.supervisor.state import Finish, Removal, State

_POLLING = Backoff(first=0.25, growth=1.5, longest=10)


def look(state: State, after: float = 0) -> State:
    """While a TPU is held, its zone is enough. Before any ask, every zone is read."""
    watched = (state.held.zone,) if state.held else state.goal.zones
    zones = zones_to_clear(state) if state.is_ending else watched
    operations = tuple(each.operation for each in (state.request, state.removal) if each and each.operation)
    return state._replace(action=Look(state.goal.target, zones, state.now + after, operations))


def wait(state: State, condition: str, kind: type[TpuctlError] = NotReadyError) -> State:
    """Look again after a pause, which grows while `condition` lasts. If the time is up, that is an error of `kind`."""
    if state.now >= state.ends_at:
        return give_up(state, kind(f"timed out: {condition}", "Try again, or raise `timeout`."))
    polls = state.polls + 1 if condition == state.waiting_for else 1
    pause = min(_POLLING.pause_after(polls), state.ends_at - state.now)
    return look(state._replace(waiting_for=condition, polls=polls), pause)


def remove(state: State, allocation: Allocation) -> State:
    """One step towards the 404 of an allocation. The caller has decided that it may be deleted."""
    earlier = state.removal_of(allocation)
    if allocation.removal is None:
        cannot = allocation.status in ("new", "provisioning")
        return wait(state, f"{allocation.condition}{', and cannot be deleted until that is over' if cannot else ''}")
    if earlier and isinstance(earlier.error, AccessError):
        return give_up(state, earlier.error)
    if earlier and (earlier.operation or state.now < earlier.repeat_at or state.now >= state.ends_at):
        condition = f"{allocation} is not deleted yet{f': {earlier.error}' if earlier.error else ''}"
        return wait(state, condition, ApiError if isinstance(earlier.error, ApiError) else NotReadyError)
    if earlier:
        removal = earlier._replace(sends=earlier.sends + 1)
    else:
        removal, state = Removal(allocation), state.with_news(f"deleting {allocation}, which is {allocation.state}")
    key = f"{state.goal.run_id} {allocation.identity} {allocation.removal} {removal.answers}"
    return state._replace(removal=removal, action=Delete(allocation, key))


def end(state: State, reason: BaseException | None) -> State:
    """The one way out. Deleting has a timeout of its own, since running out of time is one reason to end."""
    state = state._replace(is_ending=True, reason=reason, failure=None, taken=None).with_fresh_time()
    return look(state) if state.goal.delete_after and zones_to_clear(state) else state._replace(action=Finish())


def give_up(state: State, error: TpuctlError) -> State:
    """End with an error; or if this is the cleanup already, leave it unfinished."""
    return state._replace(unfinished=error, action=Finish()) if state.is_ending else end(state, error)


def zones_to_clear(state: State) -> tuple[str, ...]:
    zones = [*(allocation.zone for allocation in state.known if state.owns(allocation)), state.expected_in]
    return tuple(dict.fromkeys(filter(None, zones)))
