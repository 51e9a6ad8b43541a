"""While a TPU is held: wait for it, run the job, and judge why a job or the TPU died."""

from tpuctl.core.errors import ApiError, GoneError, NotReadyError, TpuctlError, counted
from tpuctl.core.lifecycle.model import OVER, Holding, Refusal
from tpuctl.core.lifecycle.supervisor.moves import end, look, remove, wait
from tpuctl.core.lifecycle.supervisor.signals import Work, Worked
from tpuctl.core.lifecycle.supervisor.state import Death, Request, State

GRACE_SECONDS = 25  # to the last look after a job's death, which may itself take 5
MAX_REPAIRS = 100
_SECONDS_PAST_EXPIRY = 10  # in which the API should fail a request by itself
_SECONDS_TO_FAIL = 20  # for which a caller who does not wait still watches a request, if there are other zones
_SECONDS_FOR_A_JOB_TO_END = 60  # that of a run which was killed is stopped by its workers


def take(state: State, holding: Holding) -> State:
    if not state.made(holding):
        origin = "was left by an interrupted run of this command" if state.owns(holding) else "exists already"
        state = state._replace(request=None).saying(f"{holding} {origin}")
    state = state._replace(held=holding, was_ready=False)
    return keep(state.with_fresh_time() if holding.standing == "ready" else state)


def keep(state: State) -> State:
    assert state.held
    holding = next((each for each in state.known if each.identity == state.held.identity), None)
    if holding is None or holding.standing == "going" or holding.by_person:
        return _after_deletion(state, state.held)
    if holding.standing == "ready" and state.held.standing != "ready":
        state = state.with_fresh_time()  # for reaching it, however long its making or repair took
    state = state._replace(held=holding)
    if holding.standing in OVER:
        return _after_loss(state, holding)
    if holding.standing == "stopped":
        return end(state, GoneError(f"{holding.condition}: somebody stopped it", "Start it again, or delete it."))
    if holding.standing == "ready":
        return judge(state, state.death) if state.death else _use(state, holding)
    if state.death:
        return _wait_out(state, holding, state.death)
    return _wait_for(state, holding)


def after_work(state: State, worked: Worked) -> State:
    error = worked.error
    if worked.outcome == "idle":
        return look(state._replace(is_in_use=False).with_fresh_time())
    if error is None or worked.outcome == "hopeless":
        return end(state, error)
    if worked.outcome == "busy":
        ends_at = min(state.ends_at, state.now + _SECONDS_FOR_A_JOB_TO_END)
        return wait(state._replace(is_in_use=True, ends_at=ends_at), str(error))
    if worked.outcome == "unreached":
        if state.now >= state.ends_at and isinstance(error, ApiError):
            return end(state, error)
        return wait(state, str(error))
    grace = GRACE_SECONDS if worked.outcome == "died" else 0
    state = state._replace(death=Death(error, state.now + grace), ends_at=state.now + grace)
    return look(state.saying(f"{error}; asking the API whether the TPU was taken") if grace else state)


def judge(state: State, death: Death) -> State:
    """For a look that gave the TPU no blame: it was ready, or could not be read."""
    if state.now < death.by:
        return wait(state, "the API has reported no preemption so far")
    if state.failures >= state.goal.retries:
        return end(state, death.error)
    state = state._replace(death=None, failures=state.failures + 1).with_fresh_time()
    return look(state.saying(f"running the job again: retry {state.failures} of {state.goal.retries}"))


def _use(state: State, holding: Holding) -> State:
    if not state.was_ready:
        state = state._replace(was_ready=True, request=None).saying(f"{holding} is ready")
    if state.goal.until != "job-done":
        return end(state, None)
    # The same command may be running on another machine, and then the TPU was not left by it.
    is_unchecked = holding.identity in state.adopted and state.is_in_use is not False
    return state._replace(action=Work(holding, only_checks=is_unchecked), waiting_for="")


