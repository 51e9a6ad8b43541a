"""While a TPU is held: wait for it, run the job, and act when the job or the TPU fails."""

from tpuctl.core.base.errors import ApiError, GoneError, NotReadyError, TpuctlError, counted
from tpuctl.core.cluster.model import OVER, phase_of
from tpuctl.core.jobs.judge import JobFailure, judge
from tpuctl.core.jobs.model import outcome_of
from tpuctl.core.provision.provider import Allocation, Refusal
from tpuctl.core.provision.supervisor.state import Request, StartJob, State
from tpuctl.core.provision.supervisor.transitions import end, look, remove, wait

MAX_REPAIRS = 100
_SECONDS_PAST_EXPIRY = 10  # in which the API should fail a request by itself
_SECONDS_TO_FAIL = 20  # for which a caller who does not wait still watches a request, if there are other zones
_SECONDS_FOR_A_JOB_TO_END = 60  # that of a run which was killed is stopped by its workers


def take(state: State, allocation: Allocation) -> State:
    if not state.made(allocation):
        origin = "was left by an interrupted run of this command" if state.owns(allocation) else "exists already"
        state = state._replace(request=None).with_news(f"{allocation} {origin}")
    state = state._replace(held=allocation, was_ready=False)
    return monitor(state.with_fresh_time() if allocation.status == "ready" else state)


def monitor(state: State) -> State:
    assert state.held
    allocation = next((each for each in state.known if each.identity == state.held.identity), None)
    if allocation is None or allocation.status == "deleting" or allocation.ended_by == "person":
        return _after_deletion(state, state.held)
    if allocation.status == "ready" and state.held.status != "ready":
        state = state.with_fresh_time()  # for reaching it, however long its creation or repair took
    state = state._replace(held=allocation)
    if allocation.status in OVER:
        return _after_loss(state, allocation)
    if allocation.status == "stopped":
        return end(state, GoneError(f"{allocation.condition}: somebody stopped it", "Start it again, or delete it."))
    if state.failure:
        return after_failure(state, state.failure, allocation)
    return _use(state, allocation) if allocation.status == "ready" else _wait_for(state, allocation)


def after_job(state: State, error: TpuctlError | None) -> State:
    assert isinstance(state.action, StartJob)
    if error is None and state.action.only_checks:
        return look(state._replace(is_in_use=False).with_fresh_time())
    outcome = outcome_of(error)
    if error is None or outcome in ("cancelled", "not-started"):  # another try would be wrong, or useless
        return end(state, error)
    if outcome == "running":  # another run's job is
        ends_at = min(state.ends_at, state.now + _SECONDS_FOR_A_JOB_TO_END)
        return wait(state._replace(is_in_use=True, ends_at=ends_at), str(error))
    if outcome == "unreachable":
        is_over = state.now >= state.ends_at and isinstance(error, ApiError)
        return end(state, error) if is_over else wait(state, str(error))
    failure = JobFailure.of(error, state.now, is_supervised=True)
    state = state._replace(failure=failure, ends_at=failure.ask_until)
    if failure.ask_until > state.now:
        state = state.with_news(f"{error}; asking the API whether the TPU was taken")
    return look(state)


def after_failure(state: State, failure: JobFailure, allocation: Allocation | None) -> State:
    """For a look at a TPU that is not gone, or with no `allocation`, for one that failed."""
    blame = judge(failure, allocation and phase_of(allocation.status), state.now)
    if blame is None:
        return wait(state, "the API has reported no preemption so far")
    if allocation and blame == "tpu-not-ready":
        return _wait_for_repair(state, allocation, failure)
    if state.failures >= state.goal.retries:
        return end(state, failure.error)
    state = state._replace(failure=None, failures=state.failures + 1).with_fresh_time()
    return look(state.with_news(f"running the job again: retry {state.failures} of {state.goal.retries}"))


