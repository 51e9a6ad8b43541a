"""A Cloud TPU API with a life of its own: operations, capacity, quota, queues, preemption and repair.

It is a model on any clock, which `serve_at` puts behind the fake cloud. What it is sent and what it answers are checked
against the discovery documents. How it behaves is from Google's documentation and from other projects' logs.
"""

import copy
import itertools
import json
import math
import re
import threading
import time
import uuid
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache

from googleapiclient.discovery_cache import get_static_doc

from tests.support.cloud import ZONE, Fault, validator
from tpuctl.core.hardware.catalog import find_accelerator

PATH = r"/(v2|v2alpha1)/projects/demo/locations/([^/]+)/(nodes|queuedResources|operations)(?:/([^/:]+))?"
OFFERS = {ZONE: ["v5p-8", "v5p-16", "v6e-16"], "us-east5-b": ["v6e-8", "v6e-16"], "europe-west4-a": ["v6e-16"]}
NO_CAPACITY = {"code": 8, "message": "There is no more capacity in the zone; you can try in another zone."}
EXPIRED = {"code": 4, "message": "The request was not granted in time."}
_SCHEMAS = {"nodes": "Node", "queuedResources": "QueuedResource", "operations": "Operation"}
_ALPHA_ONLY = ("provisioningModel", "runDuration", "autocheckpointEnabled", "multiNodeParams")
_DELETABLE = ("ACCEPTED", "WAITING_FOR_RESOURCES", "FAILED", "SUSPENDED")


