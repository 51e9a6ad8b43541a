"""A fake Compute Engine, served by the fake cloud.

Each request's method, path, parameters, `fields` and body are checked against the discovery document, and so is each
reply. Filters and `fields` are applied, so a client that reads what it did not ask for gets nothing.
"""

import copy
import json
import re
import zlib
from functools import cache

from tests.support.cloud import ZONE, Fault, discovery, validator

LINKS = "https://www.googleapis.com/compute/v1/projects/demo"
REGION = "us-east5"
SECRET = "the-secret"
SWITCHED_OFF = Fault(
    403, "Cloud TPU API has not been used in project demo before or it is disabled.", "SERVICE_DISABLED"
)
FORBIDDEN = Fault(403, "Required 'compute.instances.get' permission for 'projects/demo'", "forbidden")
_UNDECLARED = {"returnPartialSuccess"}  # the document's prose recommends it, and gcloud sends it


def vm(name, address="10.0.0.9", zone=ZONE, machine="ct6e-standard-4t", status="RUNNING", metadata=None, **fields):
    items = {"startup-script": SECRET} | (metadata or {})
    network = {"networkIP": address, "accessConfigs": [{"natIP": f"203.0.113.{address.split('.')[-1]}"}]}
    return {
        "kind": "compute#instance",
        "id": str(zlib.crc32(name.encode())),
        "name": name,
        "selfLink": f"{LINKS}/zones/{zone}/instances/{name}",
        "zone": f"{LINKS}/zones/{zone}",
        "machineType": f"{LINKS}/zones/{zone}/machineTypes/{machine}",
        "status": status,
        "networkInterfaces": [{"name": "nic0", **(network if status == "RUNNING" else {})}],
        "metadata": {"fingerprint": "AAAA", "items": [{"key": key, "value": value} for key, value in items.items()]},
        "disks": [{"boot": True, "deviceName": "persistent-disk-0"}],
        **fields,
    }


def errors(message):
    return {"errors": [{"code": "ZONE_RESOURCE_POOL_EXHAUSTED", "message": message}]}


class Group:
    """A group with its VMs, policy and template, as plain documents that a test may change.

    Members are named and listed out of order, as real ones are.
    """

    def __init__(self, name, size=4, topology="4x4", *, scope=f"zones/{ZONE}", zone=ZONE, addresses=None, **of_vms):
        addresses = addresses or [f"10.0.{1 + number // 200}.{number % 200 + 2}" for number in range(size)]
        made_by = {"created-by": f"projects/123456/{scope}/instanceGroupManagers/{name}"} | of_vms.pop("metadata", {})
        self.vms = [
            vm(f"{name}-{zlib.crc32(b'%d' % number):08x}", address, zone, metadata=made_by, **copy.deepcopy(of_vms))
            for number, address in enumerate(addresses)
        ]
        self.actions = {}  # by a VM's name
        self.unborn = []  # members that have no VM yet
        self.policy = topology and {
            "kind": "compute#resourcePolicy",
            "name": f"{name}-policy",
            "selfLink": f"{LINKS}/regions/{REGION}/resourcePolicies/{name}-policy",
            "workloadPolicy": {"type": "HIGH_THROUGHPUT", "acceleratorTopology": topology},
        }
        example = vm("example", metadata=made_by, **of_vms)
        self.template = {
            "kind": "compute#instanceTemplate",
            "name": f"{name}-template",
            "selfLink": f"{LINKS}/global/instanceTemplates/{name}-template",
            "properties": {key: example[key] for key in ("metadata", "scheduling") if key in example}
            | {"machineType": example["machineType"].rpartition("/")[2]},
        }
        self.status = {"isStable": True}
        self.manager = {
            "kind": "compute#instanceGroupManager",
            "name": name,
            "selfLink": f"{LINKS}/{scope}/instanceGroupManagers/{name}",
            scope.partition("s/")[0]: f"{LINKS}/{scope}",
            "baseInstanceName": name,
            "instanceGroup": f"{LINKS}/{scope}/instanceGroups/{name}",
            "instanceTemplate": self.template["selfLink"],
            "targetSize": size,
            "status": self.status,
        }
        if topology:
            self.applied = {"acceleratorTopology": topology, "state": "ACTIVE"}
            self.status["appliedAcceleratorTopologies"] = [self.applied]
            self.manager["resourcePolicies"] = {"workloadPolicy": self.policy["selfLink"]}

    @property
    def members(self):
        return [
            {
                "name": each["name"],
                "instance": each["selfLink"],
                "instanceStatus": each["status"],
                "currentAction": self.actions.get(each["name"], "NONE"),
            }
            for each in self.vms
        ] + self.unborn

    @property
    def names(self):
        return [each["name"] for each in self.vms]

    def tell(self, key, values):
        """Give each VM an item of metadata."""
        for each, value in zip(self.vms, values, strict=True):
            each["metadata"]["items"].append({"key": key, "value": str(value)})


