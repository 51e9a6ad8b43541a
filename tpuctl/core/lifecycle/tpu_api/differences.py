"""How an existing TPU differs from an order. Its hardware and tier always count, and the rest only if it was given."""

from collections.abc import Iterator
from typing import Any

from tpuctl.core.cluster.listing import Tier
from tpuctl.core.cluster.model import Tpu, with_assumed_topology
from tpuctl.core.cluster.sources.tpu_api import inventory, resources
from tpuctl.core.errors import counted, quoted
from tpuctl.core.inputs.fields import Field
from tpuctl.core.lifecycle.order import Order
from tpuctl.core.lifecycle.tpu_api.bodies import node_body

# What people call each part of a node.
_SETTINGS = {
    "runtime version": ("runtimeVersion",),
    "network": ("networkConfig", "network"),
    "subnetwork": ("networkConfig", "subnetwork"),
    "service account": ("serviceAccount", "email"),
    "description": ("description",),
}


def of_node(node: Field, order: Order) -> tuple[str, ...]:
    tpu = with_assumed_topology(resources.read_node(node, addresses=False))
    reservation = node["schedulingConfig"]["reservationName"]
    return (*_in_hardware([tpu], inventory.tier_of_node(node), reservation, order), *_in_settings(node, order))


def of_request(request: Field, order: Order) -> tuple[str, ...]:
    slices, (_, node) = resources.read_planned_slices(request), resources.requested_nodes(request)[0]
    tier, reservation = inventory.tier_of_request(request), request["reservationName"]
    return (*_in_hardware(slices, tier, reservation, order), *_in_settings(node, order))


def _in_hardware(slices: list[Tpu], tier: Tier, reservation: Field, order: Order) -> Iterator[str]:
    size = order.size
    if len(slices) != order.slices:
        yield f"it has {counted(len(slices), 'slice')}, not {order.slices}"
    if other := next((tpu for tpu in slices if tpu.accelerator_type != size.accelerator_type), None):
        yield f"its type is {other.accelerator_type}, not {size.accelerator_type}"
    elif other := next((tpu for tpu in slices if size.topology not in (None, tpu.topology)), None):
        yield f"its topology is {other.topology}, not {size.topology}"
    if tier != order.tier:
        yield f"it is {tier}, not {order.tier}"
    elif order.spec.reservation not in (None, _last_part(reservation.value)):
        yield f"it is not in the reservation {order.spec.reservation}"


def _in_settings(node: Field, order: Order) -> Iterator[str]:
    said = Field(node_body(order), "the order")
    for noun, path in _SETTINGS.items():
        ours, theirs = said, node
        for key in path:
            ours, theirs = ours[key], theirs[key]
        compared = _last_part if path[0] == "networkConfig" else str  # the API may give a whole path for a name
        if ours and compared(ours.value) != compared(theirs.value):
            yield f"its {noun} is {quoted(theirs.value) if theirs else 'not set'}, not {quoted(ours.value)}"
    if order.spec.internal_ips and node["networkConfig"]["enableExternalIps"].flag():
        yield "it has external addresses"
    if order.spec.secure_boot and not node["shieldedInstanceConfig"]["enableSecureBoot"].flag():
        yield "it has no secure boot"
    for key, value in order.spec.labels.items():
        if _mapping(node["labels"]).get(key) != value:
            yield f"it lacks the label {key}={value}"
    for tag in set(order.spec.tags) - {each.text() for each in node["tags"].items()}:
        yield f"it lacks the tag {tag}"
    for scope in set(order.scopes) - {each.text() for each in node["serviceAccount"]["scope"].items()}:
        yield f"it lacks the scope {scope}"
    attached = {_last_part(each["sourceDisk"].value): each["mode"].value for each in node["dataDisks"].items()}
    for disk in order.disks:
        name = _last_part(disk.path)
        if name not in attached or (attached[name] == "READ_ONLY") != disk.is_read_only:
            yield f"it lacks the disk {name} as {'read-only' if disk.is_read_only else 'read-write'}"
    # Keys for ssh are added to the metadata later. Nothing of it is quoted.
    metadata = _mapping(node["metadata"])
    if any(metadata.get(key) != value for key, value in order.metadata.items() if key != "ssh-keys"):
        yield "its metadata or start-up script is another"


def _last_part(path: object) -> str:
    return str(path).rpartition("/")[2]


def _mapping(field: Field) -> dict[str, Any]:
    return field.value if isinstance(field.value, dict) else {}
