"""From Compute Engine's errors to refusals."""

import re
from collections.abc import Iterable, Sequence

from tpuctl.core.backends.compute.client import status_of
from tpuctl.core.backends.compute.failures import NO_QUOTA, Failure, failures_in
from tpuctl.core.backends.compute.ownership import PART_NAMES
from tpuctl.core.backends.refusals import CHECK_THE_SPEC, LONGEST_MESSAGE, refusal_for, reply_after, words_of
from tpuctl.core.backends.secrets import without_metadata
from tpuctl.core.base.errors import AccessError, ApiError, InputError, NotFoundError, TpuctlError
from tpuctl.core.gcp.compute import COMPUTE_API
from tpuctl.core.inputs.fields import Field
from tpuctl.core.provision.provider import HeldError, Refusal, Refused, Reply, Unconfirmed

_PERMISSION_HINT = (
    "Making and deleting TPUs takes roles/compute.instanceAdmin.v1, and roles/iam.serviceAccountUser on their account."
)
# A group's errors have no HTTP status. These codes put the blame on the request, and any other may pass.
_DENIED = r"PERMISSION|ACCESS_DENIED|FORBIDDEN"
_REJECTED = r"INVALID|CONDITION_NOT_MET|NOT_FOUND|UNSUPPORTED|ALREADY_EXISTS"
_HELD = r"already being used|resourceInUse|protected against deletion"


def of_operation(operation: Field, metadata: Iterable[str]) -> Refusal | None:
    failures = failures_in(operation["error"])
    return of_failure(failures[0], metadata, status_of(operation)) if failures else None


def of_waiting_group(failures: Sequence[Failure], metadata: Iterable[str]) -> Refusal | None:
    """None while there is a point in waiting."""
    lasting = (each for each in failures if re.search(f"{NO_QUOTA}|{_DENIED}|{_REJECTED}", each.code))
    return next((of_failure(each, metadata) for each in lasting), None)


def of_failure(failure: Failure, metadata: Iterable[str], status: int = 0) -> Refusal:
    message = without_metadata(str(failure), metadata)[:LONGEST_MESSAGE]
    if failure.code == NO_QUOTA:
        return Refusal(message, is_regional=not re.search(r"\bzone\b", message))
    error: TpuctlError | None = None
    if status in (401, 403) or re.search(_DENIED, failure.code):
        error = AccessError(f"the API refused: {message}", _PERMISSION_HINT)
    elif status in (400, 404, 409, 412) or re.search(_REJECTED, failure.code):
        error = InputError(f"the API rejected the request: {message}", CHECK_THE_SPEC)
    is_short = "EXHAUSTED" in failure.code or "RATE" in failure.code
    return _refined(refusal_for(message, None if is_short else error, is_reserved=True))


def of_error(error: TpuctlError, metadata: Iterable[str], *, makes: bool) -> Reply:
    """For a write that raised."""
    error.args = (without_metadata(str(error), metadata),)
    if error.hint == COMPUTE_API.permission_hint:  # which is for reading
        error.hint = _PERMISSION_HINT
    said = words_of(error)
    if makes and "is not ready" in said:  # a part that was made a moment ago
        return Unconfirmed(ApiError(str(error), "Try again."))
    if makes and (isinstance(error, NotFoundError) or "constraints/" in said):  # the second is a 412, as a conflict is
        error = InputError(f"the API rejected the request: {said}")
    reply = reply_after(error, makes=makes, is_reserved=True)
    return Refused(_refined(reply.refusal)) if isinstance(reply, Refused) else reply


def _refined(refusal: Refusal) -> Refusal:
    if re.search(_HELD, refusal.reason):
        return Refusal(refusal.reason, HeldError(refusal.reason, "Free it with gcloud, and delete it again."))
    if refusal.error and re.search(f"{PART_NAMES}.{{0,3}}was not found", refusal.reason):
        return Refusal(refusal.reason, is_worth_repeating=True)  # somebody took it for a leftover
    if refusal.error and "vmExternalIpAccess" in refusal.reason:
        refusal.error.hint = "A policy forbids external addresses: add `internal_ips=True`."
        return Refusal(refusal.reason, refusal.error)
    return refusal
