"""What a failed request to a Google API means, and what to do about it."""

import json
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from tpuctl.core.base.errors import (
    AccessError,
    ApiError,
    GarbledReplyError,
    InputError,
    NotFoundError,
    TpuctlError,
    TransientApiError,
    command,
)
from tpuctl.core.inputs.fields import Field

LOG_IN = "Run `gcloud auth application-default login` or `gcloud auth login`, or set CLOUDSDK_AUTH_ACCESS_TOKEN."
_LONGEST_MESSAGE = 400
_LONGEST_PROXY_PAUSE = 60.0  # seconds; a proxy's Retry-After is no reason to give up a wait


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
    """Nothing was sent to the API, which is more often a wrong address than a transient fault."""


class ExhaustedError(TransientApiError):
    """The API's own 429 for a quota that is used up, and not for too many requests."""


class WrongServerError(ApiError):
    """A bad certificate, or a reply without end. That is final, unless the right server has answered before."""


class BlockedError(AccessError, GarbledReplyError):
    """Something other than the API refused the request."""


class RejectedTokenError(AccessError):
    """The API did not accept a token. It may accept a fresh one."""


class NarrowScopesError(AccessError):
    """The token is not for this API. Another account's may be."""


class QuotaProjectError(AccessError):
    """The request may not be billed to its quota project. It may pass without one."""


class SwitchedOffError(AccessError):
    """The API has not been turned on for the project."""


class BadRequestError(InputError):
    """The API does not take a name, a project or a zone."""


class ConflictError(ApiError):
    """The resource exists already, or somebody else is changing it."""


class UnconfirmedWriteError(ApiError):
    """A write failed in a way that leaves open whether it took effect. Read before writing again."""

    retry_after: float = 0


class NoQuotaError(ApiError):
    """A write was refused for a quota that is used up, so it did nothing, and sending it again would not help."""


class _Reply(Field):
    """A document from the API: a value that makes no sense is the API's fault, not the user's."""

    __slots__ = ()

    def error(self, problem: str, hint: str = "") -> TpuctlError:
        return GarbledReplyError(str(super().error(problem)), "Try again; if it lasts, check the API's endpoint.")


def read_reply(document: dict[str, Any], path: str) -> Field:
    return _Reply(document, f"the API's reply for {path}")


def is_transient(status: int) -> bool:
    return status in (408, 429) or (status >= 500 and status not in (501, 505))


def http_fault(api: Api, path: str, status: int, headers: Mapping[str, str], body: str) -> TpuctlError:
    """The error for a reply about the resource at `path`. A status counts as the API's word only with its JSON."""
    message = _api_message(body)
    said = f"HTTP {status}, {message}" if message else f"HTTP {status}"
    # Compute Engine answers too many requests with a 403.
    if is_transient(status) or (status == 403 and re.search(r"rate_?limit_?exceeded", body, re.IGNORECASE)):
        pause = _seconds(headers.get("retry-after", ""))
        pause = min(pause, _LONGEST_PROXY_PAUSE) if message is None else pause
        is_exhausted = status == 429 and message is not None and _is_about_quota(body)
        kind_of_passing = ExhaustedError if is_exhausted else TransientApiError
        return kind_of_passing(f"the API answered {said}", "Try again later, or raise `timeout`.", pause)
    if message is None:
        kind = BlockedError if status in (401, 403) else GarbledReplyError
        return kind(f"the reply for {path} is {said}, but it is not the API's own", api.check_endpoint)
    if status == 401:
        return RejectedTokenError(f"the API did not accept the credentials: {said}", LOG_IN)
    if status == 403:
        return _refusal(api, path, said, body)
    if status == 404:
        hint = f"Check the project, the zone and `{api.endpoint_parameter}`."
        return NotFoundError(f"the API has no {path}: {said}", hint)
    if status == 400:
        return BadRequestError(f"the API rejected {path}: {said}", "Check the name, the project and the zone.")
    kind_of_rest = ConflictError if status in (409, 412) else ApiError
    return kind_of_rest(f"the API answered {said}", f"Check `{api.endpoint_parameter}`, and any proxy in between.")


