"""The transitions that every part of the supervisor makes: looking, waiting, deleting and ending."""

from tpuctl.core.base.deadline import Backoff
from tpuctl.core.base.errors import AccessError, ApiError, InputError, NotReadyError, Table, TpuctlError
from tpuctl.core.provision.provider import Allocation, Delete, HeldError, Look, Refusal
from tpuctl.core.provision.supervisor.state import Finish, Removal, State

_POLLING = Backoff(first=0.25, growth=1.5, longest=10)
_TRIES_IF_HELD = 6  # what held it may have been deleted only just now
_LONGEST_REASON = 240


def look(state: State, after: float = 0) -> State:
    """While one zone is being dealt with, that is enough. Before a new choice is asked for, every zone is read."""
    request, removal = state.request, state.removal
    busy = state.held or (request.ask if request and not request.refusal else removal and removal.allocation)
    zones = zones_to_clear(state) if state.is_ending else (busy.zone,) if busy else state.goal.zones
    operations = tuple(each.operation for each in (request, removal) if each and each.operation)
    return state._replace(action=Look(state.goal.target, zones, state.now + after, operations, state.held))


def wait(state: State, condition: str, kind: type[TpuctlError] = NotReadyError) -> State:
    """Look again after a pause, which grows while `condition` lasts. If the time is up, that is an error of `kind`."""
    if state.now >= state.ends_at:
        error = kind(f"timed out: {condition}", "Try again, or raise `timeout`.")
        return give_up(state, error if state.is_ending else with_refusals(state, error))
    polls = state.polls + 1 if condition == state.waiting_for else 1
    pause = min(_POLLING.pause_after(polls), state.ends_at - state.now)
    return look(state._replace(waiting_for=condition, polls=polls), pause)


def with_refusals(state: State, error: TpuctlError) -> TpuctlError:
    """The error of a search, with what each choice has said so far."""
    request, said = state.request, dict(state.refusals)
    if request and request.refusal:
        said[request.ask.choice] = request.refusal
    elif request and state.held and said:
        said[request.ask.choice] = Refusal(state.held.state)
    rows = tuple(
        (choice.accelerator_type, choice.zone, " ".join(said[choice].reason.split()).rstrip(".")) for choice in said
    )
    if not rows:
        return error
    whole = type(error)("; ".join([str(error), *("{} in {}: {}".format(*row) for row in rows)]), error.hint)
    if len(rows) > 1:
        brief = tuple((*row[:2], _cut(row[2])) for row in rows)
        whole.table = Table(str(error), ("type", "zone", "answer"), brief)
    return whole


def _cut(reason: str) -> str:
    return reason if len(reason) <= _LONGEST_REASON else f"{reason[: _LONGEST_REASON - 3]}..."


def remove(state: State, allocation: Allocation) -> State:
    """One step towards the 404 of an allocation. The caller has decided that it may be deleted."""
    earlier = state.removal_of(allocation)
    if allocation.removal is None:
        cannot = allocation.status in ("new", "provisioning")
        return wait(state, f"{allocation.condition}{', and cannot be deleted until that is over' if cannot else ''}")
    if earlier and isinstance(earlier.error, AccessError):
        return give_up(state, earlier.error)
    if earlier and isinstance(earlier.error, HeldError) and earlier.answers >= _TRIES_IF_HELD:
        return give_up(state, InputError(f"{allocation} cannot be deleted: {earlier.error}", earlier.error.hint))
    if earlier and (earlier.operation or state.now < earlier.repeat_at or state.now >= state.ends_at):
        subject = f"a part of {state.goal.name}" if allocation.status == "partial" else allocation
        condition = f"{subject} is not deleted yet{f': {earlier.error}' if earlier.error else ''}"
        return wait(state, condition, ApiError if isinstance(earlier.error, ApiError) else NotReadyError)
    removal = earlier._replace(allocation=allocation, sends=earlier.sends + 1) if earlier else Removal(allocation)
    if not earlier and allocation.status != "partial":
        state = state.with_news(f"deleting {allocation}, which is {allocation.state}")
    key = f"{state.goal.run_id} {allocation.identity} {allocation.removal} {removal.answers}"
    return state._replace(removal=removal, action=Delete(allocation, key))


def end(state: State, reason: BaseException | None) -> State:
    """The one way out. Deleting has a timeout of its own, since running out of time is one reason to end."""
    state = state._replace(is_ending=True, reason=reason, failure=None, taken=None).with_fresh_time()
    return look(state) if zones_to_clear(state) else state._replace(action=Finish())


def give_up(state: State, error: TpuctlError) -> State:
    """End with an error; or if this is the cleanup already, leave it unfinished."""
    return state._replace(unfinished=error, action=Finish()) if state.is_ending else end(state, error)


def zones_to_clear(state: State) -> tuple[str, ...]:
    zones = [*(allocation.zone for allocation in state.known if state.clears(allocation)), state.awaited_in]
    return tuple(dict.fromkeys(filter(None, zones)))
