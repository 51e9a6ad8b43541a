"""Readers for the Cloud TPU API's Node, QueuedResource and pages of them. Its field names stay in this module."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from tpuctl.core.backends.cloud_tpu.states import ACTIVE, READY, UNSPECIFIED
from tpuctl.core.backends.secrets import without_metadata
from tpuctl.core.base.arguments import timestamp
from tpuctl.core.base.limits import MAX_DEVICES, MAX_SLICES
from tpuctl.core.cluster import TPU_API
from tpuctl.core.cluster.addresses import read_worker
from tpuctl.core.cluster.model import Tpu, Worker, with_assumed_topology
from tpuctl.core.cluster.targets import Target, parse_target
from tpuctl.core.hardware.catalog import find_accelerator
from tpuctl.core.hardware.generations import find_generation
from tpuctl.core.inputs.fields import Field


class QueuedResource(NamedTuple):
    """`node_names` is empty unless it is ACTIVE, and `reason` says why one failed."""

    state: str
    reason: str | None
    node_names: tuple[str, ...]


class Page(NamedTuple):
    """Part of a list. `unreachable` names the zones that it may be missing."""

    resources: list[Field]
    unreachable: list[str]
    next_token: str | None


def is_page(document: Field) -> bool:
    return any(key in document for key in ("nodes", "queuedResources", "unreachable"))


def read_page(reply: Field) -> Page:
    if reply["error"] or (reply.value and not is_page(reply) and not reply["nextPageToken"]):
        raise reply.error("is an error, and not a list" if reply["error"] else "is not a list of TPUs")
    return Page(
        resources=reply["nodes"].items() + reply["queuedResources"].items(),
        unreachable=[zone.text().rpartition("/")[2] for zone in reply["unreachable"].items()],
        next_token=reply["nextPageToken"].optional_text(),
    )


def joined(pages: Iterable[Page]) -> Page:
    """A list that changes while it is read may have a resource on two pages. The later one is the newer."""
    by_name: dict[object, Field] = {}
    unreachable: set[str] = set()
    for page in pages:
        by_name.update((raw_name(resource) or len(by_name), resource) for resource in page.resources)
        unreachable.update(page.unreachable)
    return Page(list(by_name.values()), sorted(unreachable), next_token=None)


def raw_name(resource: Field) -> str | None:
    """The full name as the API gave it, even where nothing else can be read."""
    name = resource.value.get("name") if isinstance(resource.value, dict) else None
    return name if isinstance(name, str) else None


def short_name(resource: Field) -> str:
    return (raw_name(resource) or "").rpartition("/")[2]


def is_resource(document: Field) -> bool:
    return "networkEndpoints" in document or ("name" in document and "state" in document)


def target_of(resource: Field) -> Target:
    """The name and place of a node or a queued resource. Only the second has a mapping for its state."""
    return parse_target(resource["name"].text(), queued=isinstance(resource["state"].value, dict))


def check_has_state(node: Field) -> None:
    """The API leaves out an unspecified state, but a file without one has more likely been cut down."""
    if not node["state"]:
        raise node["state"].expected(f"a state such as {READY}")


def read_node(node: Field, *, addresses: bool = True) -> Tpu:
    """Addresses are read only from a READY node: in other states they may be missing or stale."""
    target = target_of(node)
    state = (node["state"].optional_text() or UNSPECIFIED).upper()
    health = (node["health"].optional_text() or "").upper()
    accelerator_type, topology = _hardware(node)
    symptoms = [(_symptom(symptom), _worker_with(symptom)) for symptom in node["symptoms"].items()]
    # A healthy node may still carry the description of an old fault.
    description = node["healthDescription"].optional_text() or ""
    if description and health != "HEALTHY":
        symptoms.insert(0, (description, None))
    return Tpu(
        name=target.name,
        project=target.project,
        zone=target.zone,
        state=state,
        health=None if health in ("", "HEALTH_UNSPECIFIED") else health,
        accelerator_type=accelerator_type,
        topology=topology,
        workers=_workers(node) if addresses and state == READY else (),
        symptoms=tuple(text for text, _ in symptoms),
        symptom_workers=tuple(worker for _, worker in symptoms),
        spot=is_spot(node["schedulingConfig"]),
        maintenance=_maintenance(node["upcomingMaintenance"]),
        labels=node["labels"].texts(),
        is_in_multislice=node["multisliceNode"].flag(),
        id=node["id"].optional_text(),
        source=TPU_API,
        is_under_maintenance=health == "UNHEALTHY_MAINTENANCE",
        last_maintenance=timestamp(description) if "maintenance event" in description else None,
    )


def term_end(node: Field) -> float | None:
    """When a flex-start node is to be taken back. Only v2alpha1 says."""
    return timestamp(node["schedulingConfig"]["terminationTimestamp"].optional_text())


def worker_count(node: Field) -> int:
    """In any state."""
    return len(_endpoints(node)) // _network_count(node)


def read_queued_resource(resource: Field) -> QueuedResource:
    status = resource["state"]
    state = (status["state"].optional_text() or UNSPECIFIED).upper()
    node_names = tuple(name for name, _ in requested_nodes(resource)) if state == ACTIVE else ()
    reason = status["failedData"]["error"]["message"].optional_text()
    return QueuedResource(state, reason and without_metadata(reason, requested_metadata(resource)), node_names)


def suspended_by(resource: Field, state: str) -> str | None:
    """USER or SERVICE, for a queued resource whose nodes are being taken away or have been."""
    return resource["state"]["stateInitiator"].optional_text() if state in ("SUSPENDING", "SUSPENDED") else None


def request_of(node: Field) -> str | None:
    """The name of the queued resource that a node came from."""
    full_name = node["queuedResource"].optional_text()
    return full_name and parse_target(full_name).name


def requested_metadata(resource: Field) -> list[str]:
    """The values of a queued resource's metadata."""
    maps = (spec["node"]["metadata"].value for spec in resource["tpu"]["nodeSpec"].items())
    return [str(value) for metadata in maps if isinstance(metadata, dict) for value in metadata.values()]


