"""The HTTP session: it sends requests to one Google API, with a token, within the deadline.

It knows nothing of TPUs or of what was asked. What it does know is when a request may be sent again. A read always may.
A write may only if it is idempotent, or if it never left; after any other passing failure the caller gets an
UnconfirmedWriteError, and has to look at what happened.

A `Retry-After` that would end past the timeout fails at once. A reply may take up to ten minutes within the timeout. A
dead connection looks the same as a slow server, so after 20 s of silence a read is also sent on a second connection,
and the first answer counts.
"""

import copy
import http.client
import json
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from tpuctl.core.base.deadline import Backoff, Deadline, TimedOutError
from tpuctl.core.base.errors import AccessError, ApiError, GarbledReplyError, TpuctlError, TransientApiError
from tpuctl.core.base.limits import MAX_LISTING_BYTES, MAX_PAGES
from tpuctl.core.gcp.credentials import Authorizer, Headers
from tpuctl.core.gcp.faults import (
    Api,
    ExhaustedError,
    NoQuotaError,
    UnconfirmedWriteError,
    UnreachableError,
    WrongServerError,
    http_fault,
    json_object,
    project_in,
)
from tpuctl.core.gcp.transport import LONGEST_REPLY_SECONDS, Reply, Request, Transport
from tpuctl.core.gcp.urls import check_safe_for_tokens
from tpuctl.core.settings import Settings

T = TypeVar("T")
Document = dict[str, Any]
_BACKOFF = Backoff(first=0.2, growth=2, longest=8, jitter=0.25)
_ATTEMPTS_UNREACHABLE = 3


