"""From a queued resource and its nodes, or a node by itself, to an allocation and how it differs from an order."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from tpuctl.core.backends.cloud_tpu import inventory, resources, states
from tpuctl.core.backends.cloud_tpu.bodies import node_body
from tpuctl.core.base.errors import counted, quoted
from tpuctl.core.cluster.listing import Tier
from tpuctl.core.cluster.model import OVER, Status, Tpu, with_assumed_topology
from tpuctl.core.cluster.targets import Target
from tpuctl.core.gcp.names import is_resource_id
from tpuctl.core.inputs.fields import Field
from tpuctl.core.provision import DELETE_AFTER_LABEL, OWNER_LABEL
from tpuctl.core.provision.order import Order
from tpuctl.core.provision.provider import Allocation

# How a request can be deleted. The API refuses that while it is making or taking away the nodes.
_REMOVALS: dict[Status, Literal["plain", "forced"]] = {
    "waiting": "plain",
    "dead": "plain",
    "ready": "forced",
    "unknown": "forced",
}
# What a node makes of its ACTIVE request, the gravest first. Only the request says who takes a node away, and says
# it later, so a node that is being deleted or cannot be seen is a reason to wait.
_OF_MEMBERS: dict[Status, Status] = {
    "dead": "dead",
    "stopped": "stopped",
    "unknown": "unknown",
    "deleting": "degraded",
    "degraded": "degraded",
    "new": "provisioning",
}
# What people call each part of a node.
_SETTINGS = {
    "runtime version": ("runtimeVersion",),
    "network": ("networkConfig", "network"),
    "subnetwork": ("networkConfig", "subnetwork"),
    "service account": ("serviceAccount", "email"),
    "description": ("description",),
}


def of_node(node: Field, target: Target, order: Order | None) -> Allocation:
    tpu = resources.read_node(node, addresses=False)
    status, state = _node_status(tpu)
    request, reservation = resources.request_of(node), node["schedulingConfig"]["reservationName"]
    part_of = replace(target, name=request, queued=True) if request else None
    # The labels on a slice of another request are that one's, and do not make the slice ours to delete by itself.
    labels = {} if part_of and part_of.name != target.name else tpu.labels
    return Allocation(
        target=target,
        status=status,
        state=state,
        identity=_identity(target, node, tpu.labels),
        removal=None if status == "deleting" else "plain",
        slices=(target,),
        hardware=tpu.accelerator_type or "",
        token=labels.get(OWNER_LABEL),
        delete_after=labels.get(DELETE_AFTER_LABEL),
        differences=_differences([with_assumed_topology(tpu)], inventory.tier_of_node(node), reservation, node, order),
        part_of=part_of,
    )


def is_slice_of(node: Allocation, request: Allocation) -> bool:
    """A node that names no request is taken for the slice of one that has made its nodes, and lists it."""
    if node.part_of:
        return node.part_of == request.target
    return node.target in request.slices and request.removal != "plain" and request.status != "new"


def members_of(request: Field, target: Target) -> tuple[Target, ...]:
    names = [name for name, _ in resources.requested_nodes(request)]
    if not all(map(is_resource_id, names)):
        raise request.error("has a node with a bad name")
    return tuple(replace(target, name=name, queued=False) for name in names)


def of_request(request: Field, target: Target, nodes: Mapping[str, Field], order: Order | None) -> Allocation:
    """`nodes` are by name, and count only if the request is ACTIVE."""
    state, members = resources.read_queued_resource(request).state, members_of(request, target)
    status = states.request_status(state)
    removal = _REMOVALS.get(status)
    by_person = resources.suspended_by(request, state) == "USER"
    slices = _slices_by_status(members, nodes) if state == states.ACTIVE else {}
    if gravest := next((each for each in _OF_MEMBERS if each in slices), None):
        status, state = _OF_MEMBERS[gravest], f"{state}, but {slices[gravest]}"
    present = [member for member in members if member.name in nodes]
    first, *_ = planned = resources.read_planned_slices(request)
    node = resources.requested_nodes(request)[0][1]
    return Allocation(
        target=target,
        status=status,
        state=state,
        identity=_identity(target, request, first.labels),
        removal=removal,
        slices=members,
        hardware=f"{f'{len(members)} x ' if len(members) > 1 else ''}{first.accelerator_type or ''}",
        token=first.labels.get(OWNER_LABEL),
        delete_after=first.labels.get(DELETE_AFTER_LABEL),
        ended_by="person" if by_person else "service",
        differences=_differences(planned, inventory.tier_of_request(request), request["reservationName"], node, order),
        lacks_a_slice=gravest == "deleting",
        has_survivors="dead" in slices and not slices.keys() <= set(OVER),
        term_ends=min(filter(None, (resources.term_end(nodes[each.name]) for each in present)), default=None),
    )


def _node_status(tpu: Tpu) -> tuple[Status, str]:
    """Other ill health does not count, since a job may cause that itself."""
    if tpu.state == states.READY and tpu.is_under_maintenance:
        return "degraded", "under maintenance"
    return states.node_status(tpu.state), str(tpu.state)


def _slices_by_status(members: Sequence[Target], nodes: Mapping[str, Field]) -> dict[Status, str]:
    """For each status that any slice has, the condition of the first."""
    found: dict[Status, str] = {}
    for member in members:
        node = nodes.get(member.name)
        status, state = _node_status(resources.read_node(node, addresses=False)) if node else ("deleting", "not there")
        found.setdefault(status, f"{member} is {state}")
    return found


def _identity(target: Target, resource: Field, labels: Mapping[str, str]) -> str:
    """A person can copy our label to a new TPU, but not its time of creation."""
    return f"{target.full_name} {resource['createTime'].value} {resource['id'].value} {labels.get(OWNER_LABEL)}"


def _differences(
    slices: list[Tpu], tier: Tier, reservation: Field, node: Field, order: Order | None
) -> tuple[str, ...]:
    """The hardware and the tier always count, and the rest only if the order gave it."""
    return (*_in_hardware(slices, tier, reservation, order), *_in_settings(node, order)) if order else ()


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