def read_planned_slices(resource: Field) -> list[Tpu]:
    """The slices that a queued resource asks for, in any state."""
    planned = []
    for name, node in requested_nodes(resource):
        accelerator_type, topology = _hardware(node)
        tpu = Tpu(workers=(), name=name, accelerator_type=accelerator_type, topology=topology, phase="pending")
        planned.append(with_assumed_topology(replace(tpu, labels=node["labels"].texts())))
    return planned


def requested_nodes(resource: Field) -> list[tuple[str, Field]]:
    """Each node's name, and what is asked of it."""
    specs = resource["tpu"]["nodeSpec"]
    nodes: list[tuple[str, Field]] = []
    for spec in specs.items():
        if multislice := spec["multisliceParams"] or spec["multiNodeParams"]:  # the second is v2alpha1's
            prefix = multislice["nodeIdPrefix"].optional_text() or target_of(resource).name
            count = multislice["nodeCount"].integer(1, MAX_SLICES - len(nodes))
            nodes += [(f"{prefix}-{number}", spec["node"]) for number in range(count)]
        else:
            nodes.append((spec["nodeId"].text(), spec["node"]))
    if not nodes:
        raise specs.expected("a list of nodes")
    return nodes


def _network_count(node: Field) -> int:
    return len(node["networkConfigs"].items()) or 1


def _endpoints(node: Field) -> list[Field]:
    """A v1 node may have no list, and only one address and port of its own."""
    return node["networkEndpoints"].items(MAX_DEVICES) or ([node] if node["ipAddress"] else [])


def _workers(node: Field) -> tuple[Worker, ...]:
    """A worker's number is its position, so the order is kept. With k networks, it has k endpoints side by side."""
    endpoints, networks = _endpoints(node), _network_count(node)
    if not endpoints:
        raise node["networkEndpoints"].error(f"is missing, though the TPU is {READY}")
    if len(endpoints) % networks:
        problem = f"has {len(endpoints)} entries, which is not a multiple of {networks} networks"
        raise node["networkEndpoints"].error(problem)
    return tuple(
        read_worker(number, internal=each["ipAddress"], external=each["accessConfig"]["externalIp"], port=each["port"])
        for number, each in enumerate(endpoints[::networks])
    )


def _hardware(node: Field) -> tuple[str | None, str | None]:
    """The type and the topology. A node made from a generation and a topology may have no type."""
    topology = node["acceleratorConfig"]["topology"].optional_text()
    accelerator_type = node["acceleratorType"].optional_text()
    if topology and not accelerator_type:
        generation = find_generation(node["acceleratorConfig"]["type"].optional_text() or "")
        accelerator_type = find_accelerator(generation.name, topology, reported=True).name if generation else None
    return accelerator_type and accelerator_type.lower(), topology and topology.lower()


def is_spot(scheduling: Field) -> bool:
    model = (scheduling["provisioningModel"].optional_text() or "").upper()
    return model == "SPOT" or scheduling["spot"].flag() or scheduling["preemptible"].flag()


def _symptom(symptom: Field) -> str:
    text = symptom["symptomType"].optional_text() or "a symptom"
    if symptom["workerId"]:
        text += f" on worker {symptom['workerId'].text()}"
    if symptom["details"]:
        text += f" ({symptom['details'].text()})"
    return text


def _worker_with(symptom: Field) -> int | None:
    worker = symptom["workerId"].optional_text() or ""
    return int(worker) if re.fullmatch("[0-9]{1,6}", worker) else None


def _maintenance(upcoming: Field) -> str | None:
    """The most exact thing that is said of it."""
    for key in ("windowStartTime", "maintenanceStatus", "type"):
        if upcoming[key]:
            return upcoming[key].text()
    return None