class HttpSession:
    """Threads may share a session.

    With no `authorizer`, no token is sent. With no `max_attempts`, a request is tried until the deadline. With no
    `transport`, each request goes over the connection that it was built with, which is a caller's.
    """

    def __init__(
        self,
        api: Api,
        settings: Settings,
        deadline: Deadline,
        transport: Transport | None,
        authorizer: Authorizer | None = None,
        *,
        max_attempts: int | None = None,
    ) -> None:
        self.api = api
        self.settings = settings
        self.deadline = deadline
        self._transport = transport
        self._authorizer = authorizer
        self._max_attempts = max_attempts
        self._has_answered = False
        self._own_connection_lock = threading.Lock()

    def best_effort(self, seconds: float) -> "HttpSession":
        """This session for something that the caller can do without: one attempt at each request, and little time."""
        brief = copy.copy(self)
        brief.deadline, brief._max_attempts = self.deadline.within(seconds), 1
        return brief

    def for_api(self, api: Api) -> "HttpSession":
        """One for another API, with the same credentials and deadline."""
        other = copy.copy(self)
        other.api, other._has_answered = api, False
        return other

    def account(self) -> str | None:
        """The address of whoever the requests are made as, where that is known."""
        if self._authorizer:
            return self._authorizer.account()
        return self.settings.gcloud_property("core", "account")[0]

    def check_credentials(self) -> None:
        """Get a token now, and not at the first request."""
        if self._authorizer:
            self._retry(self._authorizer.headers)

    def read(self, request: Request, path: str) -> Document:
        """The parsed reply. `path` names the resource in messages."""
        return self._read(request, path)[0]

    def read_pages(self, request_for: Callable[[str | None], Request], path: str) -> Iterator[Document]:
        """Each page of a list. `request_for` takes a page's token, which is None for the first."""
        token, tokens_used, total_bytes = None, set(), 0
        for _ in range(MAX_PAGES):
            page, size = self._read(request_for(token), path)
            yield page
            token, total_bytes = str(page.get("nextPageToken") or ""), total_bytes + size
            if not token:
                return
            if token in tokens_used or total_bytes > MAX_LISTING_BYTES:
                break
            tokens_used.add(token)
        limits = f"{MAX_PAGES:,} pages and {MAX_LISTING_BYTES >> 20} MiB"
        raise ApiError(f"the pages of the API's list never end, or pass the limit of {limits}", self.api.check_endpoint)

    def write(self, request: Request, path: str, *, is_idempotent: bool = False) -> Document:
        """A write `is_idempotent` if the API will do it once however often it arrives, as with adding a key."""
        if is_idempotent:
            return self.read(request, path)
        return self._retry(lambda: self._write_once(request, path))

    def _read(self, request: Request, path: str) -> tuple[Document, int]:
        return self._retry(lambda: self._authorized(request, path, is_repeatable=True))

    def _write_once(self, request: Request, path: str) -> Document:
        self.check_credentials()
        try:
            return self._authorized(request, path, is_repeatable=False)[0]
        except UnreachableError:
            raise
        except ExhaustedError as error:
            raise NoQuotaError(str(error), "Delete something, or ask Google for more quota.") from None
        except (TransientApiError, TimedOutError, GarbledReplyError, WrongServerError) as error:
            cause = f"it is not known whether the change to {path} took effect: {error}"
            unconfirmed = UnconfirmedWriteError(cause, "Look at it before asking again.")
            unconfirmed.retry_after = error.retry_after if isinstance(error, TransientApiError) else 0
            raise unconfirmed from None

    def _retry(self, attempt: Callable[[], T]) -> T:
        try:
            return self.deadline.retry(attempt, _BACKOFF, self._goes_on)
        except WrongServerError as error:
            if self._has_answered:  # so the settings are right, and a captive portal or the like has come between
                raise GarbledReplyError(str(error), error.hint) from None
            raise

    def _goes_on(self, error: TpuctlError, failures: int) -> bool:
        if not isinstance(error, TransientApiError):
            return False
        if error.retry_after > self.deadline.remaining:
            cause = f"{error}; it asks for a pause of {error.retry_after:.0f} s, which is past the timeout"
            raise ApiError(cause, error.hint) from None
        if isinstance(error, UnreachableError) and failures >= _ATTEMPTS_UNREACHABLE:
            return False
        return self._max_attempts is None or failures < self._max_attempts

    def _authorized(self, request: Request, path: str, *, is_repeatable: bool) -> tuple[Document, int]:
        """Send with a token, and again if a refusal can be fixed: once for each kind. A refused write did nothing."""
        if not self._authorizer:
            return self._send(request, path, {}, is_repeatable)
        check_safe_for_tokens(request.uri)
        project, kinds_seen = project_in(path), set()
        while True:
            headers = self._authorizer.headers(project)
            try:
                return self._send(request, path, headers, is_repeatable)
            except AccessError as refusal:
                if type(refusal) in kinds_seen:
                    raise
                kinds_seen.add(type(refusal))
                self._authorizer.recover(refusal, headers)
                if self._authorizer.headers(project) == headers:
                    raise

    def _send(self, request: Request, path: str, headers: Headers, is_repeatable: bool) -> tuple[Document, int]:
        """One attempt: the document, and its size in bytes."""
        # A caller's own service may be a stand-in whose requests have only `execute`.
        method, url = getattr(request, "method", "GET"), getattr(request, "uri", path)
        outcome, hint = "no answer", self.api.check_endpoint
        try:
            if self._transport:
                complete = Request(url, method, {**request.headers, **headers}, request.body)
                reply = self._transport.send(complete, self.deadline, hint, is_repeatable=is_repeatable)
            else:
                reply = self._over_callers_connection(request, url)
            outcome = f"HTTP {reply.status}"
        finally:
            self.settings.log(f"{method} {url}: {outcome}")
        if reply.status >= 300:
            body = _without_token(reply.data.decode(errors="replace"), headers)
            raise http_fault(self.api, path, reply.status, reply.headers, body)
        document = json_object(reply.data)
        if document is None:
            problem = "not a JSON object" if reply.data else f"an empty {outcome}"
            raise GarbledReplyError(f"the reply for {path} is {problem}", hint)
        self._has_answered = True
        return document, len(reply.data)

    def _over_callers_connection(self, request: Any, url: str) -> Reply:
        import httplib2
        from googleapiclient.errors import HttpError

        def execute() -> Any:
            with self._own_connection_lock:  # they may all have the same one, and it is not thread-safe
                return request.execute()

        hint = self.api.check_endpoint
        try:
            document = self.deadline.run(execute, f"waiting for a reply from {url}", LONGEST_REPLY_SECONDS)
            return Reply(200, {}, json.dumps(document, default=str).encode())
        except HttpError as error:
            return Reply(error.resp.status, error.resp, error.content)
        except (ConnectionError, TimeoutError, http.client.HTTPException) as error:
            kind = UnreachableError if isinstance(error, ConnectionRefusedError) else TransientApiError
            raise kind(f"the connection to {url} failed: {type(error).__name__}", hint) from None
        except (OSError, httplib2.HttpLib2Error) as error:
            raise UnreachableError(f"{url} cannot be reached: {error}", hint) from None
        except (ValueError, RecursionError):
            raise GarbledReplyError(f"the reply from {url} is not JSON", hint) from None


def _without_token(body: str, headers: Headers) -> str:
    """An API may repeat a token in its error about it."""
    token = headers.get("authorization", "").removeprefix("Bearer ")
    return body.replace(token, "***") if token else body
