"""What a failed request to a Google API means, and what to do about it."""

import json
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from tpuctl.core.errors import AccessError, ApiError, InputError, NotFoundError, TpuctlError, TransientApiError

_LOG_IN = "Log in again with `gcloud auth application-default login`, or renew CLOUDSDK_AUTH_ACCESS_TOKEN."
_LONGEST_MESSAGE = 400


class Api(NamedTuple):
    """What the hints need to know of one API."""

    service: str  # as `gcloud services enable` takes it
    endpoint_parameter: str  # the parameter that gives it another address
    permission_pattern: str  # finds one of its permissions in a refusal
    permission_hint: str

    @property
    def check_endpoint(self) -> str:
        return f"Check `{self.endpoint_parameter}`, the network and any proxy."


class UnreachableError(TransientApiError):
    """No connection was made, which is more often a wrong address than a passing fault."""


class RejectedTokenError(AccessError):
    """The API did not accept a token. It may accept a fresh one."""


class UnconfirmedWriteError(ApiError):
    """A write failed in a way that leaves open whether it took effect. Read before writing again."""


def http_fault(api: Api, path: str, status: int, headers: Mapping[str, str], body: str) -> TpuctlError:
    """The error for a reply about the resource at `path`."""
    said = f"HTTP {status}{_message(body)}"
    if status in (408, 429) or status >= 500:
        retry_after = _seconds(headers.get("retry-after", ""))
        return TransientApiError(f"the API answered {said}", "Try again later, or raise `timeout`.", retry_after)
    if status == 401:
        return RejectedTokenError(f"the API did not accept the credentials: {said}", _LOG_IN)
    if status == 403:
        project = path.removeprefix("projects/").partition("/")[0]
        return AccessError(f"the API refused {path}: {said}", _refusal_hint(api, project, body))
    if status == 404:
        hint = f"Check the project, the zone and `{api.endpoint_parameter}`."
        return NotFoundError(f"the API has no {path}: {said}", hint)
    if status == 400:
        return InputError(f"the API rejected {path}: {said}", "Check the name, the project and the zone.")
    return ApiError(f"the API answered {said}", f"Check `{api.endpoint_parameter}`, and any proxy in between.")


def _refusal_hint(api: Api, project: str, body: str) -> str:
    """A 403 has many causes. The first pattern that is found in its body picks the hint."""
    hints = (
        (
            r"SERVICE_DISABLED|accessNotConfigured|has not been used in project",
            f"Turn the API on: `gcloud services enable {api.service} --project {project}`.",
        ),
        (
            r"SCOPE_INSUFFICIENT|insufficient.{0,20}scopes",
            "The token's scopes are too narrow: give the VM the cloud-platform scope, or log in as a user.",
        ),
        (
            r"USER_PROJECT_DENIED|quota project",
            "Set a quota project that you may use: `gcloud auth application-default set-quota-project`.",
        ),
        (api.permission_pattern, api.permission_hint),
        (
            r"CONSUMER_INVALID|on resource project|project.{0,80}(not found|deleted)",
            f"Check that {project} is the project's id and not its display name: see `gcloud projects list`.",
        ),
        (
            r"LOCATION_POLICY|(?<!/)\b(location|zone)s?\b",
            "The project may not use this zone: check `zone`, or search them all with `zone='-'`.",
        ),
    )
    return next((hint for pattern, hint in hints if re.search(pattern, body, re.IGNORECASE)), api.permission_hint)


def _message(body: str) -> str:
    try:
        return f", {json.loads(body)['error']['message'][:_LONGEST_MESSAGE]}"
    except (ValueError, LookupError, TypeError, RecursionError):
        return ""


def _seconds(retry_after: str) -> float:
    """The header is a number of seconds or a date. Anything else counts as 0."""
    if re.fullmatch(r"\s*[0-9]{1,12}(\.[0-9]+)?\s*", retry_after):
        return float(retry_after)
    try:
        return max(0.0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    except (ValueError, OverflowError):
        return 0.0
