"""The HTTP session: it sends requests to one Google API, with a token, within the deadline.

It knows nothing of TPUs or of what was asked. What it does know is when a request may be sent again. A read always may.
A write may only if it is idempotent, or if no connection was made; after any other passing failure the caller gets an
UnconfirmedWriteError, and has to look at what happened.
"""

import http.client
import ssl
import threading
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from tpuctl.core.deadline import Backoff, Deadline, TimedOutError
from tpuctl.core.errors import ApiError, TpuctlError, TransientApiError
from tpuctl.core.gcp.credentials import Authorizer, Headers
from tpuctl.core.gcp.faults import Api, RejectedTokenError, UnconfirmedWriteError, UnreachableError, http_fault
from tpuctl.core.gcp.transport import ATTEMPT_SECONDS, SingleUseHttp, check_safe_for_tokens, new_http
from tpuctl.core.settings import Settings

T = TypeVar("T")
_BACKOFF = Backoff(first=0.2, growth=2, longest=8, jitter=0.25)
_ATTEMPTS_UNREACHABLE = 3


class Request(Protocol):
    """A request that is ready to send, as google-api-python-client builds them."""

    uri: str
    method: str
    headers: dict[str, str]

    def execute(self, http: Any = None) -> Any: ...


class HttpSession:
    """Threads may share a session.

    With no `authorizer`, no token is sent. With no `max_attempts`, a request is tried until the deadline. With
    `use_own_connections`, each request goes over the connection that it was built with, which is a caller's.
    """

    def __init__(
        self,
        api: Api,
        settings: Settings,
        deadline: Deadline,
        authorizer: Authorizer | None = None,
        *,
        max_attempts: int | None = None,
        use_own_connections: bool = False,
    ) -> None:
        self._api = api
        self._log = settings.log
        self._deadline = deadline
        self._authorizer = authorizer
        self._max_attempts = max_attempts
        self._use_own_connections = use_own_connections
        self._own_connection_lock = threading.Lock()

    def check_credentials(self) -> None:
        """Get a token now, and not at the first request."""
        if self._authorizer:
            self._retry(self._authorizer.headers)

    def read(self, request: Request, path: str) -> Any:
        """The parsed reply. `path` names the resource in messages."""
        return self._retry(lambda: self._authorized(request, path, new_http))

    def write(self, request: Request, path: str, *, is_idempotent: bool = False) -> Any:
        """A write `is_idempotent` if the API will do it once however often it arrives, as with a `requestId`."""
        if is_idempotent:
            return self.read(request, path)
        return self._retry(lambda: self._write_once(request, path))

    def _write_once(self, request: Request, path: str) -> Any:
        connections: list[SingleUseHttp] = []

        def connect(url: str) -> SingleUseHttp:
            connections.append(SingleUseHttp(url))
            return connections[-1]

        self.check_credentials()
        try:
            return self._authorized(request, path, connect)
        except (TransientApiError, TimedOutError) as error:
            never_left = isinstance(error, UnreachableError) and connections and not connections[-1].has_connected
            if never_left:
                raise
            cause = f"it is not known whether the change to {path} took effect: {error}"
            raise UnconfirmedWriteError(cause, "Look at it before asking again.") from None

    def _retry(self, attempt: Callable[[], T]) -> T:
        return self._deadline.retry(attempt, _BACKOFF, self._goes_on)

    def _goes_on(self, error: TpuctlError, failures: int) -> bool:
        if not isinstance(error, TransientApiError):
            return False
        if error.retry_after > self._deadline.remaining:
            cause = f"{error}; it asks for a pause of {error.retry_after:.0f} s, which is past the timeout"
            raise ApiError(cause, error.hint) from None
        if isinstance(error, UnreachableError) and failures >= _ATTEMPTS_UNREACHABLE:
            return False
        return self._max_attempts is None or failures < self._max_attempts

    def _authorized(self, request: Request, path: str, connect: Callable[[str], Any]) -> Any:
        """Send with a token, and once more with a fresh one if that is rejected. A rejected write did nothing."""
        if not self._authorizer:
            return self._send(request, path, {}, connect)
        check_safe_for_tokens(request.uri)
        headers = self._authorizer.headers()
        try:
            return self._send(request, path, headers, connect)
        except RejectedTokenError:
            renewed = self._authorizer.headers(rejected=headers)
            if renewed == headers:
                raise
            return self._send(request, path, renewed, connect)

    def _send(self, request: Request, path: str, headers: Headers, connect: Callable[[str], Any]) -> Any:
        """One attempt, with each of the libraries' failures turned into one of ours."""
        import httplib2
        from googleapiclient.errors import HttpError

        # A caller's own service may be a stand-in whose requests have only `execute`.
        method, url = getattr(request, "method", "GET"), getattr(request, "uri", path)
        outcome, hint = "no answer", self._api.check_endpoint
        try:
            activity = f"waiting for the API's reply for {path}"
            reply = self._deadline.run(lambda: self._execute(request, headers, connect), activity, ATTEMPT_SECONDS)
            outcome = "HTTP 200"
            return reply
        except HttpError as error:
            outcome = f"HTTP {error.resp.status}"
            body = _without_token(error.content.decode(errors="replace"), headers)
            raise http_fault(self._api, path, error.resp.status, error.resp, body) from None
        except (ConnectionError, TimeoutError, ssl.SSLEOFError, http.client.HTTPException) as error:
            kind = UnreachableError if isinstance(error, ConnectionRefusedError) else TransientApiError
            detail = getattr(error, "strerror", None) or type(error).__name__
            raise kind(f"the connection to {url} failed: {detail}", hint) from None
        except (OSError, httplib2.HttpLib2Error) as error:
            raise UnreachableError(f"the API cannot be reached at {url}: {error}", hint) from None
        except (ValueError, RecursionError):
            raise ApiError(f"the reply for {path} is not JSON", hint) from None
        finally:
            self._log(f"{method} {url}: {outcome}")

    def _execute(self, request: Request, headers: Headers, connect: Callable[[str], Any]) -> Any:
        if self._use_own_connections:
            with self._own_connection_lock:  # they may all have the same one, and it is not thread-safe
                return request.execute()
        request.headers.update(headers)
        connection = connect(request.uri)
        try:
            return request.execute(http=connection)
        finally:
            connection.close()


def _without_token(body: str, headers: Headers) -> str:
    """An API may repeat a token in its complaint about it."""
    token = headers.get("authorization", "").removeprefix("Bearer ")
    return body.replace(token, "***") if token else body
