"""Why the API would not make a TPU. It may say so in a reply, in an operation, or in a failed queued resource.

The codes and wordings are those of other projects' logs; docs/unverified.md lists them.
"""

import re
from collections.abc import Iterable

from tpuctl.core.cluster.sources.secrets import without_metadata
from tpuctl.core.cluster.sources.tpu_api.client import TPU_API
from tpuctl.core.errors import AccessError, ApiError, InputError, TpuctlError
from tpuctl.core.gcp.faults import NoQuotaError
from tpuctl.core.inputs.fields import Field
from tpuctl.core.lifecycle.model import Refusal

_PERMISSION_HINT = "Making and deleting TPUs takes roles/tpu.admin, and roles/iam.serviceAccountUser on their account."
_CHECK_THE_SPEC = "Check the type, the zone and the other settings."
_NO_CAPACITY = r"no more capacity|insufficient (reserved )?capacity|stockout|\bPREEMPTED\b"
_NO_QUOTA = r"quota.{0,120}exceeded|exceeded.{0,40}quota"
_EXPIRED = r"\bexpired\b|valid.?until"
# By gRPC's codes: invalid, not found, exists, failed precondition, out of range; denied and unauthenticated.
_BAD_REQUEST, _NOT_PERMITTED = (3, 5, 6, 9, 11), (7, 16)
_LONGEST_MESSAGE = 400


def of_status(status: Field, metadata: Iterable[str]) -> Refusal:
    """From the error of an operation or a queued resource. Another zone may do, unless the request is at fault."""
    code = status["code"].integer() if status["code"] else 0
    said = status["message"].optional_text() or "it failed, and no reason is given"
    message = without_metadata(said, metadata)[:_LONGEST_MESSAGE]
    if code in _NOT_PERMITTED:
        return Refusal(message, AccessError(f"the API refused: {message}", _PERMISSION_HINT))
    if code in _BAD_REQUEST and not re.search(f"{_NO_CAPACITY}|{_NO_QUOTA}|{_EXPIRED}", message, re.IGNORECASE):
        return Refusal(message, InputError(f"the API rejected the request: {message}", _CHECK_THE_SPEC))
    return _shortage(message)


def of_reply(error: TpuctlError) -> Refusal | None:
    """From the reply to a create. None if that leaves open whether the TPU is being made."""
    said = re.sub(r"^.*?HTTP \d+, ", "", str(error))
    # A rate limit is worded much like a quota, and the session has already told the two apart.
    signs = _NO_CAPACITY if isinstance(error, ApiError) else f"{_NO_CAPACITY}|{_NO_QUOTA}"
    if isinstance(error, NoQuotaError) or re.search(signs, said, re.IGNORECASE):
        return _shortage(said)
    if isinstance(error, ApiError):
        return None
    if isinstance(error, InputError):
        error.hint = _CHECK_THE_SPEC
    return Refusal(said, error)


def with_our_hint(error: TpuctlError) -> TpuctlError:
    """The session's advice on permissions is for reading."""
    if error.hint == TPU_API.permission_hint:
        error.hint = _PERMISSION_HINT
    return error


def _shortage(message: str) -> Refusal:
    is_regional = "in region" in message.lower() and "in zone" not in message.lower()
    return Refusal(message, is_regional=is_regional)
