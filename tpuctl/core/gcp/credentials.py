"""Credentials: a token from a variable, application default credentials, this VM's service account, or gcloud.

google-auth's own `default()` is not used: it probes for up to 12 s off Google Cloud, and runs gcloud with no timeout.
"""

import json
import os
import re
import shutil
import subprocess
import threading
import warnings
from collections.abc import Callable
from typing import Any

from tpuctl.core.deadline import Deadline
from tpuctl.core.errors import AccessError, InputError
from tpuctl.core.gcp.faults import UnreachableError
from tpuctl.core.gcp.metadata import Metadata
from tpuctl.core.gcp.names import checked_project
from tpuctl.core.gcp.transport import check_safe_for_tokens, new_http
from tpuctl.core.inputs.files import read_file
from tpuctl.core.limits import MAX_CONFIG_BYTES
from tpuctl.core.settings import Settings

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_FIX = "Run `gcloud auth application-default login` or `gcloud auth login`, or set CLOUDSDK_AUTH_ACCESS_TOKEN."
_TOKEN_VARIABLE = "CLOUDSDK_AUTH_ACCESS_TOKEN"

Headers = dict[str, str]
Provider = Callable[[], Headers | None]  # None passes the turn to the next


class Authorizer:
    """The headers that authorize a request, shared among threads.

    `credentials` are a caller's own, from google-auth. With those, no others are looked for.
    """

    def __init__(self, settings: Settings, deadline: Deadline, metadata: Metadata, credentials: Any = None) -> None:
        self._settings = settings
        self._deadline = deadline
        self._metadata = metadata
        self._lock = threading.Lock()
        self._are_callers = credentials is not None
        self._credentials = credentials
        self._headers: Headers | None = None
        self._gcloud_said = "gcloud is not installed"

    def headers(self, rejected: Headers | None = None) -> Headers:
        """Headers that the API has `rejected` are renewed, and only once however many threads report them."""
        with self._lock:
            if self._headers is None or self._headers is rejected:
                self._headers = self._find()
            return self._headers

    def _find(self) -> Headers:
        providers: dict[str, Provider] = {
            _TOKEN_VARIABLE: self._from_variable,
            "application default credentials": self._from_google_auth,
            "this VM's service account": self._from_metadata,
            "gcloud": self._from_gcloud,
        }
        if self._are_callers:
            providers = {"the caller": self._from_google_auth}
        for origin, provider in providers.items():
            if (headers := provider()) is not None:
                # Checked here, because the HTTP library would quote a bad header in its error.
                if not all(re.fullmatch(r"(Bearer )?[!-~]+", value) for value in headers.values()):
                    raise AccessError(f"the token from {origin} has spaces or characters that no token has", _FIX)
                self._settings.log(f"credentials: from {origin}")
                return headers | _billed_to(self._quota_project())
        raise AccessError(f"no credentials: there are no application default ones, and {self._gcloud_said}", _FIX)

    def _quota_project(self) -> str | None:
        """The one in a variable, which outranks that of the credentials."""
        variable = self._settings.variable
        return variable("GOOGLE_CLOUD_QUOTA_PROJECT") or variable("CLOUDSDK_BILLING_QUOTA_PROJECT")

    def _gcloud_token(self, token: str) -> Headers:
        return _bearer(token) | _billed_to(self._settings.gcloud_property("billing", "quota_project")[0])

    def _from_variable(self) -> Headers | None:
        token = self._settings.variable(_TOKEN_VARIABLE)
        return self._gcloud_token(token) if token else None

    def _from_google_auth(self) -> Headers | None:
        named = self._settings.variable("GOOGLE_APPLICATION_CREDENTIALS")
        path = named or os.path.join(self._settings.gcloud_folder, "application_default_credentials.json")
        if not self._credentials and not named and not os.path.exists(path):
            return None
        return self._deadline.run(lambda: self._refreshed(path), "getting a token for the credentials")

    def _refreshed(self, path: str) -> Headers:
        from google.auth import exceptions

        headers: Headers = {}
        try:
            self._credentials = self._credentials or _load(path)
            was_rejected = self._headers is not None
            if was_rejected or not self._credentials.valid:
                self._credentials.refresh(_token_request)
            self._credentials.apply(headers)
        except (exceptions.TransportError, OSError) as error:
            raise UnreachableError(f"the token server cannot be reached: {error}", "Check the network.") from None
        except exceptions.GoogleAuthError as error:
            raise AccessError(f"the credentials gave no token: {str(error.args[0])[:200]}", _FIX) from None
        return headers

    def _from_metadata(self) -> Headers | None:
        reply = self._metadata.fetch("instance/service-accounts/default/token")
        try:
            token = json.loads(reply or "")["access_token"]
        except (ValueError, LookupError, TypeError, RecursionError):
            return None
        return _bearer(token) if token and isinstance(token, str) else None

    def _from_gcloud(self) -> Headers | None:
        gcloud = shutil.which("gcloud", path=self._settings.variable("PATH"))
        if not gcloud:
            return None
        environ = {name: value for name, value in self._settings.environ.items() if value is not None}
        # The metadata server has had its turn, and gcloud's own probe for it is slow.
        environ["CLOUDSDK_CORE_CHECK_GCE_METADATA"] = "false"
        try:
            done = subprocess.run(
                [gcloud, "auth", "print-access-token", "--quiet"],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env=environ,
                timeout=min(self._deadline.remaining, 3600),
            )
        except subprocess.TimeoutExpired:
            self._gcloud_said = "gcloud gave no token before the timeout"
        except OSError as error:
            self._gcloud_said = f"gcloud cannot be run ({error.strerror})"
        else:
            self._gcloud_said = "gcloud is not logged in"
            if done.returncode == 0 and (token := done.stdout.decode(errors="replace").strip()):
                return self._gcloud_token(token)
        return None


def _bearer(token: str) -> Headers:
    return {"authorization": f"Bearer {token}"}


def _billed_to(project: str | None) -> Headers:
    is_keyword = project in ("LEGACY", "CURRENT_PROJECT", "CURRENT_PROJECT_WITH_FALLBACK")  # gcloud's, not projects
    return {"x-goog-user-project": checked_project(project)} if project and not is_keyword else {}


def _token_request(url: str, *args: Any, **kwargs: Any) -> Any:
    """A transport for google-auth. Only a POST carries a secret; a GET may ask another cloud's metadata for one."""
    import google_auth_httplib2

    if kwargs.get("method") == "POST":
        check_safe_for_tokens(url)
    kwargs.pop("timeout", None)
    return google_auth_httplib2.Request(new_http(url))(url, *args, **kwargs)


def _load(path: str) -> Any:
    import google.auth

    try:
        file = read_file(path, MAX_CONFIG_BYTES)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about loading files from strangers; this one is the user's own
            load: Any = google.auth.load_credentials_from_dict
            return load(json.loads(file.content), default_scopes=_SCOPES, request=_token_request)[0]
    except InputError as error:
        raise AccessError(f"no credentials: {error}", "Correct GOOGLE_APPLICATION_CREDENTIALS, or unset it.") from None
    except (ValueError, TypeError, AttributeError, RecursionError, google.auth.exceptions.DefaultCredentialsError):
        raise AccessError(f"{path} is not a credentials file that google-auth can use", _FIX) from None
