"""Credentials that google-auth knows: loading a file of them, and getting their token over our own transport.

google-auth's own `default()` is not used: it probes for up to 12 s off Google Cloud, and runs gcloud with no timeout.
"""

import json
import warnings
from collections.abc import Mapping
from typing import Any

import google.auth
from google.auth import exceptions
from google.auth.credentials import with_scopes_if_required

from tpuctl.core.base.deadline import Deadline
from tpuctl.core.base.errors import AccessError, GarbledReplyError, InputError, TransientApiError
from tpuctl.core.base.limits import MAX_CONFIG_BYTES
from tpuctl.core.gcp.faults import LOG_IN, UnreachableError, is_transient, json_object
from tpuctl.core.gcp.transport import Reply, Request, Transport
from tpuctl.core.gcp.urls import check_safe_for_tokens
from tpuctl.core.inputs.files import read_file

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_CHECK_NETWORK = "Check the network and any proxy."
_LONGEST_REASON = 200


def load_credentials(path: str, origin: str) -> Any:
    """Nothing is sent. The scopes come last: with them, loading an external account would ask for its project."""
    load: Any = google.auth.load_credentials_from_dict
    add_scopes: Any = with_scopes_if_required
    try:
        content = json.loads(read_file(path, MAX_CONFIG_BYTES).content)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about loading files from strangers; this one is the user's own
            return add_scopes(load(content)[0], _SCOPES)
    except InputError as error:
        raise AccessError(f"no credentials: {error}", f"Correct {origin}, or unset it.") from None
    except (ValueError, TypeError, AttributeError, LookupError, RecursionError, exceptions.GoogleAuthError):
        raise AccessError(f"{path} is not a credentials file that google-auth can use", LOG_IN) from None


def headers_of(credentials: Any, transport: Transport, deadline: Deadline, *, is_stale: bool) -> dict[str, str]:
    """The token and any quota project. Only the token server's own refusal is an AccessError."""
    server, headers = _TokenServer(transport, deadline), dict[str, str]()
    try:
        if is_stale or not credentials.valid:
            deadline.run(lambda: credentials.refresh(server), "getting a token for the credentials")
        credentials.apply(headers)
    except (exceptions.TransportError, OSError) as error:
        raise UnreachableError(f"the token server cannot be reached: {error}", _CHECK_NETWORK) from None
    except (exceptions.GoogleAuthError, LookupError, TypeError, ValueError) as error:
        if server.last_status == 200:
            raise GarbledReplyError("the token server's reply holds no token", _CHECK_NETWORK) from None
        if not isinstance(error, exceptions.GoogleAuthError):
            raise
        cause = f"the credentials gave no token: {(server.reason or str(error.args[0]))[:_LONGEST_REASON]}"
        raise (TransientApiError if error.retryable else AccessError)(cause, LOG_IN) from None
    return headers


class _TokenServer:
    """What google-auth calls a request: a function that sends one. It keeps how the last one for a token ended."""

    def __init__(self, transport: Transport, deadline: Deadline) -> None:
        self._transport = transport
        self._deadline = deadline
        self.last_status: int | None = None
        self.reason: str | None = None

    def __call__(
        self,
        url: str,
        method: str = "GET",
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        **options: Any,
    ) -> Reply:
        # Only a POST carries a secret and asks for a token. A GET may ask another cloud's metadata for a secret.
        is_for_token = method == "POST"
        if is_for_token:
            check_safe_for_tokens(url)
        request = Request(url, method, headers or {}, body)
        reply = self._transport.send(request, self._deadline, _CHECK_NETWORK, is_repeatable=True)
        if is_transient(reply.status):
            raise TransientApiError(f"the token server answered HTTP {reply.status}", "Try again later.")
        if is_for_token:
            document = json_object(reply.data)
            if document is None or (reply.status != 200 and "error" not in document):
                cause = f"the reply to a request for a token is HTTP {reply.status}, but not the token server's own"
                raise GarbledReplyError(cause, _CHECK_NETWORK)
            self.last_status, self.reason = reply.status, _reason(document)
        return reply


def _reason(document: Mapping[str, Any]) -> str:
    """OAuth has a word and a description. The API that impersonates has a message, as Google's others do."""
    error = document.get("error")
    parts = [error.get("message")] if isinstance(error, dict) else [error, document.get("error_description")]
    return ": ".join(str(part) for part in parts if part)
