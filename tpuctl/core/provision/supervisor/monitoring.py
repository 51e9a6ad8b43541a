"""While a TPU is held: wait for it, run the job, and act when the job or the TPU fails."""

from tpuctl.core.base.arguments import duration_text
from tpuctl.core.base.errors import ApiError, GoneError, NotFoundError, NotReadyError, TpuctlError, WorkerError, counted
from tpuctl.core.cluster.model import OVER
from tpuctl.core.jobs.judge import SECONDS_FOR_THE_API
from tpuctl.core.jobs.model import CancelledError, InUseError, LostError, TakenError, UnfollowedError
from tpuctl.core.provision.provider import Allocation, Choice, Refusal
from tpuctl.core.provision.supervisor.acquiring import resumed
from tpuctl.core.provision.supervisor.state import Goal, Request, StartJob, State
from tpuctl.core.provision.supervisor.transitions import end, look, remove, wait

MAX_REPAIRS = 100
_SECONDS_PAST_EXPIRY = 10  # in which the API should fail a request by itself
_SECONDS_TO_FAIL = 20  # for which a caller who does not wait still watches a request, if there are other zones
_SECONDS_FOR_A_JOB_TO_END = 60  # that of a run which was killed is stopped by its workers
_SECONDS_TO_GET_WELL = 180  # for a new TPU that is not healthy; at most a third of the timeout
_SECONDS_FOR_A_RECORD = 60  # of who ended a TPU, from when its machines have stopped
_LEAST_EARLY, _MOST_EARLY = 60, 900  # seconds before the end of its term, for a TPU to have been taken early


def take(state: State, allocation: Allocation) -> State:
    if not state.made(allocation):
        origin = "was left by an interrupted run of this command" if state.owns(allocation) else "exists already"
        state = state._replace(request=None).with_news(f"{allocation} {origin}")
        if state.owns(allocation) and allocation.never_expires:
            state = resumed(state, allocation)
    if state.owns(allocation) and allocation.never_expires and state.goal.waits:
        state = state.with_news(f"{allocation} never expires: if tpuctl is killed, run {allocation.deleting_command}")
    state = state._replace(held=allocation, was_ready=False, was_preempted=False, term_ends=None)
    return monitor(_recovered(state) if allocation.status == "ready" else state)


def monitor(state: State) -> State:
    assert state.held
    request = state.request
    allocation = next((each for each in state.known if each.identity == state.held.identity), None)
    is_explained = allocation is None and request and (request.refusal or request.operation)
    allocation = allocation or (None if is_explained else state.vanished)
    if allocation is None or allocation.status == "deleting" or allocation.ended_by == "person":
        return _after_deletion(state, state.held, allocation)
    removal = state.removal_of(allocation)
    if request and request.refusal and removal and removal.allocation.removal == allocation.removal:
        return remove(state, allocation)  # the delete that was sent takes it in this state too
    if allocation.status == "ready" and state.held.status != "ready":
        state = _recovered(state)
    state = state._replace(held=allocation, term_ends=allocation.term_ends or state.term_ends)
    if allocation.status in OVER:
        return _after_loss(state, allocation)
    if allocation.status == "stopped" and request and (request.operation or request.refusal):  # as it fails to be made
        return wait(state, allocation.condition)
    if allocation.status == "stopped":
        return end(state, GoneError(f"{allocation.condition}: somebody stopped it", "Start it again, or delete it."))
    if state.failure and allocation.status == "ready":
        return after_failure(state, state.failure)
    if cause := state.failure or state.taken:
        return _after_interruption(state, allocation, cause)
    return _use(state, allocation) if allocation.status == "ready" else _wait_for(state, allocation)


def after_job(state: State, error: TpuctlError | None) -> State:
    """The judge has settled why a job ended. What is left is to see what has become of its TPU."""
    assert isinstance(state.action, StartJob)
    only_checked = state.action.purpose != "run"
    if error is None:
        return look(state._replace(is_in_use=False).with_fresh_time()) if only_checked else end(state, None)
    if isinstance(error, InUseError) and only_checked:
        ends_at = min(state.ends_at, state.now + _SECONDS_FOR_A_JOB_TO_END)
        return wait(state._replace(is_in_use=True, ends_at=ends_at), str(error))
    if isinstance(error, TakenError):
        state = state._replace(taken=error, taken_at=state.now, has_run=True, is_recovering=True)
        state = state._replace(was_preempted=error.sign == "preemption")
        return look(state.with_fresh_time().with_news(str(error)))
    if isinstance(error, UnfollowedError):  # the next attempt takes it up
        return look(state._replace(has_run=True).with_fresh_time().with_news(f"{error}. {error.hint}"))
    if isinstance(error, (WorkerError, LostError)):
        is_cancelled = isinstance(error, CancelledError)
        return end(state, error) if is_cancelled else look(state._replace(failure=error, has_run=True))
    if isinstance(error, InUseError) or not isinstance(error, (ApiError, GoneError, NotFoundError, NotReadyError)):
        return end(state, error)  # another try would be wrong, or useless
    if not isinstance(error, ApiError) and state.has_run and state.goal.recovers_without_end:
        state = state.with_fresh_time()  # a notice of maintenance may stand for an hour
    is_over = state.now >= state.ends_at and isinstance(error, ApiError)
    return end(state, error) if is_over else wait(state, str(error))


