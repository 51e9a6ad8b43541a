"""A Compute Engine with a life of its own: operations, capacity, quota, bulk groups, preemption and repair.

It is a model on any clock, like the Cloud TPU API's, and has the same methods for a test. Behind the fake cloud, what
it is sent and what it answers are checked against the discovery document. How it behaves is from Google's documentation
and from users' reports.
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

from tests.support.cloud import ZONE, Fault
from tests.support.compute import LINKS, FakeCompute
from tests.support.tpu_service import Zone

VMS, GROUPS, TEMPLATES, POLICIES = "instances", "instanceGroupManagers", "instanceTemplates", "resourcePolicies"
PERSON, GROUPS_AGENT = "ada@example.com", "123456@cloudservices.gserviceaccount.com"
METRIC = "compute.googleapis.com/tpus_per_tpu_family"
EXHAUSTED = {"code": "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS", "message": "Waiting for resources.", "status": 503}
INTERNAL = {"code": "INTERNAL_ERROR", "message": "Internal error. Please try again.", "status": 503}
OFFERS = {
    "ct5p-hightpu-4t": [ZONE],
    "ct6e-standard-4t": [ZONE, "us-east5-b", "europe-west4-a"],
    "ct6e-standard-8t": [ZONE],
    "tpu7x-standard-4t": ["us-central1-b", "us-central1-c", "europe-west2-a"],
}
_LASTING = ("READY", "RUNNING", "ACTIVE", "TERMINATED")


def no_quota(region, limit=0, family="CT6E"):
    info = {"metricName": METRIC, "limit": limit, "dimensions": {"region": region, "tpu_family": family}}
    message = f"Quota 'TPUS_PER_TPU_FAMILY' exceeded.  Limit: {limit:.1f} in region {region}."
    return {"code": "QUOTA_EXCEEDED", "message": message, "errorDetails": [{"quotaInfo": info}], "status": 403}


@dataclass(eq=False)
class Resource:
    """A VM, a group, a template or a policy. It moves on from a passing state once it is `due`."""

    collection: str
    scope: str
    name: str
    body: dict
    state: str
    number: int
    created: float
    due: float = math.inf
    operation: dict | None = None
    request: "Resource | None" = None  # a VM's group
    nodes: list = field(default_factory=list)
    status: dict = field(default_factory=dict)
    expires: float = math.inf
    is_up: bool = True
    is_going: bool = False  # it is deleted once it has stopped
    has_failed: bool = False  # a group's topology
    worker: object = None

    @property
    def key(self):
        return f"{self.scope}/{self.collection}/{self.name}"

    @property
    def zone(self):
        found = re.search(r" zone=(\S+)", self.body.get("description", ""))
        return found[1] if found else self.scope.rpartition("/")[2]

    @property
    def labels(self):
        """For what has none, those that its description stands for."""
        pairs = re.findall(r" (owner|give-back)=(\S+)", self.body.get("description", ""))
        return (
            self.body.get("labels", {}) if self.collection == VMS else {f"tpuctl-{key}": value for key, value in pairs}
        )

    @property
    def is_ready(self):
        return self.state == "RUNNING"

    @property
    def is_waiting(self):
        return self.state == "PENDING" or (
            self.collection == GROUPS and self.state in ("CREATING", "FILLING", "STAGING")
        )

    @property
    def is_dead(self):
        return self.has_failed or (self.collection == VMS and self.state in ("STOPPING", "TERMINATED"))


class ComputeService(FakeCompute):
    """`seconds`, `stuck`, `faults` and `writes` are as in the Cloud TPU API's fake.

    Google says that a waiting group has no VMs, and a user has seen them: `lists_pending` chooses.
    `objection` may give a failure for a VM or a group that waits, and `worker_for` a worker for a VM that boots.
    """

    FAILURES = (EXHAUSTED, INTERNAL)
    ODD_STATES = ("SOMETHING_NEW",)

    def __init__(self, clock=time, seconds=lambda state: 0, *, checks_replies=True):
        super().__init__()
        self.clock, self.seconds = clock, seconds
        self.zones = defaultdict(Zone)
        self.resources, self.operations = {}, {}
        self.offers = dict(OFFERS)
        self.stuck = set()
        self.lists_pending = True
        self.faults = defaultdict(list)
        self.on_make = self.on_delete = lambda resource: None
        self.objection = self.worker_for = lambda resource: None
        self._checks_replies, self._by_request_id = checks_replies, {}
        self._numbers = itertools.count(1000)
        self._lock = threading.RLock()

    def place_on(self, pod):
        """Each VM that boots has the next of the pod's workers, which gets the keys of its metadata."""
        workers = itertools.cycle(pod.workers)
        self.worker_for = lambda vm: next(workers)
        return self

    # What a test sees and does.

    def states(self):
        """Of all but a group's VMs, by "place/name"; a part's by its collection."""
        with self._lock:
            self.advance()
            return {f"{each.zone}/{each.name}": each.state for each in self.wholes()} | {
                f"{each.collection}/{each.name}": each.state for each in self.parts()
            }

    def wholes(self):
        return [each for each in self.resources.values() if each.collection in (VMS, GROUPS) and not each.request]

    def parts(self):
        return [each for each in self.resources.values() if each.collection in (TEMPLATES, POLICIES)]

    def nodes(self):
        return [each for each in self.resources.values() if each.collection == VMS]

    def nodes_of(self, allocation):
        whole = self.resources.get(allocation.target.full_name.removeprefix("projects/demo/"))
        return whole.nodes if whole and whole.nodes else [whole if whole and whole.collection == VMS else None]

    def phase_of(self, nodes):
        if any(self.resources.get(each.key) is not each or (each.request or each).is_dead for each in nodes):
            return "gone"
        return "ready" if all(each.is_ready for each in nodes) else "pending"

    def sent(self):
        """Each write as its method, its collection and its place."""
        return [
            re.sub(r".*/(?:zones|regions)/([^/]+)/(\w+).*", rf"{verb} \2 \1", path) for verb, path, _, _ in self.writes
        ]

    def find(self, name, collection=None):
        with self._lock:
            self.advance()
            among = [each for each in self.resources.values() if each.collection == collection] or self.wholes()
            return next(each for each in among if each.name.startswith(name))

    def add(self, name, zone=ZONE, *, hosts=2, spot=False, machine="ct5p-hightpu-4t", description=""):
        """As gcloud would from Google's pages, with one name for all three parts."""
        model = {"provisioningModel": "SPOT", "instanceTerminationAction": "STOP"} if spot else {}
        properties = {"machineType": machine, "scheduling": model, "networkInterfaces": [{}]}
        with self._lock:
            if hosts == 1:
                return self._make(VMS, f"zones/{zone}", {"name": name, **properties})
            topology = {"ct5p-hightpu-4t": f"2x2x{hosts}", "ct6e-standard-4t": f"{hosts}x4"}[machine]
            template = self._make(TEMPLATES, "global", {"name": name, "properties": properties})
            policy = self._make(
                POLICIES, _region(zone), {"name": name, "workloadPolicy": {"acceleratorTopology": topology}}
            )
            links = {
                "instanceTemplate": f"{LINKS}/{template.key}",
                "resourcePolicies": {"workloadPolicy": f"{LINKS}/{policy.key}"},
            }
            body = {"name": name, "targetSize": hosts, "description": description, **links}
            return self._make(GROUPS, f"zones/{zone}", body)

    def replace(self, resource):
        """At once, by a new one with the same name, settings and labels."""
        with self._lock:
            whole = resource.request or resource
            for each in (whole, *whole.nodes):
                each.is_up = False
                del self.resources[each.key]
            return self._make(whole.collection, whole.scope, whole.body)

    def preempt(self, node):
        with self._lock:
            node.is_up = False
            self._enter(node, "RUNNING", self.seconds("going down"))

    def repair(self, node):
        with self._lock:
            node.is_up = False
            self._enter(node, "REPAIRING")

    def stop(self, node, kind="stop", user=PERSON):
        """With no `kind`, nothing is on record."""
        with self._lock:
            if kind:
                self._finish(self._record(node, kind, user))
            self._stop(node, is_going=kind in ("delete", "compute.instances.deferredDelete"))

    def fail(self, made, failure):
        """While it is being made."""
        with self._lock:
            self._finish(made.operation, failure)
            self._remove(made)

    def delete_as_a_person(self, resource):
        with self._lock:
            self._begin_deleting(resource, self._record(resource, "delete", PERSON))

    # The API.

    def _answer(self, match, query, body):
        fault, takes_effect = self.faults[match[1]].pop(0) if self.faults[match[1]] else (None, True)
        reply = self.handle(match[1], f"/compute/v1/{match[2]}", query, body) if takes_effect else None
        return fault or reply

    def handle(self, method, path, query, body):
        def answer(short):
            with self._lock:
                self.advance()
                zone = re.match(r"zones/([^/]+)", short)
                if zone and (closed := self.zones[zone[1]].closed):
                    return closed
                if method == "GET" or short.endswith(("/listManagedInstances", "/wait")):
                    return copy.deepcopy(self._get(short, query)) if self._checks_replies else self._get(short, query)
                self.writes.append((method, path, query, body))
                return copy.copy(self._write(method, short, query, body))

        whole = path.removeprefix("/compute/v1/")
        if self._checks_replies:
            return self.checked(method, whole, query, body, answer)
        return answer(whole.removeprefix("projects/demo/"))

    def _get(self, path, query):
        parent, _, last = path.rpartition("/")
        resource = self.resources.get(parent)
        if last == "listManagedInstances":
            return resource and self._page(self._members(resource), query, "managedInstances")
        if last == "getGuestAttributes":
            return self._guest_attributes(resource)
        if last == "wait":
            time.sleep(0.01)
            return self.operations.get(parent)
        if last == "operations":
            return self._read(self.operations, path, query)
        if "/operations/" in path:
            return self.operations.get(path)
        if last == "machineTypes":
            types = {
                f"zones/{zone}/{last}/{name}": (name, zone) for name, zones in self.offers.items() for zone in zones
            }
            by_path = {
                key: {"name": name, "zone": zone, "selfLink": f"{LINKS}/{key}"} for key, (name, zone) in types.items()
            }
            return self._read(by_path, path, query)
        if re.fullmatch(r"(zones|regions)/[^/]+|projects/.*/(imageFamilyViews|family)/.*", path):  # gcloud asks
            return {"image": {"name": last}} if "Views" in path else {"name": last}
        among = (each for each in self.resources.values() if each.collection == last or each.key in (path, parent))
        return self._read({each.key: self._document(each) for each in among}, path, query)

    def _guest_attributes(self, vm):
        if _metadata(vm).get("enable-guest-attributes") != "TRUE":
            return Fault(400, "Guest attributes endpoint access is disabled.")
        if "guest attributes" in self.stuck:
            return None
        kind, key = vm.worker.host_key.split()
        return {"queryValue": {"items": [{"namespace": "hostkeys", "key": kind, "value": key}]}}

    def _write(self, method, path, query, body):
        if request_id := query.get("requestId"):
            assert uuid.UUID(request_id).int
            if request_id in self._by_request_id:
                return self._by_request_id[request_id]
        scope, _, last = path.rpartition("/")
        if method == "DELETE":
            reply = self._delete(self.resources.get(path))
        elif last == "resize":
            reply = self._empty(self.resources[scope], query)
        else:
            reply = self._objection(last, scope, body) or self._make(last, scope, copy.deepcopy(body)).operation
        if request_id and isinstance(reply, dict):
            self._by_request_id[request_id] = reply
        return reply

    def _objection(self, collection, scope, body):
        """What Google is known to refuse at once."""
        if f"{scope}/{collection}/{body['name']}" in self.resources:
            return Fault(409, f"The resource 'projects/demo/{scope}/{collection}/{body['name']}' already exists")
        if collection == TEMPLATES:
            assert "/" not in body["properties"]["machineType"]
        if collection in (TEMPLATES, POLICIES):
            return None
        machine = body
        if collection == GROUPS:
            links = [body["instanceTemplate"], body["resourcePolicies"]["workloadPolicy"]]
            template, policy = parts = [self.resources.get(_key(link)) for link in links]
            for link, part in zip(links, parts, strict=True):
                if not part or part.state == "DELETING":
                    return Fault(404, f"The resource '{link}' was not found")
                if part.state != "READY":
                    return Fault(400, f"The resource '{link}' is not ready")
            machine = template.body["properties"]
            chips = math.prod(map(int, policy.body["workloadPolicy"]["acceleratorTopology"].split("x")))
            assert (body["targetSize"] * 4, body["targetSizePolicy"]["mode"]) == (chips, "BULK")
            assert policy.scope == _region(scope.removeprefix("zones/")) and len(body["name"]) <= 58
        scheduling = machine["scheduling"]
        model, action = scheduling.get("provisioningModel"), scheduling.get("instanceTerminationAction")
        assert scheduling["onHostMaintenance"] == "TERMINATE" and (collection, model, action) != (
            GROUPS,
            "SPOT",
            "DELETE",
        )
        if collection == VMS and model == "FLEX_START":
            assert 90 <= int(body["params"]["requestValidForDuration"]["seconds"]) <= 7200
        return self.zones[scope.removeprefix("zones/")].refusal

    def _make(self, collection, scope, body, group=None):
        is_queued = group or "params" in body
        state = "CREATING" if collection != VMS else "PENDING" if is_queued else "PROVISIONING"
        made = Resource(
            collection, scope, body["name"], body, state, next(self._numbers), self.clock.time(), request=group
        )
        self.resources[made.key] = made
        if "params" in body:
            made.expires = self.clock.monotonic() + int(body["params"]["requestValidForDuration"]["seconds"])
        if not group:
            made.operation = self._record(made, "insert", PERSON)
            self._enter(made, state)
            if collection in (VMS, GROUPS):
                self.on_make(made)
        return made

    def _delete(self, resource):
        if resource is None:
            return None
        users = (each for each in self.wholes() if f'{resource.key}"' in json.dumps(each.body))
        if user := next(users, None):
            return Fault(400, f"The resource '{resource.key}' is already being used by '{user.key}'")
        if resource.body.get("deletionProtection"):
            return Fault(
                400, "Invalid resource usage: 'Resource cannot be deleted if it's protected against deletion.'."
            )
        if resource.state == "DELETING" or resource.is_going:
            return Fault(400, f"The resource '{resource.key}' is not ready")
        self.on_delete(resource)
        self._begin_deleting(resource, operation := self._record(resource, "delete", PERSON))
        return operation

    def _begin_deleting(self, resource, operation):
        self._finish(resource.operation, {"code": "OPERATION_CANCELED_BY_USER", "message": "Cancelled", "status": 400})
        resource.operation = operation
        if resource.collection == VMS:
            self._stop(resource, is_going=True)
            return
        self._enter(resource, "DELETING")
        for node in resource.nodes:
            self._finish(self._record(node, "delete", GROUPS_AGENT))
            node.is_up, node.state, node.due = False, "STOPPING", math.inf

    def _empty(self, group, query):
        assert query["size"] == "0"
        for node in list(group.nodes):
            self._remove(node)
        group.body = group.body | {"targetSize": 0}
        self._enter(group, "ACTIVE")
        return self._finish(self._record(group, "compute.instanceGroupManagers.resize", PERSON))

    def _record(self, target, kind, user):
        name = f"operation-{next(self._numbers)}"
        path, place = f"{target.scope}/operations/{name}", target.scope.partition("s/")[0]
        self.operations[path] = {
            "kind": "compute#operation",
            "name": name,
            "selfLink": f"{LINKS}/{path}",
            **({} if place == "global" else {place: f"{LINKS}/{target.scope}"}),
            "operationType": kind,
            "targetId": str(target.number),
            "targetLink": f"{LINKS}/{target.key}",
            "user": user,
            "status": "RUNNING",
        }
        return self.operations[path]

    def _finish(self, operation, failure=None):
        if operation and operation["status"] != "DONE":
            operation["status"] = "DONE"
            if failure:
                operation.update(error=_errors([failure]), httpErrorStatusCode=failure["status"])
        return operation

    def _document(self, resource):
        place = resource.scope.partition("s/")[0]
        document = {key: value for key, value in resource.body.items() if key != "params"} | {
            "id": str(resource.number),
            "selfLink": f"{LINKS}/{resource.key}",
            "creationTimestamp": _date(resource.created),
            **({} if place == "global" else {place: f"{LINKS}/{resource.scope}"}),
        }
        if resource.collection == VMS:
            return document | self._of_vm(resource) | resource.status
        return document | self._of_group(resource) if resource.collection == GROUPS else document

    def _of_vm(self, vm):
        address = vm.worker.address if vm.worker else f"10.0.{vm.number // 250 % 250}.{vm.number % 250 + 2}"
        interface = vm.body["networkInterfaces"][0]
        if vm.state == "RUNNING":
            configs = [config | {"natIP": address} for config in interface.get("accessConfigs", ())]
            interface = interface | {"networkIP": address} | ({"accessConfigs": configs} if configs else {})
        disks = [
            {key: value for key, value in disk.items() if key != "initializeParams"}
            | {key: value for key, value in disk.get("initializeParams", {}).items() if key == "diskSizeGb"}
            for disk in vm.body.get("disks", ())
        ]
        return {
            "status": vm.state,
            "machineType": f"{LINKS}/{vm.scope}/machineTypes/{vm.body['machineType'].rpartition('/')[2]}",
            "networkInterfaces": [interface],
            "disks": disks,
            "metadata": {"fingerprint": "AAAA"} | vm.body.get("metadata", {}),
        }

    def _of_group(self, group):
        is_filling = group.state in ("CREATING", "FILLING", "STAGING")
        status = {"isStable": group.state == "ACTIVE", "bulkInstanceOperation": {"inProgress": is_filling}}
        if group.state == "FILLING" and (failures := self._obstacles(group)):
            status["bulkInstanceOperation"]["lastProgressCheck"] = {"error": _errors(failures)}
        if not is_filling:
            is_whole = all(node.is_ready for node in group.nodes)
            state = "FAILED" if group.has_failed else "ACTIVE" if is_whole else "REACTIVATING"
            shape = self._part(group, POLICIES).body["workloadPolicy"]["acceleratorTopology"]
            applied = {"acceleratorTopology": shape, "state": "DEACTIVATING" if group.state == "DELETING" else state}
            status["appliedAcceleratorTopologies"] = [applied] if group.body["targetSize"] else []
        links = {"instanceTemplate": f"{LINKS}/{self._part(group, TEMPLATES).key}"}
        links["resourcePolicies"] = {"workloadPolicy": f"{LINKS}/{self._part(group, POLICIES).key}"}
        return links | {
            "status": status,
            "baseInstanceName": group.name,
            "instanceGroup": f"{LINKS}/{group.scope}/instanceGroups/{group.name}",
        }

    def _members(self, group):
        action = {"ACTIVE": "NONE", "DELETING": "DELETING"}.get(group.state, "CREATING")
        return [
            {"name": vm.name, "instance": f"{LINKS}/{vm.key}", "instanceStatus": vm.state, "currentAction": action}
            for vm in group.nodes
        ]

    def _part(self, group, collection):
        link = (
            group.body["instanceTemplate"]
            if collection == TEMPLATES
            else group.body["resourcePolicies"]["workloadPolicy"]
        )
        return self.resources[_key(link)]

    # Its own life.

    def advance(self):
        """Take every resource as far as the clock has come."""
        while due := [each for each in self.resources.values() if self._is_due(each)]:
            {VMS: self._move_vm, GROUPS: self._move_group}.get(due[0].collection, self._move_part)(due[0])

    def _is_due(self, resource):
        now = self.clock.monotonic()
        if resource.state in self.stuck or now < resource.due:
            return False
        return resource.state not in ("PENDING", "FILLING") or now >= resource.expires or not self._obstacles(resource)

    def _obstacles(self, resource):
        """A lack of capacity comes first, as in Google's example."""
        zone = self.zones[resource.zone]
        others = sum(each.zone == resource.zone and each is not resource for each in self.wholes())
        of_quota = [no_quota(resource.zone.rpartition("-")[0])] if others >= zone.quota else []
        failures = ([] if zone.has_capacity else [zone.failure or EXHAUSTED]) + of_quota
        return failures or ([objection] if (objection := self.objection(resource)) else [])

    def _enter(self, resource, state, seconds=None):
        resource.state = state
        if seconds is None:
            seconds = math.inf if state in _LASTING else self.seconds(state)
        resource.due = self.clock.monotonic() + seconds

    def _move_part(self, part):
        self._finish(part.operation)
        self._remove(part) if part.state == "DELETING" else self._enter(part, "READY")

    def _move_vm(self, vm):
        if vm.state in ("PENDING", "PROVISIONING"):
            if failures := self._obstacles(vm) or ([EXHAUSTED] if self.clock.monotonic() >= vm.expires else []):
                self._finish(vm.operation, failures[-1])
                self._remove(vm)
            else:
                self._enter(vm, "STAGING")
        elif vm.state == "RUNNING":  # it was preempted, and the API has noticed
            for each in vm.request.nodes if vm.request else [vm]:
                self._stop(each, is_going=each.body["scheduling"].get("instanceTerminationAction") == "DELETE")
            self._finish(self._record(vm, "compute.instances.preempted", "system"))
        elif vm.state == "STOPPING":
            self._finish(vm.operation)
            self._remove(vm) if vm.is_going else self._enter(vm, "TERMINATED")
        else:
            self._finish(vm.operation)
            self._boot(vm)

    def _move_group(self, group):
        if group.state == "DELETING":
            self._finish(group.operation)
            for each in (*group.nodes, group):
                self._remove(each)
        elif group.state == "CREATING":
            self._finish(group.operation)
            self._enter(group, "FILLING")
            self._add_vms(group, group.body["targetSize"] * self.lists_pending)
        elif group.state == "FILLING":
            self._add_vms(group, group.body["targetSize"] - len(group.nodes))
            self._enter(group, "STAGING")
            for vm in group.nodes:
                vm.state = "STAGING"
        else:
            self._enter(group, "ACTIVE")
            for vm in sorted(group.nodes, key=lambda vm: vm.name):
                self._boot(vm)

    def _add_vms(self, group, count):
        properties = self._part(group, TEMPLATES).body["properties"]
        made_by = {"key": "created-by", "value": f"projects/123456/{group.key}"}
        metadata = {"items": [*properties.get("metadata", {}).get("items", ()), made_by]}
        for _ in range(count):
            name = f"{group.name}-{next(self._numbers) * 7919 % 65536:04x}"
            group.nodes.append(self._make(VMS, group.scope, properties | {"name": name, "metadata": metadata}, group))

    def _boot(self, vm):
        vm.is_up = True
        self._enter(vm, "RUNNING")
        vm.status["lastStartTimestamp"] = _date(self.clock.time())
        if limit := vm.body["scheduling"].get("maxRunDuration"):
            ends = {"terminationTimestamp": _date(self.clock.time() + int(limit["seconds"]))}
            vm.status.setdefault("resourceStatus", {"scheduling": ends})
        if not vm.worker and (worker := self.worker_for(vm)):
            vm.worker = worker
            for line in _metadata(vm).get("ssh-keys", "").splitlines():
                vm.worker.authorize(*line.split(":", 1))

    def _stop(self, vm, *, is_going):
        vm.is_up, vm.is_going = False, is_going
        self._enter(vm, "STOPPING")
        if vm.request:
            vm.request.has_failed = True

    def _remove(self, resource):
        resource.is_up = False
        del self.resources[resource.key]
        if resource.request:
            resource.request.nodes = [each for each in resource.request.nodes if each is not resource]


def _region(zone):
    return f"regions/{zone.rpartition('-')[0]}"


def _key(link):
    assert "projects/demo/" in link  # a bare name is refused
    return link.partition("projects/demo/")[2]


def _metadata(vm):
    return {each["key"]: each["value"] for each in vm.body.get("metadata", {}).get("items", ())}


def _errors(failures):
    return {"errors": [{key: value for key, value in each.items() if key != "status"} for each in failures]}


def _date(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%S.000+00:00", time.gmtime(seconds))
