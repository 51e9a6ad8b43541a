"""What a state means: usable, worth waiting for, or final."""

from collections.abc import Sequence
from dataclasses import replace

from tpuctl.core.cluster.model import Cluster, Tpu, cluster_of
from tpuctl.core.errors import ApiError, GoneError, NotFoundError, NotReadyError, TpuctlError

_FINAL_NODE_STATES = ("PREEMPTED", "TERMINATED", "DELETING")
_FINAL_QUEUE_STATES = ("FAILED", "SUSPENDING", "SUSPENDED", "DELETING")
_WAIT = "Try again later, or add --wait."
_RECREATE = "Waiting will not help: delete it and request a new one."


def check_queue_state(name: str, state: str, reason: str | None) -> None:
    cause = f"queued resource {name} is {state}" + (f": {reason}" if reason else "")
    if state in _FINAL_QUEUE_STATES:
        raise GoneError(cause, _RECREATE)
    if state != "ACTIVE":
        raise NotReadyError(cause, _WAIT)


def ready_cluster(found: Sequence[Tpu | TpuctlError], require_healthy: bool) -> Cluster:
    """All of the slices, or the error that says most about what to do next."""
    judged = [(_objection(each, require_healthy) or each) if isinstance(each, Tpu) else each for each in found]
    if errors := [each for each in judged if isinstance(each, TpuctlError)]:
        worst = min(errors, key=_urgency)
        alike = [str(error) for error in errors if type(error) is type(worst)]
        if isinstance(worst, (GoneError, NotReadyError)) and len(alike) > 1:
            more = f"; and {len(alike) - 3} more" if len(alike) > 3 else ""
            raise type(worst)("; ".join(alike[:3]) + more, worst.hint)
        raise worst
    tpus = [each for each in judged if isinstance(each, Tpu)]
    notes = [_condition(tpu) + "; --require-healthy refuses such a TPU" for tpu in tpus if _is_unhealthy(tpu)]
    return replace(cluster_of(tpus), notes=tuple(notes))


def _objection(tpu: Tpu, require_healthy: bool) -> TpuctlError | None:
    if tpu.state in _FINAL_NODE_STATES:
        return GoneError(_condition(tpu), _RECREATE)
    if tpu.state == "STOPPED":
        return NotReadyError(
            _condition(tpu), "It stays so until someone starts it: `gcloud compute tpus tpu-vm start`."
        )
    if tpu.state not in ("READY", None) or (require_healthy and _is_unhealthy(tpu)):
        return NotReadyError(_condition(tpu), _WAIT)
    return None


def _is_unhealthy(tpu: Tpu) -> bool:
    return tpu.health not in (None, "HEALTHY")


def _condition(tpu: Tpu) -> str:
    health = f", health {tpu.health}" if tpu.health else ""
    symptoms = f": {', '.join(tpu.symptoms[:5])}" if tpu.symptoms else ""
    maintenance = f" (maintenance: {tpu.maintenance})" if tpu.maintenance else ""
    return f"TPU {tpu.name} is {tpu.state}{health}{symptoms}{maintenance}"


def _urgency(error: TpuctlError) -> int:
    """What waiting cannot mend comes first."""
    order = ((GoneError, 0), (NotFoundError, 1), (ApiError, 3), (NotReadyError, 4))
    return next((rank for kind, rank in order if isinstance(error, kind)), 2)
