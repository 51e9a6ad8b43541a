"""Requests to the Cloud TPU API, with retries, within the deadline."""

import http.client
import random
import ssl
import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any

from tpuctl.core.cluster import API_VERSIONS
from tpuctl.core.cluster.lookup import Lookup
from tpuctl.core.cluster.sources.tpu_api.nodes import Page, read_page
from tpuctl.core.cluster.targets import Target
from tpuctl.core.deadline import TimedOutError
from tpuctl.core.errors import ApiError, InputError, NotFoundError, TpuctlError, quoted
from tpuctl.core.gcp.credentials import Authorizer, Headers
from tpuctl.core.gcp.faults import PassingApiError, RejectedTokenError, UnreachableError, http_fault
from tpuctl.core.gcp.transport import ATTEMPT_SECONDS, check_safe_for_tokens, checked_url, new_http
from tpuctl.core.inputs.fields import Field
from tpuctl.core.inputs.files import read_file

_FIRST_PAUSE = 0.2
_LONGEST_PAUSE = 8.0
_ATTEMPTS_UNREACHABLE = 3
_ATTEMPTS_WHILE_WAITING = 5  # then the next poll takes over, so that news of other slices is not held up
_MAX_PAGES = 10_000
_CHECK_ENDPOINT = "Check --api-endpoint, the network and any proxy."


class Reply(Field):
    """A document from the API: a value that makes no sense is the API's fault, not the user's."""

    __slots__ = ()

    def error(self, problem: str, hint: str = "") -> TpuctlError:
        return ApiError(str(super().error(problem)), "Try again; if it lasts, check --api-endpoint.")


