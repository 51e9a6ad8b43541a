"""The Cloud TPU API's Node and QueuedResource. Its field names stay in this module."""

from dataclasses import dataclass

from tpuctl.core.cluster.addresses import read_worker
from tpuctl.core.cluster.model import Tpu, Worker
from tpuctl.core.cluster.targets import Target, split_name
from tpuctl.core.hardware.catalog import find_accelerator
from tpuctl.core.hardware.generations import find_generation
from tpuctl.core.inputs.fields import Field
from tpuctl.core.limits import MAX_DEVICES, MAX_SLICES

UNSPECIFIED = "STATE_UNSPECIFIED"  # the API leaves this value out
NODE_STATES = (
    *("READY", "CREATING", "STARTING", "RESTARTING", "REIMAGING", "REPAIRING", "STOPPING", "STOPPED"),
    *("PREEMPTED", "TERMINATED", "DELETING", "HIDING", "HIDDEN", "UNHIDING", "UNKNOWN", UNSPECIFIED),
)


@dataclass(frozen=True)
class QueuedResource:
    state: str
    reason: str | None
    node_names: tuple[str, ...]


@dataclass(frozen=True)
class Page:
    resources: list[Field]
    unreachable: list[str]
    next_token: str | None


def is_page(document: Field) -> bool:
    return any(key in document for key in ("nodes", "queuedResources", "unreachable"))


def read_page(reply: Field) -> Page:
    return Page(
        reply["nodes"].items() + reply["queuedResources"].items(),
        [zone.text().rpartition("/")[2] for zone in reply["unreachable"].items()],
        reply["nextPageToken"].optional_text(),
    )


def is_resource(document: Field) -> bool:
    return "networkEndpoints" in document or ("name" in document and "state" in document)


def identify(resource: Field) -> Target:
    return split_name(resource["name"].text(), queued=isinstance(resource["state"].value, dict))


def read_node(node: Field, *, addresses: bool = True) -> Tpu:
    """Addresses are read only from a READY node: in other states they may be missing or stale."""
    place = identify(node)
    state = (node["state"].optional_text() or UNSPECIFIED).upper()
    health = (node["health"].optional_text() or "").upper()
    topology = node["acceleratorConfig"]["topology"].optional_text()
    symptoms = [_symptom(symptom) for symptom in node["symptoms"].items()]
    # A healthy node may still carry the description of an old fault.
    if node["healthDescription"] and health != "HEALTHY":
        symptoms.insert(0, node["healthDescription"].text())
    scheduling = node["schedulingConfig"]
    is_spot = (scheduling["provisioningModel"].optional_text() or "").upper() == "SPOT"
    return Tpu(
        name=place.name,
        project=place.project,
        zone=place.zone,
        state=state,
        health=None if health in ("", "HEALTH_UNSPECIFIED") else health,
        accelerator_type=(node["acceleratorType"].optional_text() or _type_of(node, topology) or "").lower() or None,
        topology=topology and topology.lower(),
        workers=_workers(node) if addresses and state == "READY" else (),
        symptoms=tuple(symptoms),
        spot=is_spot or scheduling["spot"].flag() or scheduling["preemptible"].flag(),
        maintenance=_maintenance(node["upcomingMaintenance"]),
        labels={key: value.optional_text() or "" for key, value in node["labels"].entries()},
    )


def has_state(node: Field) -> bool:
    return bool(node["state"])


def count_workers(node: Field) -> int:
    """In any state, and whether or not they have addresses yet."""
    return len(node["networkEndpoints"].items()) // _networks(node) or int(bool(node["ipAddress"]))


def read_queued_resource(resource: Field) -> QueuedResource:
    status = resource["state"]
    state = (status["state"].optional_text() or UNSPECIFIED).upper()
    names: list[str] = []
    for spec in resource["tpu"]["nodeSpec"].items() if state == "ACTIVE" else ():
        if many := spec["multisliceParams"] or spec["multiNodeParams"]:
            prefix = many["nodeIdPrefix"].optional_text() or identify(resource).name
            names += [f"{prefix}-{number}" for number in range(many["nodeCount"].integer(1, MAX_SLICES - len(names)))]
        else:
            names.append(spec["nodeId"].text())
    if state == "ACTIVE" and not names:
        raise resource["tpu"]["nodeSpec"].expected("a list of nodes")
    return QueuedResource(state, status["failedData"]["error"]["message"].optional_text(), tuple(names))


def _networks(node: Field) -> int:
    return len(node["networkConfigs"].items()) or 1


def _workers(node: Field) -> tuple[Worker, ...]:
    """A worker's number is its position, so the order is kept. With k networks, it has k endpoints side by side."""
    listed = node["networkEndpoints"]
    endpoints = listed.items(MAX_DEVICES) or ([node] if node["ipAddress"] else [])
    if not endpoints:
        raise listed.error("is missing, though the TPU is READY")
    if len(endpoints) % _networks(node):
        raise listed.error(f"has {len(endpoints)} entries, which is not a multiple of {_networks(node)} networks")
    workers = []
    for number, endpoint in enumerate(endpoints[:: _networks(node)]):
        workers.append(
            read_worker(number, endpoint["ipAddress"], endpoint["accessConfig"]["externalIp"], endpoint["port"])
        )
    return tuple(workers)


def _type_of(node: Field, topology: str | None) -> str | None:
    """A node made from a generation and a topology may have no type."""
    generation = find_generation(node["acceleratorConfig"]["type"].optional_text() or "")
    return find_accelerator(generation.name, topology, reported=True).name if generation and topology else None


def _symptom(symptom: Field) -> str:
    kind = symptom["symptomType"].optional_text() or "a symptom"
    where = f" on worker {symptom['workerId'].text()}" if symptom["workerId"] else ""
    return f"{kind}{where}" + (f" ({symptom['details'].text()})" if symptom["details"] else "")


def _maintenance(upcoming: Field) -> str | None:
    said = (upcoming[key].optional_text() for key in ("windowStartTime", "maintenanceStatus", "type"))
    return next(filter(None, said), None)
