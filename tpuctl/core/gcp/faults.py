"""What a failed request means, and what to do about it."""

import json
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

from tpuctl.core.errors import AccessError, ApiError, InputError, NotFoundError, TpuctlError

_LOG_IN = "Log in again with `gcloud auth application-default login`, or renew CLOUDSDK_AUTH_ACCESS_TOKEN."
_PERMISSION_HINT = "Ask for tpu.nodes.get and tpu.nodes.list on the project; roles/tpu.viewer has both."
# The first pattern found in the body of a 403 picks the hint.
_REFUSALS = (
    (
        r"SERVICE_DISABLED|accessNotConfigured|has not been used in project",
        "Turn the API on: `gcloud services enable tpu.googleapis.com --project {project}`.",
    ),
    (
        r"SCOPE_INSUFFICIENT|insufficient.{0,20}scopes",
        "The token's scopes are too narrow: give the VM the cloud-platform scope, or log in as a user.",
    ),
    (
        r"USER_PROJECT_DENIED|quota project",
        "Set a quota project that you may use: `gcloud auth application-default set-quota-project`.",
    ),
    (r"Permission .?tpu\.|tpu\.(nodes|queuedResources)\.", _PERMISSION_HINT),
    (
        r"CONSUMER_INVALID|on resource project|project.{0,80}(not found|deleted)",
        "Check that {project} is the project's id and not its display name: see `gcloud projects list`.",
    ),
    (
        r"LOCATION_POLICY|(?<!/)\b(location|zone)s?\b",
        "The project may not use this zone: check --zone, or search them all with --zone -.",
    ),
)


class PassingApiError(ApiError):
    """A failure that may be over after `retry_after` seconds, or after any pause if that is 0."""

    def __init__(self, cause: str, hint: str = "", retry_after: float = 0) -> None:
        super().__init__(cause, hint)
        self.retry_after = retry_after


class UnreachableError(PassingApiError):
    """No connection was made, which is more often a wrong address than a passing fault."""


class RejectedTokenError(AccessError):
    """A fresh token may be accepted."""


def http_fault(status: int, headers: Mapping[str, str], body: str, path: str) -> TpuctlError:
    said = f"HTTP {status}{_message(body)}"
    if status in (408, 429) or status >= 500:
        wait = _seconds(headers.get("retry-after", ""))
        return PassingApiError(f"the API answered {said}", "Try again later, or raise --timeout.", wait)
    if status == 401:
        return RejectedTokenError(f"the API did not accept the credentials: {said}", _LOG_IN)
    if status == 403:
        hint = next((hint for pattern, hint in _REFUSALS if re.search(pattern, body, re.IGNORECASE)), _PERMISSION_HINT)
        project = path.removeprefix("projects/").partition("/")[0]
        return AccessError(f"the API refused {path}: {said}", hint.format(project=project))
    if status == 404:
        return NotFoundError(f"the API has no {path}: {said}", "Check the project, the zone and --api-endpoint.")
    if status == 400:
        return InputError(f"the API rejected {path}: {said}", "Check the name, the project and the zone.")
    return ApiError(f"the API answered {said}", "Check --api-endpoint, and any proxy in between.")


def _message(body: str) -> str:
    try:
        return f", {json.loads(body)['error']['message'][:400]}"
    except (ValueError, LookupError, TypeError, RecursionError):
        return ""


def _seconds(retry_after: str) -> float:
    if re.fullmatch(r"\s*[0-9]{1,12}(\.[0-9]+)?\s*", retry_after):
        return float(retry_after)
    try:
        return max(0.0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    except (ValueError, OverflowError):
        return 0.0