def after_failure(state: State, failure: TpuctlError) -> State:
    """For a look that has found the TPU ready, or has failed."""
    if state.failures >= state.goal.retries:
        return end(state, failure)
    state = state._replace(failure=None, failures=state.failures + 1).with_fresh_time()
    return look(state.with_news(f"{failure}; running it again: retry {state.failures} of {state.goal.retries}"))


def _recovered(state: State) -> State:
    """Reaching a TPU that is ready has the usual timeout, however long its creation or repair took."""
    return state._replace(is_recovering=False).with_fresh_time()


def _use(state: State, allocation: Allocation) -> State:
    if state.has_pending_write and allocation.token and not state.asks and allocation.zone == state.pending.zone:
        return wait(state, "an earlier run may have asked for it to be deleted", ApiError)
    if not state.was_ready:
        state = state._replace(was_ready=True, request=None, refusals={}).with_news(f"{allocation} is ready")
        if state.goal.term and state.made(allocation) and not state.term_ends:
            state = state._replace(term_ends=state.date + state.goal.term)
    if state.goal.until != "job-done":
        return end(state, None)
    # The same command may be running on another machine, and then the TPU was not left by it.
    is_unchecked = allocation.identity in state.adopted and state.is_in_use is not False
    return state._replace(action=StartJob(allocation, "check-free" if is_unchecked else "run"), waiting_for="")


def _wait_for(state: State, allocation: Allocation) -> State:
    request = state.request
    if request and (refusal := _reason_to_withdraw(state, request, allocation)):
        # A queued resource that waits goes without force, so the API refuses if it has been granted since the look.
        return remove(state._replace(request=request._replace(refusal=refusal)), allocation)
    if request and request.refusal and allocation.status in ("waiting", "provisioning"):  # it was granted after all
        state = state._replace(request=request._replace(refusal=None))
    if not state.goal.waits and not (request and _may_yet_fail(state, request, allocation)):
        if request and allocation.status == "waiting" and len(state.untried) > 1:
            state = state.with_news(
                f"it stays in the queue of {allocation.zone}; `wait=True` would move on to other zones"
            )
        return end(state, None)
    return wait(state, allocation.condition)


def _reason_to_withdraw(state: State, request: Request, allocation: Allocation) -> Refusal | None:
    limit, patience = request.ask.valid_for, min(_SECONDS_TO_GET_WELL, state.goal.timeout / 3)
    if state.now >= request.unhealthy_since + patience:
        reason = f"it was never healthy: after {duration_text(patience)} it is {allocation.state}"
        return Refusal(reason, is_worth_repeating=True)
    if allocation.status != "waiting":
        return None
    if allocation.never_expires and (failure := request.refusal or allocation.failure):
        return failure
    grace = 0 if allocation.never_expires else _SECONDS_PAST_EXPIRY
    if limit is None or state.now < request.asked_at + limit + grace:
        return None
    return Refusal(f"it was not granted within {limit:.0f} s, and is {allocation.state}")


def _may_yet_fail(state: State, request: Request, allocation: Allocation) -> bool:
    if (allocation.status == "new" and not request.is_done) or (allocation.never_expires and request.operation):
        return True
    watches = allocation.status in ("new", "waiting") and len(state.untried) > 1
    return watches and state.now < min(request.asked_at + _SECONDS_TO_FAIL, state.ends_at)


def _after_interruption(state: State, allocation: Allocation, cause: TpuctlError) -> State:
    """The job has ended through no fault of its own, and the API does not say that its TPU has gone."""
    is_expected_to_go = state.taken and state.was_preempted
    if is_expected_to_go and state.now < min(state.taken_at + SECONDS_FOR_THE_API, state.ends_at):
        return wait(state, "the API has not reported the preemption yet")
    if state.repairs >= MAX_REPAIRS:
        said = f"{allocation.condition}, and the job has been started again after {MAX_REPAIRS} repairs: {cause}"
        return end(state, NotReadyError(said, "Delete it, and ask for a new one."))
    is_recovering = allocation.status != "ready" or bool(is_expected_to_go)
    state = state._replace(failure=None, taken=None, repairs=state.repairs + 1, is_recovering=is_recovering)
    state = state.with_fresh_time().with_news("the TPU was at fault, so the job will be started again")
    return _use(state, allocation) if allocation.status == "ready" else wait(state, allocation.condition)