def quota_fault(place="zone", name="TPUV6EPerProjectPerZoneForTPUAPI", limit=0):
    message = f"Quota limit '{name}' has been exceeded. Limit: {limit} in {place}."
    details = [{"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"description": message}]}]
    return Fault(429, body=json.dumps({"error": {"code": 429, "message": message, "details": details}}).encode())


RATE_LIMIT = Fault(429, "Quota exceeded for quota metric 'Requests' and limit 'Requests per minute'.")


@dataclass
class Zone:
    """Without capacity a request waits, unless the zone has a `failure` for it. Dead TPUs count against the quota.

    `refusal` is the reply to each request for something new, and `closed` the reply to every request.
    """

    has_capacity: bool = True
    failure: dict | None = None
    quota: float = math.inf
    refusal: Fault | None = None
    closed: Fault | None = None


@dataclass(eq=False)
class Resource:
    """A node or a queued resource. It moves on from a passing state once it is `due`."""

    collection: str
    zone: str
    name: str
    body: dict
    state: str
    number: int
    due: float = math.inf
    operation: dict | None = None
    request: "Resource | None" = None
    nodes: list = field(default_factory=list)
    status: dict = field(default_factory=dict)
    expires: float = math.inf
    failure: dict | None = None
    is_up: bool = True  # a machine goes down before the API says so
    created: float = field(default_factory=time.time)

    @property
    def key(self):
        return self.collection, self.zone, self.name

    @property
    def node_body(self):
        return self.body if self.collection == "nodes" else self.body["tpu"]["nodeSpec"][0]["node"]

    @property
    def labels(self):
        return self.node_body.get("labels", {})

    @property
    def is_ready(self):
        return self.state == "READY"

    @property
    def is_waiting(self):
        """For a limited time."""
        return self.state == "WAITING_FOR_RESOURCES" and self.expires < math.inf

    @property
    def is_dead(self):
        is_over = self.state in ("PREEMPTED", "FAILED", "SUSPENDING", "SUSPENDED")
        return is_over or any(node.state == "PREEMPTED" for node in self.nodes)


class TpuService:
    """`seconds` says how long a state lasts, and none that is in `stuck` ends.

    `faults` has, for each method, the replies to its next requests, each with whether the request takes effect.
    `writes` has each (method, path, query, body) that arrived, and `describe` may add fields to a new node.
    `objection` may refuse what is asked for, given its key and its body.
    """

    FAILURES = (NO_CAPACITY, {"code": 13, "message": "internal error"})
    ODD_STATES = ("UNKNOWN", "HIDDEN", "SOMETHING_NEW")

    def __init__(self, clock=time, seconds=lambda state: 0, *, checks_replies=True, checks_requests=True):
        self.clock, self.seconds = clock, seconds
        self.zones = defaultdict(Zone)
        self.resources = {}
        self.offers = dict(OFFERS)
        self.stuck = set()
        self.shows_active_while_forced = False  # nobody has recorded which state a forced delete shows
        self.echoes_labels = True
        self.fixed_date = "2026-03-14T09:00:00"  # at which everything was made; None for the true time
        self.faults = defaultdict(list)
        self.writes = []
        self.describe = lambda node: {}
        self.objection = lambda key, body: None
        self.on_make = self.on_delete = lambda resource: None
        self._checks_replies, self._checks_requests = checks_replies, checks_requests
        self._operations, self._by_request_id = {}, {}
        self._numbers = itertools.count(1)
        self._lock = threading.RLock()

    def serve_at(self, cloud):
        def route(match, query, body):
            method, path = match[0].split()
            fault, takes_effect = self.faults[method].pop(0) if self.faults[method] else (None, True)
            reply = self.handle(method, path, query, body) if takes_effect else None
            return fault or reply

        offers = r"GET /(v2|v2alpha1)/projects/demo/locations(?:/([^/]+)/acceleratorTypes)?"
        cloud.routes = {f"(?:GET|POST|DELETE) {PATH}": route, offers: self._offers, **cloud.routes}
        return self

    def place_on(self, pod):
        """Each new node has the next of the pod's workers."""
        workers = itertools.cycle(pod.workers)

        def describe(node):
            pod.logins.workers[node.name] = [worker := next(workers)]
            return {"networkEndpoints": [{"ipAddress": worker.address}]}

        self.describe = describe
        return self

    # What a test sees and does.

    def states(self):
        """Of all that is not a slice of a request, by "zone/name"."""
        with self._lock:
            self.advance()
            return {f"{each.zone}/{each.name}": each.state for each in self.wholes()}

    def wholes(self):
        return [each for each in self.resources.values() if not each.request]

    def parts(self):
        return []

    def nodes(self):
        return [each for each in self.resources.values() if each.collection == "nodes"]

    def nodes_of(self, allocation):
        return [self.resources.get(("nodes", each.zone, each.name)) for each in allocation.slices]

    def phase_of(self, nodes):
        states = {node.state if self.resources.get(node.key) is node else "gone" for node in nodes}
        return "gone" if states & {"gone", "PREEMPTED", "DELETING"} else "ready" if states == {"READY"} else "pending"

    def sent(self):
        """Each write as its method and zone."""
        return [f"{method} {path.split('/')[5]}" for method, path, _, _ in self.writes]

    def add(self, name, zone=ZONE, *, queued=True, slices=1, spot=False, **fields):
        """As gcloud would, which puts no label on it."""
        node = {"acceleratorType": "v5p-16", "runtimeVersion": "v2-alpha-tpuv5", **fields}
        nodes = {"multisliceParams": {"nodeCount": slices}} if slices > 1 else {"nodeId": name}
        request = {"tpu": {"nodeSpec": [{"node": node, **nodes}]}, **({"spot": {}} if spot else {})}
        with self._lock:
            body = request if queued else node | {"schedulingConfig": {"spot": spot}}
            return self._make("queuedResources" if queued else "nodes", zone, name, body)

    def add_as_sent(self, collection, name, body, zone=ZONE):
        with self._lock:
            return self._make(collection, zone, name, copy.deepcopy(body))

    def replace(self, resource):
        """At once, by a new one with the same name, settings and labels."""
        with self._lock:
            whole = resource.request or resource
            for each in (whole, *whole.nodes):
                each.is_up = False
                del self.resources[each.key]
            return self.add_as_sent(whole.collection, whole.name, whole.body, whole.zone)

    def revive(self, node, state="READY"):
        """A dead node is started again."""
        with self._lock:
            node.is_up = state == "READY"
            self._enter(node, state)

    def find(self, name, collection=None):
        with self._lock:
            self.advance()
            among = [each for each in self.resources.values() if each.collection == collection] or self.wholes()
            (found,) = (each for each in among if each.name == name)
            return found

    def preempt(self, node):
        with self._lock:
            node.is_up = False
            self._enter(node, "READY", self.seconds("going down"))

    def take_back(self, request, failure=None):
        """The service suspends it, whatever its state. With a `failure`, it then fails."""
        with self._lock:
            self._suspend(request, "SERVICE")
            request.failure = failure

    def repair(self, node):
        with self._lock:
            node.is_up = False
            self._enter(node, "REPAIRING")

    def delete_as_a_person(self, resource):
        """Deleting a slice leaves its request SUSPENDED."""
        with self._lock:
            if resource.request:
                self._suspend(resource.request, "USER")
            else:
                if resource.state == "ACTIVE" and self.shows_active_while_forced:
                    resource.status = {"state": "ACTIVE"}
                for each in (resource, *resource.nodes):
                    each.is_up = False
                    self._enter(each, "DELETING")

    # The API.

    def handle(self, method, path, query, body):
        version, zone, collection, name = re.fullmatch(PATH, path).groups()
        with self._lock:
            self.advance()
            if zone != "-" and (closed := self.zones[zone].closed):
                return closed
            if method == "GET":
                reply = self._read(version, zone, collection, name)
                schema = _SCHEMAS[collection] if name else f"List{_SCHEMAS[collection]}sResponse"
            else:
                self.writes.append((method, path, query, body))
                reply, schema = self._write(method, version, zone, collection, name, query, body), "Operation"
            if self._checks_replies and isinstance(reply, dict):
                validator(version, schema).validate(reply)
            return reply

    def _offers(self, match, query, body):
        version, zone = match.groups()
        if zone and self.zones[zone].closed:
            return self.zones[zone].closed
        if zone:
            reply, schema = {"acceleratorTypes": [{"type": kind} for kind in self.offers[zone]]}, "AcceleratorTypes"
        else:
            reply, schema = {"locations": [{"locationId": each} for each in self.offers]}, "Locations"
        if self._checks_replies:
            validator(version, f"List{schema}Response").validate(reply)
        return reply

    def _read(self, version, zone, collection, name):
        if collection == "operations":
            return copy.copy(self._operations.get(name))
        if name:
            resource = self.resources.get((collection, zone, name))
            return resource and self._document(resource, version)
        there = (each for each in self.resources.values() if each.collection == collection and zone in ("-", each.zone))
        documents = [self._document(each, version) for each in there]
        return {collection: documents} if documents else {}

    def _write(self, method, version, zone, collection, name, query, body):
        assert set(query) - {"alt"} <= _parameters(version, collection, "create" if method == "POST" else "delete")
        if request_id := query.get("requestId"):
            assert uuid.UUID(request_id).version == 4
            if request_id in self._by_request_id:
                return copy.copy(self._by_request_id[request_id])
        if method == "POST":
            if self._checks_requests:
                validator(version, _SCHEMAS[collection]).validate(body)
            reply = self._create(collection, zone, query.get("nodeId") or query["queuedResourceId"], body)
        else:
            reply = self._delete(self.resources.get((collection, zone, name)), query.get("force", "").lower() == "true")
        if request_id and isinstance(reply, dict):
            self._by_request_id[request_id] = reply
        return copy.copy(reply)

    def _create(self, collection, zone, name, body):
        if (collection, zone, name) in self.resources:
            return Fault(409, f"Resource '{name}' already exists")
        if sum(each.zone == zone for each in self.wholes()) >= self.zones[zone].quota:
            return quota_fault(f"zone {zone}")
        refusal = self.zones[zone].refusal or self.objection((collection, zone, name), body)
        return refusal or self._make(collection, zone, name, body).operation

    def _make(self, collection, zone, name, body, request=None):
        resource = Resource(collection, zone, name, body, "CREATING", next(self._numbers), request=request)
        self.resources[resource.key] = resource
        if limit := body.get("queueingPolicy", {}).get("validUntilDuration"):
            resource.expires = self.clock.monotonic() + int(limit.removesuffix("s"))
        if collection == "nodes":
            resource.status = self.describe(resource)
        if not request:
            resource.operation = self._new_operation(zone)
            self._enter(resource, "CREATING")
            self.on_make(resource)
        return resource

    def _delete(self, resource, force):
        if resource is None:
            return None
        operation = self._new_operation(resource.zone)
        if resource.state == "DELETING" or (
            resource.collection != "nodes" and resource.state not in (*_DELETABLE, *(["ACTIVE"] if force else []))
        ):
            message = f"DeleteQueuedResource is not supported when state is {resource.state}"
            operation.update(done=True, error={"code": 9, "message": message})
            return operation
        self.on_delete(resource)
        self._finish(resource, {"code": 10, "message": "It was deleted while it was being made."})
        resource.operation = operation
        self.delete_as_a_person(resource)
        return operation

    def _new_operation(self, zone):
        name = f"operation-{next(self._numbers)}"
        self._operations[name] = {"name": f"projects/demo/locations/{zone}/operations/{name}"}
        return self._operations[name]

    def _finish(self, resource, error=None):
        if resource.operation:
            resource.operation.update(done=True, **{"error": error} if error else {"response": {}})
        resource.operation = None

    def _document(self, resource, version):
        path = f"projects/demo/locations/{resource.zone}"
        date = self.fixed_date or time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(resource.created))
        document = (resource.body if version == "v2alpha1" else _as_v2(resource.body)) | {
            "name": f"{path}/{resource.collection}/{resource.name}",
            "createTime": f"{date}.{resource.number:09}Z",
        }
        if resource.collection != "nodes" and not self.echoes_labels:
            document = copy.deepcopy(document)
            document["tpu"]["nodeSpec"][0]["node"].pop("labels", None)
        if resource.collection != "nodes":
            return document | {"state": {"state": resource.state, **resource.status}}
        if resource.request:
            document["queuedResource"] = (
                f"projects/123/locations/{resource.zone}/queuedResources/{resource.request.name}"
            )
        endpoints = [{"ipAddress": f"10.0.{resource.number % 250}.{host + 2}"} for host in range(_hosts(document))]
        return (
            document
            | {"id": str(resource.number), "state": resource.state, "networkEndpoints": endpoints}
            | resource.status
        )

    # Its own life.

    def advance(self):
        """Take every resource as far as the clock has come."""
        while due := [each for each in self.resources.values() if self._is_due(each)]:
            (self._move_node if due[0].collection == "nodes" else self._move_request)(due[0])

    def _is_due(self, resource):
        now = self.clock.monotonic()
        if resource.state == "WAITING_FOR_RESOURCES":
            zone = self.zones[resource.zone]
            is_answered = now >= resource.due and (zone.has_capacity or zone.failure)
            return resource.state not in self.stuck and (is_answered or now >= resource.expires)
        return resource.state not in self.stuck and now >= resource.due

    def _enter(self, resource, state, seconds=None):
        resource.state = state
        lasts = state in ("READY", "ACTIVE", "FAILED", "SUSPENDED", "PREEMPTED")
        follows_its_request = resource.request and state in ("CREATING", "DELETING")
        if seconds is None:
            seconds = math.inf if lasts or follows_its_request else self.seconds(state)
        resource.due = self.clock.monotonic() + seconds

    def _move_node(self, node):
        zone = self.zones[node.zone]
        if node.state == "DELETING" or (node.state == "CREATING" and not zone.has_capacity):
            self._finish(node, zone.failure or NO_CAPACITY if node.state == "CREATING" else None)
            del self.resources[node.key]
        elif node.state == "READY":
            self._enter(node, "PREEMPTED")
            if node.request and node.request.state == "ACTIVE":
                self._enter(node.request, "ACTIVE", self.seconds("noticing"))
        else:
            self._finish(node)
            node.is_up = True
            self._enter(node, "READY")

    def _move_request(self, request):
        zone = self.zones[request.zone]
        if request.state == "CREATING":
            self._finish(request)
            self._enter(request, "WAITING_FOR_RESOURCES")
        elif request.state == "WAITING_FOR_RESOURCES":
            if self.clock.monotonic() >= request.expires or not zone.has_capacity:
                request.status = {"failedData": {"error": zone.failure or EXPIRED}}
                self._enter(request, "FAILED")
            else:
                self._provision(request)
        elif request.state == "PROVISIONING":
            for each in (request, *request.nodes):
                self._enter(each, "ACTIVE" if each is request else "READY")
        elif request.state == "ACTIVE":
            self._suspend(request, "SERVICE")
        else:
            for node in request.nodes:
                self._finish(node)
                del self.resources[node.key]
            request.nodes = []
            if request.state == "SUSPENDING" and request.failure:
                request.status = {"failedData": {"error": request.failure}}
                self._enter(request, "FAILED")
            elif request.state == "SUSPENDING":
                self._enter(request, "SUSPENDED")
            else:
                self._finish(request)
                del self.resources[request.key]

    def _provision(self, request):
        spec = request.body["tpu"]["nodeSpec"][0]
        several = spec.get("multisliceParams") or spec.get("multiNodeParams")
        prefix = several and several.get("nodeIdPrefix", request.name)
        names = [f"{prefix}-{number}" for number in range(several["nodeCount"])] if several else [spec["nodeId"]]
        body = spec["node"] | {"schedulingConfig": {"spot": "spot" in request.body}}
        request.nodes = [self._make("nodes", request.zone, name, body, request) for name in names]
        self._enter(request, "PROVISIONING")

    def _suspend(self, request, initiator):
        request.status = {"stateInitiator": initiator}
        self._enter(request, "SUSPENDING")
        for node in request.nodes:
            node.is_up = False
            self._enter(node, "DELETING")


@cache
def _parameters(version, collection, method):
    locations = json.loads(get_static_doc("tpu", version))["resources"]["projects"]["resources"]["locations"]
    return set(locations["resources"][collection]["methods"][method]["parameters"])


def _as_v2(value):
    if isinstance(value, list):
        return list(map(_as_v2, value))
    if not isinstance(value, dict):
        return value
    renamed = {"multisliceParams": value["multiNodeParams"]} if "multiNodeParams" in value else {}
    kept = {key: _as_v2(child) for key, child in value.items() if key not in _ALPHA_ONLY}
    if "guaranteed" in kept:
        kept["guaranteed"] = {}
    if "schedulingConfig" in kept:
        kept["schedulingConfig"].pop("reservationName", None)
    return kept | renamed


def _hosts(node):
    config = node.get("acceleratorConfig", {})
    return _hosts_of(node.get("acceleratorType") or config["type"], config.get("topology"))


@cache
def _hosts_of(kind, topology):
    return 1 if kind.startswith("v9") else find_accelerator(kind, topology).fewest_hosts
