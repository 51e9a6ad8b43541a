"""Readers for Compute Engine's resources, from the API or from a file. Its field names stay in this module."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tpuctl.core.backends.compute.failures import Failure, failures_in
from tpuctl.core.backends.compute.names import GROUPS, NAME, PLACE, VMS, Resource, parse_full_name, parse_link
from tpuctl.core.base.arguments import timestamp
from tpuctl.core.base.limits import MAX_DEVICES
from tpuctl.core.cluster.addresses import read_worker
from tpuctl.core.cluster.listing import Tier
from tpuctl.core.cluster.model import Worker
from tpuctl.core.hardware.catalog import HOST_SHAPE
from tpuctl.core.hardware.gke import chips_of_machine
from tpuctl.core.inputs.fields import Field

# What is asked for of each VM. Disks and the like would be most of a reply.
VM_FIELDS = (
    "id,name,zone,machineType,status,statusMessage,creationTimestamp,labels,metadata,scheduling,resourceStatus,"
    "networkInterfaces(networkIP,accessConfigs/natIP)"
)
GUEST_ATTRIBUTES = "enable-guest-attributes"  # a key of the metadata
_TIERS: dict[str, Tier] = {"SPOT": "spot", "FLEX_START": "flex-start", "RESERVATION_BOUND": "reserved"}


class Machine(NamedTuple):
    """What a VM has in common with the template that it is made from. `metadata` holds secrets, and is never shown."""

    machine_type: str
    tier: Tier
    labels: Mapping[str, str]
    metadata: Mapping[str, str]

    @property
    def chips(self) -> int | None:
        return chips_of_machine(self.machine_type)

    @property
    def may_be_part_of_a_slice(self) -> bool:
        """Only hosts of 2x2 chips are ever joined."""
        return self.chips == math.prod(HOST_SHAPE)

    @property
    def is_gke_node(self) -> bool:
        return "kube-labels" in self.metadata or "goog-gke-node" in self.labels


class Vm(NamedTuple):
    resource: Resource
    machine: Machine
    id: str | None
    status: str
    reason: str | None
    maintenance: str | None
    created: str | None
    group: Resource | None
    interfaces: Field  # read only once it runs: until then, it may have no address
    term_ends: float | None = None  # when it is due to be taken back, in seconds since 1970

    def worker(self, number: int) -> Worker:
        if not (interfaces := self.interfaces.items()):
            raise self.interfaces.expected("a list of networks")
        external = next((each["natIP"] for each in interfaces[0]["accessConfigs"].items()), None)
        absent = self.interfaces.with_value(None)
        addresses = {"internal": interfaces[0]["networkIP"], "external": external or absent}
        return read_worker(number, **addresses, port=absent, name=self.resource.name)


class Group(NamedTuple):
    """`topologies` are those that are applied to its VMs, each with its state."""

    resource: Resource
    size: int
    topologies: tuple[tuple[str, str | None], ...]
    is_filling: bool = False  # its VMs are being made all at once
    failures: tuple[Failure, ...] = ()
    policy: Resource | None = None
    template: Resource | None = None
    may_have_tpus: bool = True  # as far as can be told with no VM and no template
    created: str | None = None

    def is_in(self, state: str) -> bool:
        return any(each == state for _, each in self.topologies)


class Member(NamedTuple):
    """A group's record of one of its VMs, which may not exist yet."""

    name: str
    scope: str | None
    status: str | None = None
    action: str | None = None
    failures: tuple[Failure, ...] = ()


class Policy(NamedTuple):
    topology: str | None
    connects_chips: bool = True


class Page(NamedTuple):
    """Part of a list. `unreachable` names the zones and regions that it may be missing."""

    records: list[Field]
    unreachable: list[str]


def read_page(reply: Field, collection: str) -> Page:
    """Of one scope; or of them all, in which case `items` has an entry for each."""
    if reply["error"]:
        raise reply.error("is an error, and not a list")
    unreachable = [scope.text() for scope in reply["unreachables"].items()]
    if isinstance(reply["items"].value, dict):
        scopes = reply["items"].entries()
        records = [record for _, scope in scopes for record in scope[collection].items()]
        unreachable += [name for name, scope in scopes if scope["warning"]["code"].value == "UNREACHABLE"]
    else:
        records = reply["items"].items()
    return Page(records, [scope.rpartition("/")[2] for scope in unreachable])


def joined(pages: Iterable[Page]) -> Page:
    """A list that changes while it is read may have a resource on two pages. The later one is the newer."""
    by_name: dict[str, Field] = {}
    unreachable: set[str] = set()
    for page in pages:
        by_name.update((str([each[key].value for key in ("name", "zone", "region")]), each) for each in page.records)
        unreachable.update(page.unreachable)
    return Page(list(by_name.values()), sorted(unreachable))


def has_tpus(vm: Field) -> bool:
    """Nothing more is read of the other VMs."""
    return chips_of_machine(machine_type_of(vm)) is not None