class FakeCompute:
    """`faults` has a reply for each pattern of "METHOD path" that should fail, and `workers` an sshd for each VM."""

    def __init__(self, cloud=None):
        self.vms, self.groups = [], []
        self.faults = {}
        self.unreachable = []
        self.page_size = 500
        self.workers = {}
        self.writes = []
        self.asked = []
        self._checked = set()
        if cloud:
            self.serve_at(cloud)

    def serve_at(self, cloud):
        self.env = {"CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE": f"{cloud.url}/compute/v1/"}
        cloud.routes = {r"(GET|POST|DELETE) /compute/v1/(projects/[^/]+/.+)": self._answer, **cloud.routes}
        return self

    def add(self, thing):
        (self.groups if isinstance(thing, Group) else self.vms).append(thing)
        return thing

    def _answer(self, match, query, body):
        self.asked.append(asked := f"{match[1]} {match[2].removeprefix('projects/demo/')}")
        fault = next((fault for pattern, fault in self.faults.items() if re.search(pattern, asked)), None)
        return self.checked(*match.groups(), query, body, lambda path: fault or self._reply(path, query, body))

    def checked(self, verb, path, query, body, answer):
        method = _method(verb, path)
        assert query.keys() <= {*method["parameters"], *discovery("compute", "v1")["parameters"], *_UNDECLARED}
        if "request" in method:
            self._check(body, method["request"]["$ref"])
        reply = answer(path.removeprefix("projects/demo/"))
        if not isinstance(reply, dict):
            return reply
        self._check(reply, method["response"]["$ref"])
        if "fields" in query:
            mask = _mask(query["fields"])
            _check_mask(mask, method["response"])
            return _masked(reply, mask)
        return reply

    def _check(self, document, schema):
        if (key := (schema, json.dumps(document))) not in self._checked:
            validator("v1", schema, "compute").validate(document)
            self._checked.add(key)

    def _reply(self, path, query, body):
        documents = [*self.vms]
        for group in self.groups:
            documents += filter(None, [*group.vms, group.manager, group.policy, group.template])
        by_path = {each["selfLink"].removeprefix(f"{LINKS}/"): each for each in documents}
        parent, _, last = path.rpartition("/")
        if last == "listManagedInstances":
            group = next((each for each in self.groups if each.manager is by_path.get(parent)), None)
            return group and self._page(group.members, query, "managedInstances")
        if last == "getGuestAttributes":
            kind, key = self.workers[by_path[parent]["name"]].host_key.split()
            return {"queryValue": {"items": [{"namespace": "hostkeys", "key": kind, "value": key}]}}
        if last == "setMetadata":
            return self._set_metadata(by_path[parent], body)
        if parent.endswith("/operations"):
            return {"name": last, "status": "DONE"}
        return self._read(by_path, path, query)

    def _read(self, by_path, path, query):
        """A resource, or a list of them."""
        parent, _, last = path.rpartition("/")
        if last == "listErrors":
            return {} if parent in by_path else None
        if parent == "aggregated":
            return self._everywhere(by_path, last, query)
        if parent == "global" or (path.count("/") == 2 and not path.startswith("global/")):
            return self._page([each for name, each in by_path.items() if name.startswith(f"{path}/")], query, "items")
        return by_path.get(path)

    def _page(self, records, query, key):
        records = [each for each in records if _passes(each, query.get("filter"))]
        start = int(query.get("pageToken", 0))
        end = start + self.page_size
        page = {key: records[start:end], "nextPageToken": str(end) if end < len(records) else ""}
        return {name: value for name, value in page.items() if value}

    def _everywhere(self, by_path, collection, query):
        if self.unreachable and query.get("returnPartialSuccess", "").lower() != "true":
            return Fault(503)
        page = self._page([each for name, each in by_path.items() if f"/{collection}/" in name], query, "items")
        items = {"zones/asia-east1-c": {"warning": {"code": "NO_RESULTS_ON_PAGE"}}}
        for each in page.get("items", []):
            scope = each["selfLink"].removeprefix(f"{LINKS}/").rsplit("/", 2)[0]
            items.setdefault(scope, {}).setdefault(collection, []).append(each)
        says_so = self.unreachable and collection != "instanceTemplates"  # whose list has no such field
        return page | {"items": items} | ({"unreachables": self.unreachable} if says_so else {})

    def _set_metadata(self, record, body):
        """It also plays the guest agent, which puts a key in place."""
        if body["fingerprint"] != record["metadata"]["fingerprint"]:
            return Fault(412, "Supplied fingerprint does not match current metadata fingerprint.")
        self.writes.append(record["name"])
        record["metadata"] = body | {"fingerprint": f"BBB{len(self.writes)}"}
        for line in next(item["value"] for item in body["items"] if item["key"] == "ssh-keys").splitlines():
            self.workers[record["name"]].authorize(*line.split(":", 1))
        return {"name": f"operation-{len(self.writes)}", "status": "RUNNING"}


