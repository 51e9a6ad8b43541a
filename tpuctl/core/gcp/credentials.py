"""Credentials: where a token comes from, when it is renewed, and which project a request is billed to."""

import os
import re
import shutil
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tpuctl.core.base.deadline import Deadline
from tpuctl.core.base.errors import AccessError, InputError, coming_from
from tpuctl.core.base.limits import MAX_CONFIG_BYTES
from tpuctl.core.gcp.faults import LOG_IN, NarrowScopesError, QuotaProjectError, RejectedTokenError, UnreachableError
from tpuctl.core.gcp.metadata import Metadata
from tpuctl.core.gcp.names import checked_project
from tpuctl.core.gcp.transport import Transport
from tpuctl.core.inputs.files import read_file
from tpuctl.core.settings import Settings

_TOKEN_VARIABLE = "CLOUDSDK_AUTH_ACCESS_TOKEN"
_THIS_VM = "this VM's service account"
_BILLED_TO = "x-goog-user-project"
_CURRENT_PROJECT = ("CURRENT_PROJECT", "CURRENT_PROJECT_WITH_FALLBACK")  # gcloud's words for the project asked about
_GCLOUD_SECONDS = 120.0

Headers = dict[str, str]


class _NoTokenError(Exception):
    """A provider passes the turn to the next. Any text says why."""


