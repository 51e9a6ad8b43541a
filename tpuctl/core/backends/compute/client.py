"""Calls to Compute Engine, as plain REST: its definition would take a quarter of a second to load."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlencode

from tpuctl.core.backends.compute import resources
from tpuctl.core.backends.compute.failures import failures_in
from tpuctl.core.backends.compute.names import VMS, Resource
from tpuctl.core.base.errors import AccessError, ApiError, NotFoundError, TpuctlError
from tpuctl.core.gcp.faults import ConflictError, read_reply
from tpuctl.core.gcp.operations import wait_for
from tpuctl.core.gcp.session import HttpSession
from tpuctl.core.gcp.transport import Request
from tpuctl.core.inputs.fields import Field

EVERYWHERE = "aggregated"  # in the place of a scope
_FAILED_OPERATIONS: dict[int, type[TpuctlError]] = {403: AccessError, 409: ConflictError, 412: ConflictError}


class ComputeClient:
    """Threads may share a client. Only the paths of links are used, so no reply can send a token elsewhere."""

    def __init__(self, session: HttpSession, endpoint: str) -> None:
        self.session = session
        self._endpoint = endpoint

    def best_effort(self, seconds: float) -> "ComputeClient":
        return ComputeClient(self.session.best_effort(seconds), self._endpoint)

    def get(self, path: str, **parameters: str) -> Field:
        return read_reply(self.session.read(Request(self._url(path, parameters)), path), path)

    def find(self, resource: Resource) -> Field | None:
        """None only on the API's own word that there is none."""
        try:
            return self.get(resource.path)
        except NotFoundError:
            return None

    def list_all(self, project: str | None, scope: str, collection: str, matching: str | None = None) -> resources.Page:
        """`matching` is a filter for the server. It only makes the reply smaller, and callers check each record."""
        parameters = {"filter": matching} if matching else {}
        items = f"items({resources.VM_FIELDS})"
        if scope == EVERYWHERE:
            parameters["returnPartialSuccess"] = "true"
            items = f"items/*/{VMS}({resources.VM_FIELDS}),items/*/warning/code,unreachables"
        if collection == VMS:
            parameters["fields"] = f"{items},nextPageToken"
        pages = self._pages("GET", f"projects/{project}/{scope}/{collection}", parameters)
        return resources.joined(resources.read_page(page, collection) for page in pages)

    def members(self, group: Resource) -> list[Field]:
        """It is a POST, but changes nothing."""
        pages = self._pages("POST", f"{group.path}/listManagedInstances", {})
        return [member for page in pages for member in page["managedInstances"].items()]

    def set_metadata(self, vm: Resource, metadata: Mapping[str, str], fingerprint: str) -> None:
        """Replace all of it, unless it has changed since it had that `fingerprint`; and wait until that is done."""
        body = {"fingerprint": fingerprint, "items": [{"key": key, "value": value} for key, value in metadata.items()]}
        operation = self.change("POST", f"{vm.path}/setMetadata", {}, body)
        wait_for(operation, _name_unless_failed, lambda name: self.get(vm.operation(name)), self.session.deadline)

    def change(self, method: str, path: str, query: Mapping[str, str], body: Mapping[str, Any] | None) -> Field:
        """Its operation. It is sent once: whether to send it again is decided after a look."""
        headers, text = ({}, None) if body is None else ({"content-type": "application/json"}, json.dumps(body))
        return read_reply(self.session.write(Request(self._url(path, query), method, headers, text), path), path)

    def recent_errors(self, group: Resource) -> list[Field]:
        """The first page, which has the latest."""
        return self.get(f"{group.path}/listErrors")["items"].items()

    def _pages(self, method: str, path: str, parameters: Mapping[str, str]) -> Iterator[Field]:
        def request_for(token: str | None) -> Request:
            return Request(self._url(path, {**parameters, "pageToken": token} if token else parameters), method)

        return (read_reply(page, path) for page in self.session.read_pages(request_for, path))

    def _url(self, path: str, parameters: Mapping[str, str]) -> str:
        return f"{self._endpoint}/{path}?{urlencode(parameters)}".removesuffix("?")


def name_if_running(operation: Field) -> str | None:
    if operation["status"].optional_text() == "DONE" or operation["error"]["errors"].items():
        return None
    if not re.fullmatch(r"[a-z0-9-]+", name := operation["name"].text()):  # since it goes into a URL
        raise operation["name"].expected("an operation's name")
    return name


def status_of(operation: Field) -> int:
    """The HTTP status that its error would have had in a reply."""
    status = operation["httpErrorStatusCode"]
    return status.integer() if status else 0


def _name_unless_failed(operation: Field) -> str | None:
    for failure in failures_in(operation["error"]):
        raise _FAILED_OPERATIONS.get(status_of(operation), ApiError)(f"the change failed: {failure}", "Try again.")
    return name_if_running(operation)