def _after_deletion(state: State, held: Allocation, seen: Allocation | None) -> State:
    """A node of the Cloud TPU API that has no queued resource just goes, so there a worker's word decides."""
    request = state.request
    if request and request.refusal:  # it went because it could not be made, or we took it back
        return look(state._replace(held=None))
    if request and request.operation:
        return wait(state, f"{held} has gone, and the API has not said why yet")
    if not (state.was_ready or state.asks) and held.zone == state.pending.zone:  # by an earlier run, as it was killed
        return look(state._replace(held=None, request=None))
    if held.target.queued or (seen and seen.ended_by == "person"):
        cause = f"{held} was deleted, and not by this run, so it is not made again"
    elif state.was_preempted and not any(each is not seen for each in state.known if each.zone == held.zone):
        return _after_loss(state, held._replace(state="gone, after a worker's preemption notice"))
    else:
        who = "somebody may have deleted it, or Google may have taken it back"
        cause = f"{held} was deleted, and not by this run: {who}. No worker told of a notice, so it is not made again"
    return end(state, _gone(state, cause, "Run the command again if you want a new one."))


def _after_loss(state: State, allocation: Allocation) -> State:
    """Its clearing is left to `acquire`, which reads it once more."""
    goal, request, is_stopping = state.goal, state.request, allocation.status == "terminating"
    if state.lost != allocation.identity and state.was_ready:
        state = state.with_fresh_time()
    if state.lost != allocation.identity or is_stopping:
        state = state._replace(lost=allocation.identity, lost_at=state.now)
    again = f"Run {allocation.deleting_command}, and then this command again."
    if not allocation.token:
        return end(state, _gone(state, f"{allocation.condition}, and is not tpuctl's to replace", again))
    if not state.was_ready and (request or allocation.ended_by == "service"):  # so it is no preemption, but a refusal
        if is_stopping or (request and request.operation and allocation.ended_by == "unknown"):  # the reason comes last
            return wait(state, allocation.condition)
        said = Refusal(f"it was {allocation.state} before it was ready")
        refusal = allocation.failure or (request and request.refusal) or said
        return look(state._replace(held=None, request=request and request._replace(refusal=refusal)))
    if goal.term and state.was_ready and not _is_early(state, goal.term):
        return end(state, _gone(state, f"{allocation.condition}: its time is up", "Ask for a longer `flex_start`."))
    if allocation.ended_by == "unknown" and not state.was_preempted:
        if state.now < min(state.lost_at + _SECONDS_FOR_A_RECORD, state.ends_at):
            return wait(state, f"{allocation.condition}, and the API has not said why yet")
        cause = f"{allocation.condition}, and nothing says that it was preempted, so it is not made again"
        return end(state, _gone(state, cause, again))
    if state.preemptions >= goal.max_preemptions:
        cause = f"{allocation.condition}, after {counted(state.preemptions, 'earlier preemption')}"
        return end(state, _gone(state, cause, "Raise `max_preemptions`, or use capacity that is not spot."))
    state = state._replace(
        held=None,
        request=None,
        failure=None,
        taken=None,
        is_recovering=state.has_run or state.was_ready,
        is_in_use=None,
        preemptions=state.preemptions + 1,
        untried=_starting_after(goal, allocation.zone),
        goes_round_again=False,
        rounds=0,
    )
    news = f"preemption {state.preemptions} of at most {goal.max_preemptions}: {allocation.condition}"
    state = state.with_fresh_time().with_news(news)
    if state.is_recovering:
        limit = "for as long as it takes" if goal.recovers_without_end else f"for up to {goal.timeout:g} s"
        state = state.with_news(f"waiting for a new TPU {limit}")
    return look(state)


def _starting_after(goal: Goal, zone: str) -> tuple[Choice, ...]:
    """The types keep their order. For each, the zone that has just taken a TPU back is the least likely to have one."""
    types = list(dict.fromkeys(choice.accelerator_type for choice in goal.choices))
    lost = {each.accelerator_type: at for at, each in enumerate(goal.choices) if each.zone == zone}

    def turn(choice: Choice) -> tuple[int, bool]:
        kind = choice.accelerator_type
        return types.index(kind), goal.choices.index(choice) <= lost.get(kind, -1)

    return tuple(sorted(goal.choices, key=turn))


def _is_early(state: State, term: float) -> bool:
    margin = min(max(term / 10, _LEAST_EARLY), _MOST_EARLY)
    return state.term_ends is not None and state.date < state.term_ends - margin


def _gone(state: State, cause: str, hint: str) -> TpuctlError:
    return GoneError(f"{cause}; {state.failure}" if state.failure else cause, hint)
