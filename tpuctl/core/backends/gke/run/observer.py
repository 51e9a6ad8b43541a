"""A workload and its pods, kept current by two watches of the API server."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress

from tpuctl.core.backends.gke.names import WORKLOADS, Name
from tpuctl.core.backends.gke.objects import Workload
from tpuctl.core.backends.gke.ownership import OwnedPods, pod_selector
from tpuctl.core.backends.gke.pod_groups import DELETING, WorkloadState
from tpuctl.core.backends.gke.related import Related
from tpuctl.core.backends.gke.run.api import PAUSES, Api, collection_of, path_of
from tpuctl.core.backends.gke.run.places import Place, places_in
from tpuctl.core.base.errors import AccessError, TpuctlError
from tpuctl.core.base.threads import all_in_parallel, start_thread
from tpuctl.core.gcp.faults import json_object, read_reply
from tpuctl.core.inputs.fields import Field

_SECONDS_OF_A_WATCH, _SECONDS_TO_END_ONE = 600, 30  # so a connection that has died in silence is found out
_SECONDS_BETWEEN_LISTS = 2  # where watching is forbidden


class Observer:
    """`refresh` takes in what has come. `gone` has the last that was seen of each pod that has been deleted."""

    def __init__(self, api: Api, owner: Field, parts: tuple[str, ...] = ()) -> None:
        metadata = owner["metadata"]
        kind = next(each for each in WORKLOADS if each.title == owner["kind"].text())
        self.name, self.uid = Name(kind, metadata["name"].text()), metadata["uid"].text()
        self.namespace = metadata["namespace"].text()
        self.owner, self.is_deleted = owner, False
        self.pods: dict[str, Field] = {}  # by uid
        self.gone: dict[str, Field] = {}
        self._parts = parts
        self._is_closed = threading.Event()
        by_name = {"fieldSelector": f"metadata.name={self.name.name}"}
        selector = pod_selector(self.name, OwnedPods(owner))
        pods = path_of("v1", "pods", self.namespace)
        self._feeds = (
            _Feed(api, collection_of(owner, self.namespace), by_name, self._is_closed),
            _Feed(api, pods, {"labelSelector": selector} if selector else by_name, self._is_closed),
        )
        self.look_now()
        self.refresh()
        for feed in self._feeds:
            start_thread(feed.keep_current)

    @property
    def obstacle(self) -> TpuctlError | None:
        """Why the cluster cannot be seen just now."""
        return next(filter(None, (feed.obstacle for feed in self._feeds)), None)

    @property
    def restarts(self) -> int:
        """Those of a JobSet."""
        count = self.owner["status"]["restarts"]
        return count.integer(0) if count else 0

    def look_now(self) -> None:
        """A watch may lag. Any thread may call this."""
        all_in_parallel(lambda feed: feed.list_all(), self._feeds)

    def refresh(self) -> bool:
        """Whether anything has changed."""
        owners, pods = (feed.take_changes() for feed in self._feeds)
        if owners is None and pods is None:
            return False
        if owners is not None:
            self.is_deleted = self.uid not in owners[0]
            self.owner = owners[0].get(self.uid, self.owner)
        if pods is not None:
            self.pods = pods[0]
            self.gone |= pods[1]
        by_name = {record["metadata"]["name"].text(): record for record in self.pods.values()}
        self.workload = Workload(self.name, OwnedPods(self.owner, by_name, namespace=self.namespace), Related())
        self.places: list[Place | None] = places_in(self.workload, self._parts)
        is_deleted = self.is_deleted or self.owner["metadata"]["deletionTimestamp"]
        self.state = self.workload.state or (WorkloadState(DELETING) if is_deleted else None)
        self.is_going = bool(is_deleted)
        return True

    def close(self) -> None:
        self._is_closed.set()


class _Feed:
    """The objects that one query selects."""

    def __init__(self, api: Api, path: str, query: dict[str, str], is_closed: threading.Event) -> None:
        self.obstacle: TpuctlError | None = None
        self._api, self._path, self._query, self._is_closed = api, path, query, is_closed
        self._lock = threading.Lock()
        self._present: dict[str, Field] = {}
        self._gone: dict[str, Field] = {}
        self._has_changed, self._version = False, ""

    def take_changes(self) -> tuple[dict[str, Field], dict[str, Field]] | None:
        """All that are there, and those that have gone since the last call."""
        with self._lock:
            changes = (dict(self._present), self._gone) if self._has_changed else None
            self._has_changed, self._gone = False, {}
        return changes

    def list_all(self, seconds: float | None = None) -> None:
        listed = self._api.request("GET", self._path, None, seconds, **self._query)
        version, kind = listed["metadata"]["resourceVersion"].text(), listed["kind"].text().removesuffix("List")
        for each in listed["items"].items():  # which have no kind of their own
            each.value |= {"apiVersion": listed["apiVersion"].value, "kind": kind}
        with self._lock:
            if _is_older(version, self._version):
                return
            uids = {self._put(each.value) for each in listed["items"].items()}
            self._gone |= {uid: self._present.pop(uid) for uid in self._present.keys() - uids}
            self._has_changed, self._version = True, version

    def keep_current(self) -> None:
        failures = 0
        while not self._is_closed.is_set():
            with suppress(TpuctlError):  # the list that follows says whether it matters
                self._watch()
            failures += 1
            while not self._is_closed.wait(PAUSES.pause_after(failures)):
                try:
                    self.list_all(0)
                except TpuctlError as error:
                    self.obstacle, failures = error, failures + 1
                else:
                    self.obstacle, failures = None, 0
                    break

    def _watch(self) -> None:
        query = self._query | {"watch": "true", "resourceVersion": self._version, "timeoutSeconds": _SECONDS_OF_A_WATCH}
        try:
            with self._api.opened(
                "GET", self._path, None, _SECONDS_OF_A_WATCH + _SECONDS_TO_END_ONE, **query
            ) as chunks:
                for event in map(json_object, _lines(chunks)):
                    if self._is_closed.is_set() or not event or event.get("type") == "ERROR":
                        return
                    self._take(event["type"], event["object"])
        except AccessError:
            self._is_closed.wait(_SECONDS_BETWEEN_LISTS)

    def _take(self, change: str, record: dict[str, object]) -> None:
        version = read_reply(record, self._path)["metadata"]["resourceVersion"].text()
        with self._lock:
            if change == "DELETED":
                uid = self._put(record)
                self._gone[uid] = self._present.pop(uid)
            elif _is_older(version, self._version):
                return
            else:
                self._put(record)
            self._has_changed = True
            self._version = self._version if _is_older(version, self._version) else version

    def _put(self, record: dict[str, object]) -> str:
        field = read_reply(record, self._path)
        field["metadata"].value.pop("managedFields", None)  # which is half of it
        uid = field["metadata"]["uid"].text()
        self._present[uid] = field
        return uid


def _is_older(version: str, other: str) -> bool:
    """The versions of one kind of object are numbers that grow."""
    return (len(version), version) < (len(other), other)


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        yield from lines
