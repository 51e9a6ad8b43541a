"""From a queued resource and its nodes, or a node by itself, to an allocation and how it differs from an order."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from tpuctl.core.backends.cloud_tpu import inventory, resources, states
from tpuctl.core.cluster.listing import Tier
from tpuctl.core.cluster.model import OVER, Status, Tpu, with_assumed_topology
from tpuctl.core.cluster.targets import Target
from tpuctl.core.gcp.names import is_resource_id
from tpuctl.core.inputs.fields import Field
from tpuctl.core.provision import DELETE_AFTER_LABEL, OWNER_LABEL
from tpuctl.core.provision.differences import Setup, differences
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


def of_node(node: Field, target: Target, orders: Sequence[Order]) -> Allocation:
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
        differences=_differences([with_assumed_topology(tpu)], inventory.tier_of_node(node), reservation, node, orders),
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


def of_request(request: Field, target: Target, nodes: Mapping[str, Field], orders: Sequence[Order]) -> Allocation:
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
    labels = first.labels or (nodes[present[0].name]["labels"].texts() if present else {})  # which it may not echo
    return Allocation(
        target=target,
        status=status,
        state=state,
        identity=_identity(target, request, first.labels),
        removal=removal,
        slices=members,
        hardware=f"{f'{len(members)} x ' if len(members) > 1 else ''}{first.accelerator_type or ''}",
        token=labels.get(OWNER_LABEL),
        delete_after=labels.get(DELETE_AFTER_LABEL),
        ended_by="person" if by_person else "service",
        differences=_differences(planned, inventory.tier_of_request(request), request["reservationName"], node, orders),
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
    slices: list[Tpu], tier: Tier, reservation: Field, node: Field, orders: Sequence[Order]
) -> tuple[str, ...]:
    if not orders:
        return ()
    network, account = node["networkConfig"], node["serviceAccount"]
    options = {
        "reservation": reservation,
        "runtime_version": node["runtimeVersion"],
        "network": network["network"],
        "subnetwork": network["subnetwork"],
        "service_account": account["email"],
        "description": node["description"],
    }
    setup = Setup(
        slices=slices,
        tier=tier,
        options={name: field.value for name, field in options.items()} | {"image": None, "boot_disk_size": None},
        has_external_ips=network["enableExternalIps"].flag(),
        has_secure_boot=node["shieldedInstanceConfig"]["enableSecureBoot"].flag(),
        labels=_mapping(node["labels"]),
        tags=[each.text() for each in node["tags"].items()],
        scopes=[each.text() for each in account["scope"].items()],
        disks={str(each["sourceDisk"].value): each["mode"].value == "READ_ONLY" for each in node["dataDisks"].items()},
        metadata=_mapping(node["metadata"]),
    )
    return differences(setup, orders)


def _mapping(field: Field) -> dict[str, Any]:
    return field.value if isinstance(field.value, dict) else {}