def json_object(body: str | bytes) -> dict[str, Any] | None:
    """None if the body is anything else."""
    try:
        value = json.loads(body)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def project_in(path: str) -> str:
    return path.removeprefix("projects/").partition("/")[0]


def _refusal(api: Api, path: str, said: str, body: str) -> AccessError:
    """A 403 has many causes. The first pattern that is found in its body picks the hint."""
    project = project_in(path)
    # An API must be on in the project that pays for the request, which need not be the TPU's.
    payer = re.search(r"has not been used in project ([a-z0-9][a-z0-9.:-]{0,99}) ", body)
    link = command("gcloud", "billing", "projects", "link", project, "--billing-account", "ACCOUNT")
    set_quota = command("gcloud", "auth", "application-default", "set-quota-project", project)
    enable = command("gcloud", "services", "enable", api.service, "--project", payer[1] if payer else project)
    causes = (
        (
            r"SECURITY_POLICY_VIOLATED|vpcServiceControls|VPC.SERVICE.CONTROLS|prohibited by organization",
            AccessError,
            "VPC Service Controls refused it: call from inside the perimeter, or ask its owner for an ingress rule.",
        ),
        (
            r"BILLING_DISABLED|billing.{0,60}(enabled|disabled)|enable billing",
            AccessError,
            f"Billing is off: link an account with {link}.",
        ),
        (
            r"USER_PROJECT_DENIED|serviceusage\.services\.use|serviceUsageConsumer",
            QuotaProjectError,
            "You may not use the quota project: ask for roles/serviceusage.serviceUsageConsumer on it, "
            "or name another in GOOGLE_CLOUD_QUOTA_PROJECT.",
        ),
        (
            r"quota project",  # before the next, since Google gives the reason SERVICE_DISABLED for this too
            AccessError,
            f"These credentials need a quota project: {set_quota}.",
        ),
        (
            r"SERVICE_DISABLED|accessNotConfigured|has not been used in project",
            SwitchedOffError,
            f"Turn the API on: {enable}.",
        ),
        (
            r"SCOPE_INSUFFICIENT|insufficient.{0,20}scopes",
            NarrowScopesError,
            "The token's scopes are too narrow: give the VM the cloud-platform scope, or log in as a user.",
        ),
        (api.permission_pattern, AccessError, api.permission_hint),
        (
            r"CONSUMER_INVALID|on resource project|project.{0,80}(not found|deleted)",
            AccessError,
            f"Check that {project} is the project's id and not its display name: see `gcloud projects list`.",
        ),
        (
            r"LOCATION_POLICY|(?<!/)\b(location|zone)s?\b",
            AccessError,
            "The project may not use this zone: check `zone`, or search them all with `zone='any'`.",
        ),
    )
    found = ((kind, hint) for pattern, kind, hint in causes if re.search(pattern, body, re.IGNORECASE))
    kind, hint = next(found, (AccessError, api.permission_hint))
    return kind(f"the API refused {path}: {said}", hint)


def _is_about_quota(body: str) -> bool:
    """Google calls its limits on requests quotas too, but those are by the minute or the like."""
    is_rate = re.search(r"rate.?limit|per.?(second|minute|100.?seconds|hour|day)", body, re.IGNORECASE)
    return "quota" in body.lower() and not is_rate


def _api_message(body: str) -> str | None:
    """None unless the body has the form of a Google API's error. A proxy's page or its own JSON has not."""
    error = (json_object(body) or {}).get("error")
    return str(error.get("message", ""))[:_LONGEST_MESSAGE] if isinstance(error, dict) else None


def _seconds(retry_after: str) -> float:
    """The header is a number of seconds or a date. Anything else counts as 0."""
    if re.fullmatch(r"\s*[0-9]{1,12}(\.[0-9]+)?\s*", retry_after):
        return float(retry_after)
    try:
        return max(0.0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    except (ValueError, OverflowError):
        return 0.0