def _use(state: State, allocation: Allocation) -> State:
    if not state.was_ready:
        state = state._replace(was_ready=True, request=None).with_news(f"{allocation} is ready")
    if state.goal.until != "job-done":
        return end(state, None)
    # The same command may be running on another machine, and then the TPU was not left by it.
    is_unchecked = allocation.identity in state.adopted and state.is_in_use is not False
    return state._replace(action=StartJob(allocation, only_checks=is_unchecked), waiting_for="")


def _wait_for(state: State, allocation: Allocation) -> State:
    request = state.request
    if request and allocation.status == "waiting" and _is_overdue(state, request):
        # Without force, so that the API refuses if it has been granted since the look.
        refusal = Refusal(f"it was not granted within {request.ask.valid_for:.0f} s")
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


def _is_overdue(state: State, request: Request) -> bool:
    limit = request.ask.valid_for
    return limit is not None and state.now >= request.asked_at + limit + _SECONDS_PAST_EXPIRY


def _may_yet_fail(state: State, request: Request, allocation: Allocation) -> bool:
    if allocation.status == "new" and not request.is_done:
        return True
    watches = allocation.status in ("new", "waiting") and len(state.untried) > 1
    return watches and state.now < min(request.asked_at + _SECONDS_TO_FAIL, state.ends_at)


def _wait_for_repair(state: State, allocation: Allocation, failure: JobFailure) -> State:
    if state.repairs >= MAX_REPAIRS:
        cause = (
            f"{allocation.condition}, and the job has been started again after {MAX_REPAIRS} repairs: {failure.error}"
        )
        return end(state, NotReadyError(cause, "Delete it, and ask for a new one."))
    state = state._replace(failure=None, repairs=state.repairs + 1).with_fresh_time()
    return wait(state.with_news("the TPU was at fault, so the job will be started again"), allocation.condition)


def _after_deletion(state: State, held: Allocation) -> State:
    request = state.request
    if request and request.refusal:  # it went because it could not be made, or we took it back
        return look(state._replace(held=None))
    if request and request.operation:
        return wait(state, f"{held} has gone, and the API has not said why yet")
    cause = f"{held} was deleted, and not by this run, so it is not made again"
    return end(state, _gone(state, cause, "Run the command again if you want a new one."))


def _after_loss(state: State, allocation: Allocation) -> State:
    """Its clearing is left to `acquire`, which reads it once more."""
    goal, request, state = state.goal, state.request, state._replace(lost=allocation.identity)
    if not allocation.token:
        cause = f"{allocation.condition}, and is not tpuctl's to replace"
        return end(state, _gone(state, cause, f"Run {allocation.deleting_command}, and then this command again."))
    if goal.until != "job-done" or (allocation.failure and not state.was_ready):
        refusal = allocation.failure or Refusal(f"it was {allocation.state} before it was ready")
        return look(state._replace(held=None, request=request and request._replace(refusal=refusal)))
    if allocation.ended_by == "unknown":
        cause = f"{allocation.condition}, and nothing says that it was preempted, so it is not made again"
        return end(state, _gone(state, cause, f"Run {allocation.deleting_command}, and then this command again."))
    if goal.is_for_a_term and state.was_ready:
        return end(state, _gone(state, f"{allocation.condition}: its time is up", "Ask for a longer `flex_start`."))
    if state.preemptions >= goal.max_preemptions:
        cause = f"{allocation.condition}, after {counted(state.preemptions, 'earlier preemption')}"
        return end(state, _gone(state, cause, "Raise `max_preemptions`, or use capacity that is not spot."))
    # The zone that has just taken a TPU back is the least likely to have one, so it comes last.
    after = goal.zones.index(allocation.zone) + 1
    state = state._replace(
        held=None,
        request=None,
        failure=None,
        is_in_use=None,
        preemptions=state.preemptions + 1,
        untried=goal.zones[after:] + goal.zones[:after],
        refusals=(),
        goes_round_again=False,
    )
    news = f"preemption {state.preemptions} of at most {goal.max_preemptions}: {allocation.condition}"
    return look(state.with_fresh_time().with_news(news))


def _gone(state: State, cause: str, hint: str) -> TpuctlError:
    return GoneError(f"{cause}; {state.failure.error}" if state.failure else cause, hint)