class Client:
    def __init__(self, lookup: Lookup) -> None:
        self._lookup = lookup
        self._query = query = lookup.query
        self._authorizer = None if query.no_auth or query.service else Authorizer(lookup)
        self._lock = threading.RLock()
        self._collections: dict[bool, Any] = {}
        self._endpoint = lookup.settings.get("api_endpoint", query.api_endpoint)
        if self._endpoint:
            self._endpoint = checked_url(self._endpoint, "the API endpoint").rstrip("/") + "/"
        if self._authorizer:
            if self._endpoint:
                check_safe_for_tokens(self._endpoint)
            # Before the API client's slow import, so that missing credentials are reported at once.
            self._retrying(self._authorizer.headers)

    def get(self, target: Target) -> Field:
        return self._call(target.queued, "get", target.path, name=target.path)

    def list_all(self, place: Target) -> Page:
        """Every page of the nodes, or queued resources, beside `place`."""
        resources: list[Field] = []
        unreachable: list[str] = []
        tokens: list[str | None] = [None]
        while len(tokens) <= _MAX_PAGES:
            paging = {"pageToken": tokens[-1]} if tokens[-1] else {}
            page = read_page(self._call(place.queued, "list", place.parent, parent=place.parent, **paging))
            resources += page.resources
            unreachable += page.unreachable
            if not page.next_token:
                return Page(resources, sorted(set(unreachable)), None)
            if page.next_token in tokens:
                break
            tokens.append(page.next_token)
        raise ApiError("the pages of the API's list never end", _CHECK_ENDPOINT)

    def _call(self, queued: bool, method: str, path: str, **arguments: str) -> Field:
        collection = self._collection(queued)
        reply = self._retrying(lambda: self._authorized(getattr(collection, method)(**arguments), path))
        if not isinstance(reply, dict):
            raise ApiError(f"the reply for {path} is not a JSON object", _CHECK_ENDPOINT)
        return Reply(reply, f"the API's reply for {path}")

    def _collection(self, queued: bool) -> Any:
        with self._lock:
            if queued not in self._collections:
                name = "queuedResources" if queued else "nodes"
                service = self._service
                try:
                    self._collections[queued] = getattr(service.projects().locations(), name)()
                except AttributeError:
                    raise InputError(f"this version of the API has no {name}", "Use --api-version v2.") from None
            return self._collections[queued]

    @cached_property
    def _service(self) -> Any:
        if self._query.service:
            return self._query.service
        from googleapiclient import discovery, discovery_cache, errors

        version = self._query.api_version or API_VERSIONS[0]
        source = self._query.discovery_url or self._lookup.settings.variable("TPU_API_DISCOVERY_URL")
        if source:
            source = source.replace("{api}", "tpu").replace("{apiVersion}", version)
            self._lookup.settings.log(f"API definition: from {source}")
        document = self._definition(source) if source else discovery_cache.get_static_doc("tpu", version)
        options = {"api_endpoint": self._endpoint} if self._endpoint else None
        try:
            return discovery.build_from_document(document, http=new_http(""), client_options=options)
        except (errors.Error, LookupError, TypeError, ValueError, AttributeError, RecursionError):
            kind = ApiError if source and "://" in source else InputError
            raise kind(f"{quoted(source)} is not a discovery document", "Check --discovery-url.") from None

    def _definition(self, source: str) -> Any:
        if "://" not in source or source.startswith("file://"):
            return read_file(source.removeprefix("file://")).text()
        from googleapiclient.http import HttpRequest

        request = HttpRequest(None, lambda _, content: content.decode(), checked_url(source, "the discovery URL"))
        try:
            return self._retrying(lambda: self._send(request, source, {}))
        except NotFoundError:
            raise ApiError(f"there is no discovery document at {source}", "Check --discovery-url.") from None

    def _retrying(self, attempt: Callable[[], Any]) -> Any:
        deadline = self._lookup.deadline
        last, number = None, 0
        while True:
            number += 1
            try:
                return attempt()
            except TimedOutError as timed_out:
                raise last or timed_out from None
            except PassingApiError as error:
                last = error
            if last.retry_after > deadline.remaining:
                cause = f"{last}; it asks for a pause of {last.retry_after:.0f} s, which is past the timeout"
                raise ApiError(cause, last.hint)
            if isinstance(last, UnreachableError) and number >= _ATTEMPTS_UNREACHABLE:
                raise last
            if self._query.wait and number >= _ATTEMPTS_WHILE_WAITING:
                raise last
            pause = min(_FIRST_PAUSE * 2 ** min(number - 1, 10), _LONGEST_PAUSE) * random.uniform(0.75, 1)
            deadline.sleep(max(pause, last.retry_after))

    def _authorized(self, request: Any, path: str) -> Any:
        if not self._authorizer:
            return self._send(request, path, {})
        check_safe_for_tokens(request.uri)
        headers = self._authorizer.headers()
        try:
            return self._send(request, path, headers)
        except RejectedTokenError:
            renewed = self._authorizer.headers(rejected=headers)
            if renewed == headers:
                raise
            return self._send(request, path, renewed)

    def _send(self, request: Any, path: str, headers: Headers) -> Any:
        import httplib2
        from googleapiclient.errors import HttpError

        def execute() -> Any:
            if self._query.service:
                with self._lock:  # its one connection is not thread-safe
                    return request.execute()
            request.headers.update(headers)
            connection = new_http(request.uri)
            try:
                return request.execute(http=connection)
            finally:
                connection.close()

        url, outcome = getattr(request, "uri", path), "no answer"
        try:
            reply = self._lookup.deadline.run(execute, f"waiting for the API's reply for {path}", ATTEMPT_SECONDS)
            outcome = "HTTP 200"
            return reply
        except HttpError as error:
            outcome = f"HTTP {error.resp.status}"
            token = headers.get("authorization", "").removeprefix("Bearer ")
            body = error.content.decode(errors="replace")
            raise http_fault(
                error.resp.status, error.resp, body.replace(token, "***") if token else body, path
            ) from None
        except (ConnectionError, TimeoutError, ssl.SSLEOFError, http.client.HTTPException) as error:
            kind = UnreachableError if isinstance(error, ConnectionRefusedError) else PassingApiError
            what = error.strerror if isinstance(error, OSError) else None
            raise kind(f"the connection to {url} failed: {what or type(error).__name__}", _CHECK_ENDPOINT) from None
        except (OSError, httplib2.HttpLib2Error) as error:
            raise UnreachableError(f"the API cannot be reached at {url}: {error}", _CHECK_ENDPOINT) from None
        except (ValueError, RecursionError):
            raise ApiError(f"the reply for {path} is not JSON", _CHECK_ENDPOINT) from None
        finally:
            self._lookup.settings.log(f"GET {url}: {outcome}")
