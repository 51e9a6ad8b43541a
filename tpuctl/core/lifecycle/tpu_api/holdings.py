"""From a queued resource and its nodes, or a node by itself, to a holding."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

from tpuctl.core.cluster.model import Tpu
from tpuctl.core.cluster.sources.tpu_api import resources, states
from tpuctl.core.cluster.targets import Target
from tpuctl.core.gcp.names import is_resource_id
from tpuctl.core.inputs.fields import Field
from tpuctl.core.lifecycle.model import OVER, Holding, Standing
from tpuctl.core.lifecycle.tpu_api import GIVE_BACK_LABEL, OWNER_LABEL, refusals

_NODES: dict[str, Standing] = {
    states.READY: "ready",
    "CREATING": "new",
    **dict.fromkeys(("STARTING", "RESTARTING", "REIMAGING", "REPAIRING"), "unwell"),
    "STOPPING": "unknown",  # which may end in a preemption as well as in a stop
    "STOPPED": "stopped",
    **dict.fromkeys(states.DEAD_NODE_STATES, "dead"),
    "DELETING": "going",
}
# Each with how it can be deleted. The API refuses that while it is making or taking away the nodes.
_REQUESTS: dict[str, tuple[Standing, Literal["plain", "forced"] | None]] = {
    "CREATING": ("new", None),
    **dict.fromkeys(states.WAITING_QUEUE_STATES, ("waiting", "plain")),
    "PROVISIONING": ("making", None),
    states.ACTIVE: ("ready", "forced"),
    "SUSPENDING": ("dying", None),
    **dict.fromkeys(states.DEAD_QUEUE_STATES, ("dead", "plain")),
    "DELETING": ("going", None),
}
# What a node makes of its ACTIVE request, the gravest first. Only the request says who takes a node away, and says
# it later, so a node that is going or cannot be seen is a reason to wait.
_OF_MEMBERS: dict[Standing, Standing] = {
    "dead": "dead",
    "stopped": "stopped",
    "unknown": "unknown",
    "going": "unwell",
    "unwell": "unwell",
    "new": "making",
}


def of_node(node: Field, target: Target) -> Holding:
    tpu = resources.read_node(node, addresses=False)
    standing, state = _node_standing(tpu)
    request = resources.request_of(node)
    part_of = replace(target, name=request, queued=True) if request else None
    # The labels on a slice of another request are that one's, and do not make the slice ours to delete by itself.
    labels = {} if part_of and part_of.name != target.name else tpu.labels
    return Holding(
        target=target,
        standing=standing,
        state=state,
        identity=_identity(target, node, tpu.labels),
        removal=None if standing == "going" else "plain",
        nodes=(target,),
        hardware=tpu.accelerator_type or "",
        token=labels.get(OWNER_LABEL),
        give_back=labels.get(GIVE_BACK_LABEL),
        part_of=part_of,
    )


def is_slice_of(node: Holding, request: Holding) -> bool:
    """A node that names no request is taken for the slice of one that has made its nodes, and lists it."""
    if node.part_of:
        return node.part_of == request.target
    return node.target in request.nodes and request.removal != "plain" and request.standing != "new"


def members_of(request: Field, target: Target) -> tuple[Target, ...]:
    names = [name for name, _ in resources.requested_nodes(request)]
    if not all(map(is_resource_id, names)):
        raise request.error("has a node with a bad name")
    return tuple(replace(target, name=name, queued=False) for name in names)


def of_request(request: Field, target: Target, nodes: Mapping[str, Field]) -> Holding:
    """`nodes` are by name, and count only if the request is ACTIVE."""
    state, members = resources.read_queued_resource(request).state, members_of(request, target)
    standing, removal = _REQUESTS.get(state, ("unknown", "forced"))
    error = request["state"]["failedData"]["error"]
    failure = refusals.of_status(error, resources.requested_metadata(request)) if state == "FAILED" else None
    by_person = resources.suspended_by(request, state) == "USER"
    slices = _slices_by_standing(members, nodes) if state == states.ACTIVE else {}
    if gravest := next((each for each in _OF_MEMBERS if each in slices), None):
        standing, state = _OF_MEMBERS[gravest], f"{state}, but {slices[gravest]}"
    first = resources.read_planned_slices(request)[0]
    return Holding(
        target=target,
        standing=standing,
        state=f"{state}: {failure.reason}" if failure else state,
        identity=_identity(target, request, first.labels),
        removal=removal,
        nodes=members,
        hardware=f"{f'{len(members)} x ' if len(members) > 1 else ''}{first.accelerator_type or ''}",
        token=first.labels.get(OWNER_LABEL),
        give_back=first.labels.get(GIVE_BACK_LABEL),
        by_person=by_person,
        failure=failure,
        has_survivors="dead" in slices and not slices.keys() <= set(OVER),
    )


def _node_standing(tpu: Tpu) -> tuple[Standing, str]:
    """Other ill health does not count, since a job may cause that itself."""
    if tpu.state == states.READY and tpu.health == "UNHEALTHY_MAINTENANCE":
        return "unwell", "under maintenance"
    return _NODES.get(str(tpu.state), "unknown"), str(tpu.state)


def _slices_by_standing(members: Sequence[Target], nodes: Mapping[str, Field]) -> dict[Standing, str]:
    """For each standing that any slice has, the condition of the first."""
    found: dict[Standing, str] = {}
    for member in members:
        node = nodes.get(member.name)
        standing, state = _node_standing(resources.read_node(node, addresses=False)) if node else ("going", "not there")
        found.setdefault(standing, f"{member} is {state}")
    return found


def _identity(target: Target, resource: Field, labels: Mapping[str, str]) -> str:
    """A person can copy our label to a new TPU, but not its time of birth."""
    return f"{target.full_name} {resource['createTime'].value} {resource['id'].value} {labels.get(OWNER_LABEL)}"