class Authorizer:
    """The headers that authorize a request, shared among threads.

    `credentials` are a caller's own, from google-auth. With those, no others are looked for.
    """

    def __init__(
        self, settings: Settings, deadline: Deadline, metadata: Metadata, transport: Transport, credentials: Any = None
    ) -> None:
        self._settings = settings
        self._deadline = deadline
        self._metadata = metadata
        self._transport = transport
        self._lock = threading.Lock()
        self._credentials = credentials
        self._providers: dict[str, Callable[[], Headers]] = {
            _TOKEN_VARIABLE: self._from_variable,
            "application default credentials": self._from_default_file,
            _THIS_VM: self._from_metadata,
            "gcloud": self._from_gcloud,
        }
        if credentials is not None:
            self._providers = {"the caller": self._from_google_auth}
        self._origin: str | None = None  # the provider that gave the token
        self._token: Headers = {}
        self._may_bill_current_project = True

    def headers(self, project: str | None = None) -> Headers:
        """For a request about `project`."""
        with self._lock:
            if self._origin is None:
                self._find()
            return self._token | self._billing(project)

    def account(self) -> str | None:
        """A user's file seldom says whose it is, but the token server does. Else gcloud's is the best guess."""
        if self._origin == _THIS_VM:
            return self._metadata.get("instance/service-accounts/default/email")
        own = getattr(self._credentials, "service_account_email", None) or getattr(self._credentials, "account", None)
        return (
            own
            or _signed_in(getattr(self._credentials, "id_token", None))
            or self._settings.gcloud_property("auth", "impersonate_service_account")[0]
            or self._settings.gcloud_property("core", "account")[0]
        )

    def recover(self, refusal: AccessError, refused: Headers) -> None:
        """Change what can be changed after the API has refused some headers, once however many threads report them."""
        with self._lock:
            if isinstance(refusal, QuotaProjectError):
                self._may_bill_current_project = False
            elif refused.get("authorization") != self._token.get("authorization"):
                return
            elif isinstance(refusal, RejectedTokenError):
                self._renew()
            elif isinstance(refusal, NarrowScopesError) and self._origin == _THIS_VM:
                with suppress(_NoTokenError):  # a VM's default scopes are narrow, so people log in to gcloud on it
                    self._ask("gcloud")

    def _find(self) -> None:
        reasons = ["there are no application default ones"]
        for origin in self._providers:
            try:
                return self._ask(origin)
            except _NoTokenError as passed:
                reasons += passed.args
        raise AccessError(f"no credentials: {', '.join(reasons[:-1])}, and {reasons[-1]}", LOG_IN)

    def _renew(self) -> None:
        """From the same provider, so that a wait never goes on as somebody else. It worked before, so it may again."""
        assert self._origin
        try:
            self._ask(self._origin)
        except _NoTokenError as passed:
            raise UnreachableError(f"the token from {self._origin} was not renewed: {passed}", LOG_IN) from None

    def _ask(self, origin: str) -> None:
        token = self._providers[origin]()
        # Checked here, because the HTTP library would quote a bad header in its error.
        if not all(re.fullmatch(r"(Bearer )?[!-~]+", value) for value in token.values()):
            raise AccessError(f"the token from {origin} has spaces or characters that no token has", LOG_IN)
        self._settings.log(f"credentials: from {origin}")
        self._origin, self._token = origin, token

    def _billing(self, project: str | None) -> Headers:
        """A variable's quota project outranks that of the credentials, and gcloud's goes with gcloud's own tokens."""
        named, origin = self._settings.variable("GOOGLE_CLOUD_QUOTA_PROJECT"), "GOOGLE_CLOUD_QUOTA_PROJECT"
        is_gclouds_token = self._origin in (_TOKEN_VARIABLE, "gcloud")
        if not named and (is_gclouds_token or self._settings.variable("CLOUDSDK_BILLING_QUOTA_PROJECT")):
            named, origin = self._settings.gcloud_property("billing", "quota_project")
        if named in _CURRENT_PROJECT:
            is_wanted = self._may_bill_current_project and _BILLED_TO not in self._token
            named = project if is_wanted else None
        if not named or named == "LEGACY":
            return {}
        with coming_from(origin):
            return {_BILLED_TO: checked_project(named)}

    def _from_variable(self) -> Headers:
        if token := self._settings.variable(_TOKEN_VARIABLE):
            return _bearer(token)
        raise _NoTokenError

    def _from_default_file(self) -> Headers:
        named = self._settings.variable("GOOGLE_APPLICATION_CREDENTIALS")
        path = named or os.path.join(self._settings.gcloud_folder, "application_default_credentials.json")
        is_renewal = self._origin is not None
        if not (named or is_renewal or os.path.exists(path)):
            raise _NoTokenError
        return self._from_file(path, "GOOGLE_APPLICATION_CREDENTIALS")

    def _from_file(self, path: str, origin: str) -> Headers:
        from tpuctl.core.gcp.google_auth import load_credentials

        if self._credentials is None:
            self._credentials = self._deadline.run(lambda: load_credentials(path, origin), f"reading {path}")
        return self._from_google_auth()

    def _from_google_auth(self) -> Headers:
        from tpuctl.core.gcp.google_auth import headers_of

        return headers_of(self._credentials, self._transport, self._deadline, is_stale=self._origin is not None)

    def _from_metadata(self) -> Headers:
        token, refusal = self._metadata.token()
        if token:
            return _bearer(token)
        raise _NoTokenError(f"the metadata server refused a token ({refusal})") if refusal else _NoTokenError

    def _from_gcloud(self) -> Headers:
        """The two files that gcloud can be pointed at are read here, so that they serve where it is not installed."""
        if not self._settings.gcloud_property("auth", "impersonate_service_account")[0]:  # which only gcloud can do
            token_file, origin = self._settings.gcloud_property("auth", "access_token_file")
            if token_file:
                try:
                    return _bearer(read_file(token_file, MAX_CONFIG_BYTES).text().strip())
                except InputError as error:
                    raise _NoTokenError(f"{origin} names a token's file, but {error}") from None
            key_file, origin = self._settings.gcloud_property("auth", "credential_file_override")
            if key_file:
                return self._from_file(key_file, origin)
        if gcloud := shutil.which("gcloud", path=self._settings.variable("PATH")):
            return self._from_running(gcloud)
        raise _NoTokenError("gcloud is not installed")

    def _from_running(self, gcloud: str) -> Headers:
        environ = self._settings.child_environment()
        # The metadata server has had its turn, and gcloud's own probe for it is slow.
        environ["CLOUDSDK_CORE_CHECK_GCE_METADATA"] = "false"
        try:
            done = subprocess.run(
                [gcloud, "auth", "print-access-token", "--quiet"],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env=environ,
                timeout=min(self._deadline.remaining, _GCLOUD_SECONDS),
            )
        except subprocess.TimeoutExpired:
            if not self._deadline.has_passed:
                raise UnreachableError(f"gcloud gave no token in {_GCLOUD_SECONDS:g} s", "Check the network.") from None
            raise _NoTokenError("gcloud gave no token before the timeout") from None
        except OSError as error:
            raise _NoTokenError(f"gcloud cannot be run ({error.strerror})") from None
        if done.returncode == 0 and (token := done.stdout.decode(errors="replace").strip()):
            return _bearer(token)
        if re.search(rb"ConnectionError|Max retries exceeded|ProxyError|[Uu]navailable|timed out", done.stderr):
            raise UnreachableError("gcloud cannot reach the token server", "Check the network and any proxy.")
        raise _NoTokenError("gcloud is not logged in")


def _signed_in(id_token: str | None) -> str | None:
    """It came with the access token, and only names the account to ask about, so its signature is not checked."""
    if not id_token:
        return None
    from google.auth import jwt

    with suppress(ValueError, LookupError):
        return str(jwt.decode(id_token, verify=False)["email"])  # type: ignore[no-untyped-call]
    return None


def _bearer(token: str) -> Headers:
    return {"authorization": f"Bearer {token}"}
