"""Calls to the Cloud TPU API. google-api-python-client builds a request, and the HTTP session sends it.

Importing that client takes longer than all else in a `resolve`. So the two reads that every command makes are written
out here, unless the caller has given an API definition or a client of their own.
"""

import json
import threading
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any
from urllib.parse import quote

from tpuctl.core.backends.cloud_tpu import NoSuchMethodError
from tpuctl.core.backends.cloud_tpu.resources import Page, joined, read_page
from tpuctl.core.backends.connection import Connection
from tpuctl.core.base.errors import ApiError, InputError, NotFoundError, quoted
from tpuctl.core.cluster.places import Place
from tpuctl.core.cluster.targets import Target
from tpuctl.core.gcp.faults import Api, read_reply
from tpuctl.core.gcp.operations import name_if_running, wait_for
from tpuctl.core.gcp.session import HttpSession
from tpuctl.core.gcp.transport import Request
from tpuctl.core.gcp.urls import checked_url
from tpuctl.core.inputs.fields import Field
from tpuctl.core.inputs.files import read_file

TPU_API = Api(
    service="tpu.googleapis.com",
    endpoint_parameter="api_endpoint",
    permission_pattern=r"Permission .?tpu\.|tpu\.(nodes|queuedResources)\.",
    permission_hint="Ask for tpu.nodes.get and tpu.nodes.list on the project; roles/tpu.viewer has both.",
)


class TpuClient:
    """Threads may share a client. `build_service` gives the API client's object, and is called once.

    `root` is the URL in front of a resource's name, where the definition is the one that comes with the API client.
    """

    def __init__(self, session: HttpSession, build_service: Callable[[], Any], root: str | None = None) -> None:
        self.session = session
        self._root = root
        self._build_service = build_service
        self._lock = threading.Lock()
        self._service: Any = None
        self._collections: dict[str, Any] = {}

    def get(self, target: Target) -> Field:
        request = self._written_out(target) or self._collection(target.queued).get(name=target.full_name)
        return read_reply(self.session.read(request, target.full_name), target.full_name)

    def find(self, target: Target) -> Field | None:
        """None only on the API's own word that there is none."""
        try:
            return self.get(target)
        except NotFoundError:
            return None

    def list_all(self, place: Place, *, queued: bool = False, seconds: float | None = None) -> Page:
        """Every page of a place's nodes, or of its queued resources, as one. With `seconds`, it is one brief try."""
        parent = f"projects/{place.project}/locations/{place.zone}"
        session = self.session if seconds is None else self.session.best_effort(seconds)

        def request_for(token: str | None) -> Any:
            return self._collection(queued).list(parent=parent, **({"pageToken": token} if token else {}))

        return joined(read_page(read_reply(page, parent)) for page in session.read_pages(request_for, parent))

    def zones(self, project: str) -> list[str]:
        parent = f"projects/{project}"
        return [each["locationId"].text() for each in self._listed("locations", parent, name=parent)]

    def types_in(self, place: Place) -> set[str]:
        parent = f"projects/{place.project}/locations/{place.zone}"
        return {each["type"].text().lower() for each in self._listed("acceleratorTypes", parent, parent=parent)}

    def _listed(self, collection: str, path: str, /, **where: str) -> list[Field]:
        def request_for(token: str | None) -> Any:
            return self._named_collection(collection).list(**where, **({"pageToken": token} if token else {}))

        pages = self.session.read_pages(request_for, path)
        return [each for page in pages for each in read_reply(page, path)[collection].items()]

    def guest_attributes(self, node: Target, seconds: float) -> Field:
        """Of all its workers, with the body that gcloud sends. It is a POST, but changes nothing."""
        method, body = "getGuestAttributes", {"workerIds": [""]}
        request = self._written_out(node, f":{method}", body) or self._method(method)(name=node.full_name, body=body)
        return read_reply(self.session.best_effort(seconds).read(request, node.full_name), node.full_name)

    def set_metadata(self, node: Target, metadata: Mapping[str, str]) -> None:
        """Replace all of it, and wait until that is done."""
        request = self._method("patch")(name=node.full_name, updateMask="metadata", body={"metadata": metadata})
        operation = read_reply(self.session.write(request, node.full_name), node.full_name)
        wait_for(operation, name_if_running, self.operation, self.session.deadline)

    def change(self, target: Target, query: Mapping[str, Any], body: Mapping[str, Any] | None) -> Field:
        """Make it, or with no `body` delete it. That is sent once: whether to send it again is decided after a look."""
        collection, name = self._collection(target.queued), target.full_name
        request = (
            collection.create(parent=target.parent, body=body, **query)
            if body
            else collection.delete(name=name, **query)
        )
        return read_reply(self.session.write(request, name), name)

    def operation(self, name: str) -> Field:
        return read_reply(self.session.read(self._named_collection("operations").get(name=name), name), name)

    def _written_out(self, target: Target, verb: str = "", body: Mapping[str, Any] | None = None) -> Request | None:
        if not self._root:
            return None
        uri, headers = (
            f"{self._root}{quote(target.full_name, safe='/:')}{verb}?alt=json",
            {"accept": "application/json"},
        )
        if body is None:
            return Request(uri, "GET", headers)
        return Request(uri, "POST", headers | {"content-type": "application/json"}, json.dumps(body))

    def _method(self, name: str) -> Any:
        if not hasattr(nodes := self._collection(queued=False), name):
            raise NoSuchMethodError(name)
        return getattr(nodes, name)

    def _collection(self, queued: bool) -> Any:
        return self._named_collection("queuedResources" if queued else "nodes")

    def _named_collection(self, name: str) -> Any:
        with self._lock:
            self._service = self._service or self._build_service()
            if name not in self._collections:
                try:
                    projects = self._service.projects()
                    self._collections[name] = getattr(projects if name == "locations" else projects.locations(), name)()
                except AttributeError:
                    raise NoSuchMethodError(name) from None
            return self._collections[name]