@cache
def _methods():
    resources = discovery("compute", "v1")["resources"].values()
    methods = (method for resource in resources for method in resource.get("methods", {}).values())
    return {(each["httpMethod"], re.sub(r"\{[^}]*\}", "*", each["path"])): each for each in methods}


def _method(verb, path):
    """A path has a name after each collection, except in `global` and `aggregated`."""
    parts = path.replace("images/family/", "images/").split("/")
    named = {1, *range(4 if parts[2] in ("global", "aggregated") else 3, len(parts), 2)}
    return _methods()[verb, "/".join("*" if place in named else part for place, part in enumerate(parts))]


def _passes(record, expression):
    if not expression:
        return True
    key, operator, value = re.fullmatch(r"(\w+)( eq | ?= ?)(.*)", expression).groups()
    return re.fullmatch(value, record[key]) if operator == " eq " else record[key] == value.strip('"')


def _mask(text):
    """`a/b,c(d,e)` as {"a": {"b": {}}, "c": {"d": {}, "e": {}}}."""
    opened = [{}]
    for word, mark in re.findall(r"([\w/*]*)([(),]|$)", text):
        node = opened[-1]
        for key in filter(None, word.split("/")):
            node = node.setdefault(key, {})
        if mark == "(":
            opened.append(node)
        elif mark == ")":
            opened.pop()
    return opened[0]


def _check_mask(mask, schema):
    while "$ref" in schema or "items" in schema:
        schema = schema.get("items") or discovery("compute", "v1")["schemas"][schema["$ref"]]
    for key, inner in mask.items():
        _check_mask(inner, schema["additionalProperties"] if key == "*" else schema["properties"][key])


def _masked(value, mask):
    if isinstance(value, list):
        return [_masked(item, mask) for item in value]
    if not mask:
        return value
    return {key: _masked(value[key], mask.get(key, mask.get("*"))) for key in value if key in mask or "*" in mask}