def _wait_for(state: State, holding: Holding) -> State:
    request = state.request
    if request and holding.standing == "waiting" and _is_overdue(state, request):
        # Without force, so that the API refuses if it has been granted since the look.
        refusal = Refusal(f"it was not granted within {request.ask.valid_for:.0f} s")
        return remove(state._replace(request=request._replace(refusal=refusal)), holding)
    if request and request.refusal and holding.standing in ("waiting", "making"):  # it has a life after all
        state = state._replace(request=request._replace(refusal=None))
    if not state.goal.waits and not (request and _may_yet_fail(state, request, holding)):
        if request and holding.standing == "waiting" and len(state.untried) > 1:
            state = state.saying(f"it stays in the queue of {holding.zone}; `wait=True` would move on to other zones")
        return end(state, None)
    return wait(state, holding.condition)


def _is_overdue(state: State, request: Request) -> bool:
    limit = request.ask.valid_for
    return limit is not None and state.now >= request.asked_at + limit + _SECONDS_PAST_EXPIRY


def _may_yet_fail(state: State, request: Request, holding: Holding) -> bool:
    if holding.standing == "new" and not request.is_done:
        return True
    watches = holding.standing in ("new", "waiting") and len(state.untried) > 1
    return watches and state.now < min(request.asked_at + _SECONDS_TO_FAIL, state.ends_at)


def _wait_out(state: State, holding: Holding, death: Death) -> State:
    if state.repairs >= MAX_REPAIRS:
        cause = f"{holding.condition}, and the job has been started again after {MAX_REPAIRS} repairs: {death.error}"
        return end(state, NotReadyError(cause, "Delete it, and ask for a new one."))
    state = state._replace(death=None, repairs=state.repairs + 1).with_fresh_time()
    return wait(state.saying("the TPU was at fault, so the job will be started again"), holding.condition)


def _after_deletion(state: State, held: Holding) -> State:
    request = state.request
    if request and request.refusal:  # it went because it could not be made, or we took it back
        return look(state._replace(held=None))
    if request and request.operation:
        return wait(state, f"{held} has gone, and the API has not said why yet")
    cause = f"{held} was deleted, and not by this run, so it is not made again"
    return end(state, _gone(state, cause, "Run the command again if you want a new one."))


def _after_loss(state: State, holding: Holding) -> State:
    """Its clearing is left to the seeking, which reads it once more."""
    goal, request, state = state.goal, state.request, state._replace(lost=holding.identity)
    if not holding.token:
        cause = f"{holding.condition}, and is not tpuctl's to replace"
        return end(state, _gone(state, cause, f"Run {holding.deleting_command}, and then this command again."))
    if goal.until != "job-done" or (holding.failure and not state.was_ready):
        refusal = holding.failure or Refusal(f"it was {holding.state} before it was ready")
        return look(state._replace(held=None, request=request and request._replace(refusal=refusal)))
    if goal.is_for_a_term and state.was_ready:
        return end(state, _gone(state, f"{holding.condition}: its time is up", "Ask for a longer `flex_start`."))
    if state.preemptions >= goal.max_preemptions:
        cause = f"{holding.condition}, after {counted(state.preemptions, 'earlier preemption')}"
        return end(state, _gone(state, cause, "Raise `max_preemptions`, or use capacity that is not spot."))
    # The zone that has just taken a TPU back is the least likely to have one, so it comes last.
    after = goal.zones.index(holding.zone) + 1
    state = state._replace(
        held=None,
        request=None,
        death=None,
        is_in_use=None,
        preemptions=state.preemptions + 1,
        untried=goal.zones[after:] + goal.zones[:after],
        refusals=(),
        goes_round_again=False,
    )
    news = f"preemption {state.preemptions} of at most {goal.max_preemptions}: {holding.condition}"
    return look(state.with_fresh_time().saying(news))


def _gone(state: State, cause: str, hint: str) -> TpuctlError:
    return GoneError(f"{cause}; {state.death.error}" if state.death else cause, hint)