def open_client(connection: Connection, version: str) -> TpuClient:
    """A client with the query's endpoint and credentials."""
    if service := connection.query.service:
        return TpuClient(connection.callers_session(TPU_API), lambda: service)
    endpoint, anonymous = connection.tpu_endpoint, connection.anonymous_session(TPU_API)
    if location := connection.tpu_definition:
        location = location.replace("{api}", "tpu").replace("{apiVersion}", version)
        connection.settings.log(f"API definition: from {location}")
    build_service = partial(_build_service, version, endpoint, location, anonymous)
    is_usual = not location and version != "v1"  # which lacks some methods
    root = f"{endpoint or f'https://{TPU_API.service}/'}{version}/" if is_usual else None
    # The session is opened before the API client's slow import, so that missing credentials are reported at once.
    return TpuClient(connection.session(TPU_API, endpoint), build_service, root)


def _build_service(version: str, endpoint: str | None, location: str | None, session: HttpSession) -> Any:
    """From the definition at `location`, or else the one that comes with the API client."""
    import httplib2
    from googleapiclient import discovery, discovery_cache, errors

    definition = _read_definition(location, session) if location else discovery_cache.get_static_doc("tpu", version)
    options = {"api_endpoint": endpoint} if endpoint else None
    try:
        # The connection is never used. Without one, the API client would look for credentials itself.
        return discovery.build_from_document(definition, http=httplib2.Http(), client_options=options)
    except (errors.Error, LookupError, TypeError, ValueError, AttributeError, RecursionError):
        kind = ApiError if location and "://" in location else InputError
        raise kind(f"{quoted(location)} is not a discovery document", "Check `discovery_url`.") from None


def _read_definition(location: str, session: HttpSession) -> Any:
    if "://" not in location or location.startswith("file://"):
        return read_file(location.removeprefix("file://")).text()
    try:
        return session.read(Request(checked_url(location, "the discovery URL")), location)
    except NotFoundError:
        raise ApiError(f"there is no discovery document at {location}", "Check `discovery_url`.") from None
