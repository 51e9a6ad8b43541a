"""Calls to the Cloud TPU API. google-api-python-client builds each request, and the HTTP session sends it."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from tpuctl.core.cluster import API_VERSIONS
from tpuctl.core.cluster.places import Place
from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.cluster.sources.tpu_api.resources import Page, read_page
from tpuctl.core.cluster.targets import Target
from tpuctl.core.deadline import Deadline
from tpuctl.core.errors import ApiError, InputError, NotFoundError, TpuctlError, blaming, quoted
from tpuctl.core.gcp.credentials import Authorizer
from tpuctl.core.gcp.faults import Api
from tpuctl.core.gcp.metadata import Metadata
from tpuctl.core.gcp.session import HttpSession
from tpuctl.core.gcp.transport import check_safe_for_tokens, checked_url, new_http
from tpuctl.core.inputs.fields import Field
from tpuctl.core.inputs.files import read_file
from tpuctl.core.settings import Settings

TPU_API = Api(
    service="tpu.googleapis.com",
    endpoint_parameter="api_endpoint",
    permission_pattern=r"Permission .?tpu\.|tpu\.(nodes|queuedResources)\.",
    permission_hint="Ask for tpu.nodes.get and tpu.nodes.list on the project; roles/tpu.viewer has both.",
)
_ATTEMPTS_WHILE_WAITING = 5  # then the next look takes over, so that news of other slices is not held up
_MAX_PAGES = 10_000


class Reply(Field):
    """A document from the API: a value that makes no sense is the API's fault, not the user's."""

    __slots__ = ()

    def error(self, problem: str, hint: str = "") -> TpuctlError:
        return ApiError(str(super().error(problem)), "Try again; if it lasts, check `api_endpoint`.")


class TpuClient:
    """Threads may share a client. `build_service` gives the API client's object, and is called once."""

    def __init__(self, session: HttpSession, build_service: Callable[[], Any]) -> None:
        self._session = session
        self._build_service = build_service
        self._lock = threading.Lock()
        self._service: Any = None
        self._collections: dict[str, Any] = {}

    def get(self, target: Target) -> Field:
        return self._read(self._collection(target.queued).get(name=target.full_name), target.full_name)

    def list_all(self, place: Place, *, queued: bool = False) -> Page:
        """Every page of a place's nodes, or of its queued resources, as one."""
        parent = f"projects/{place.project}/locations/{place.zone}"
        resources: list[Field] = []
        unreachable: set[str] = set()
        tokens_used: set[str] = set()
        paging: dict[str, str] = {}
        for _ in range(_MAX_PAGES):
            page = read_page(self._read(self._collection(queued).list(parent=parent, **paging), parent))
            resources += page.resources
            unreachable.update(page.unreachable)
            if not page.next_token:
                return Page(resources, sorted(unreachable), next_token=None)
            if page.next_token in tokens_used:
                break
            tokens_used.add(page.next_token)
            paging = {"pageToken": page.next_token}
        raise ApiError("the pages of the API's list never end", TPU_API.check_endpoint)

    def _read(self, request: Any, path: str) -> Field:
        reply = self._session.read(request, path)
        if not isinstance(reply, dict):
            raise ApiError(f"the reply for {path} is not a JSON object", TPU_API.check_endpoint)
        return Reply(reply, f"the API's reply for {path}")

    def _collection(self, queued: bool) -> Any:
        name = "queuedResources" if queued else "nodes"
        with self._lock:
            self._service = self._service or self._build_service()
            if name not in self._collections:
                try:
                    self._collections[name] = getattr(self._service.projects().locations(), name)()
                except AttributeError:
                    raise InputError(f"this version of the API has no {name}", "Use `api_version='v2'`.") from None
            return self._collections[name]


def open_client(query: TpuQuery, settings: Settings, deadline: Deadline, metadata: Metadata) -> TpuClient:
    """A client with the query's endpoint, version and credentials."""
    attempts = _ATTEMPTS_WHILE_WAITING if query.wait else None
    new_session = partial(HttpSession, TPU_API, settings, deadline, max_attempts=attempts)
    endpoint = settings.get("api_endpoint", query.api_endpoint)
    if endpoint:
        with blaming("api_endpoint"):
            endpoint = checked_url(endpoint, "the API endpoint").rstrip("/") + "/"
    if query.service:
        return TpuClient(new_session(use_own_connections=True), lambda: query.service)
    session = anonymous = new_session()
    if not query.no_auth:
        if endpoint:
            check_safe_for_tokens(endpoint)
        session = new_session(Authorizer(settings, deadline, metadata, query.credentials))
        session.check_credentials()  # before the API client's slow import, so that missing ones are reported at once
    version = query.api_version or API_VERSIONS[0]
    location = query.discovery_url or settings.variable("TPU_API_DISCOVERY_URL")
    if location:
        location = location.replace("{api}", "tpu").replace("{apiVersion}", version)
        settings.log(f"API definition: from {location}")
    return TpuClient(session, lambda: _build_service(version, endpoint, location, anonymous))


def _build_service(version: str, endpoint: str | None, location: str | None, session: HttpSession) -> Any:
    """From the definition at `location`, or else the one that comes with the API client."""
    from googleapiclient import discovery, discovery_cache, errors

    definition = _read_definition(location, session) if location else discovery_cache.get_static_doc("tpu", version)
    options = {"api_endpoint": endpoint} if endpoint else None
    try:
        return discovery.build_from_document(definition, http=new_http(""), client_options=options)
    except (errors.Error, LookupError, TypeError, ValueError, AttributeError, RecursionError):
        kind = ApiError if location and "://" in location else InputError
        raise kind(f"{quoted(location)} is not a discovery document", "Check `discovery_url`.") from None


def _read_definition(location: str, session: HttpSession) -> Any:
    if "://" not in location or location.startswith("file://"):
        return read_file(location.removeprefix("file://")).text()
    from googleapiclient.http import HttpRequest

    request = HttpRequest(None, lambda _, content: content.decode(), checked_url(location, "the discovery URL"))
    try:
        return session.read(request, location)
    except NotFoundError:
        raise ApiError(f"there is no discovery document at {location}", "Check `discovery_url`.") from None