def machine_type_of(record: Field) -> str:
    return record["machineType"].text().rpartition("/")[2].lower()


def resource_of(record: Field, collection: str) -> Resource:
    """From its name and its place, which is a link unless gcloud was told to shorten it."""
    name, kind = record["name"].text(), "region" if record["region"] and not record["zone"] else "zone"
    if not re.fullmatch(NAME, name):
        raise record["name"].expected("the name of a VM or a group")
    place = record[kind].text()
    if match := re.fullmatch(PLACE, place):
        return Resource(match["project"], match["scope"], collection, name)
    if not re.fullmatch(NAME, place.lower()):
        raise record[kind].expected(f"a {kind}")
    return Resource(None, f"{kind}s/{place.lower()}", collection, name)


def read_vm(record: Field) -> Vm:
    resource, machine = resource_of(record, VMS), read_machine(record)
    maker = parse_full_name(machine.metadata.get("created-by", "").strip())
    upcoming = record["resourceStatus"]["upcomingMaintenance"]
    term_end = record["resourceStatus"]["scheduling"]["terminationTimestamp"]
    return Vm(
        resource=resource,
        machine=machine,
        id=record["id"].optional_text(),
        status=record["status"].text().upper(),
        reason=record["statusMessage"].optional_text(),
        maintenance=upcoming["windowStartTime"].optional_text() or upcoming["maintenanceStatus"].optional_text(),
        created=record["creationTimestamp"].optional_text(),
        group=maker and maker._replace(project=resource.project),  # the metadata has the project's number
        interfaces=record["networkInterfaces"],
        term_ends=timestamp(term_end.text()) if term_end else None,
    )


def read_machine(record: Field) -> Machine:
    """From a VM, or from the `properties` of a template."""
    scheduling = record["scheduling"]
    tier = _TIERS.get((scheduling["provisioningModel"].optional_text() or "").upper(), "on-demand")
    if tier == "on-demand" and scheduling["preemptible"].flag():
        tier = "spot"
    elif tier == "on-demand" and record["resourceStatus"]["reservationConsumptionInfo"]["consumedReservation"]:
        tier = "reserved"
    return Machine(machine_type_of(record), tier, record["labels"].texts(), read_metadata(record))


def read_template(record: Field) -> Machine:
    return read_machine(record["properties"])


def read_metadata(record: Field) -> dict[str, str]:
    """Exactly as it is, since it may be written back. No error quotes it."""
    field = record["metadata"]
    items = (field["items"].value or []) if isinstance(field.value, dict) else field.value or []
    if not (isinstance(items, list) and all(isinstance(item, dict) for item in items)):
        raise field.error("is not a list of keys and values")
    pairs = ((item["key"].text(), item["value"].value) for item in field.with_value(items).items())
    return {key: "" if value is None else str(value) for key, value in pairs}


def read_group(record: Field) -> Group:
    status = record["status"]
    applied, bulk = status["appliedAcceleratorTopologies"].items(), status["bulkInstanceOperation"]
    # The discovery document has the last check's errors in `error`, and Google's example has them beside it.
    check = bulk["lastProgressCheck"]
    failures = failures_in(*(each["stateDetails"]["error"] for each in applied), check["error"], check)
    policy = _link(record["resourcePolicies"]["workloadPolicy"])
    templates = [record["instanceTemplate"], *(version["instanceTemplate"] for version in record["versions"].items())]
    return Group(
        resource=resource_of(record, GROUPS),
        size=record["targetSize"].integer(0, MAX_DEVICES) if record["targetSize"] else 0,
        topologies=tuple((each["acceleratorTopology"].text().lower(), _word(each["state"])) for each in applied),
        is_filling=bulk["inProgress"].flag(),
        failures=tuple(failures),
        policy=policy,
        template=next(filter(None, map(_link, templates)), None),
        may_have_tpus=bool(applied or policy or status["currentInstanceStatuses"] or bulk),
        created=record["creationTimestamp"].optional_text(),
    )


def read_member(record: Field) -> Member:
    vm = _link(record["instance"])
    return Member(
        name=vm.name if vm else record["name"].optional_text() or "",
        scope=vm.scope if vm else None,
        status=_word(record["instanceStatus"]),
        action=_word(record["currentAction"]),
        failures=tuple(failures_in(record["lastAttempt"]["errors"])),
    )


def read_policy(record: Field) -> Policy:
    workload = record["workloadPolicy"]
    topology = workload["acceleratorTopology"].optional_text()
    return Policy(topology and topology.lower(), _word(workload["acceleratorTopologyMode"]) != "PROVISION_ONLY")


def _word(field: Field) -> str | None:
    return field.text().upper() if field else None


def _link(field: Field) -> Resource | None:
    resource = parse_link(field.text()) if field else None
    if field and not resource:
        raise field.expected("the link of a resource")
    return resource
