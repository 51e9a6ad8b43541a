"""The requests that make and delete TPUs. But for our labels and the `requestId`, they are those that gcloud sends."""

import math
from collections.abc import Mapping
from typing import Any

from tpuctl.core.backends.cloud_tpu.inventory import TIER_LABEL
from tpuctl.core.backends.secrets import Secret
from tpuctl.core.base.errors import InputError
from tpuctl.core.cluster.targets import Target
from tpuctl.core.hardware.specs import SPECS
from tpuctl.core.provision import DELETE_AFTER_LABEL, OWNER_LABEL
from tpuctl.core.provision.order import Order
from tpuctl.core.provision.provider import Ask, Delete, Write, request_id

Document = dict[str, Any]
_STABLE, _ALPHA = "v2", "v2alpha1"
_MODELS = {"spot": "SPOT", "flex-start": "FLEX_START"}


def api_version_for(order: Order | None, given: str | None) -> str:
    """The stable one, unless the order has something that only the alpha can say."""
    needs_alpha = order and (order.spec.flex_start or (order.spec.reservation and order.spec.no_queue))
    usable = [_ALPHA] if needs_alpha else [_STABLE, _ALPHA]
    if given not in (None, *usable):
        raise InputError(f"version {given} of the API cannot do that", "Leave out `api_version`.")
    return given or usable[0]


def runtime_of(order: Order) -> str | None:
    return order.spec.runtime_version or SPECS[str(order.size.generation)].default_runtime


def creation(order: Order, ask: Ask, version: str) -> Write:
    target = ask.target
    ours = {OWNER_LABEL: ask.token, TIER_LABEL: order.tier, DELETE_AFTER_LABEL: ask.delete_after}
    node = _node_body(order)
    node["labels"] = {**order.spec.labels, **_given(ours)}
    if target.queued:
        body = _queued_resource(order, node, target, ask.valid_for, version == _ALPHA)
    else:
        body = _direct_node(order, node, target)
    name = {"queuedResourceId" if target.queued else "nodeId": order.name}
    path = f"/{version}/{target.full_name.rpartition('/')[0]}"
    return Write(target.full_name, "POST", path, name | _request_id(target, ask.token, version), body)


def deletion(delete: Delete, version: str) -> Write:
    target = delete.allocation.target
    force = {"force": True} if delete.allocation.removal == "forced" else {}
    query = force | _request_id(target, delete.key, version)
    return Write(target.full_name, "DELETE", f"/{version}/{target.full_name}", query)


def _node_body(order: Order) -> Document:
    """Only what the caller said."""
    spec = order.spec
    disks = [
        {"sourceDisk": disk.path, "mode": "READ_ONLY" if disk.is_read_only else "READ_WRITE"} for disk in order.disks
    ]
    return _given(
        {
            "runtimeVersion": spec.runtime_version,
            "networkConfig": _given(
                {
                    "network": spec.network,
                    "subnetwork": spec.subnetwork,
                    "enableExternalIps": False if spec.internal_ips else None,
                }
            ),
            "serviceAccount": _given({"email": spec.service_account, "scope": list(order.scopes)}),
            "shieldedInstanceConfig": {"enableSecureBoot": True} if spec.secure_boot else None,
            "tags": list(spec.tags),
            "description": spec.description,
            "labels": dict(spec.labels),
            "metadata": {key: Secret(value) for key, value in order.metadata.items()},
            "dataDisks": disks,
        }
    )


def _whole_node(order: Order, said: Document) -> Document:
    size = order.size
    if size.topology and size.accelerator:
        generation = size.accelerator.generation
        kind = (generation.api_name or generation.name).upper().replace("POD", "_POD")
        hardware: Document = {"acceleratorConfig": {"type": kind, "topology": size.topology}}
    else:
        hardware = {"acceleratorType": size.accelerator_type}
    # A body that does not ask for external addresses gets none.
    network = {"network": "default", "enableExternalIps": True, **said.get("networkConfig", {})}
    return {**hardware, "runtimeVersion": runtime_of(order), "metadata": {}, **said, "networkConfig": network}


def _direct_node(order: Order, said: Document, target: Target) -> Document:
    scheduling: Document = {"preemptible": False, "reserved": order.tier == "reserved", "spot": order.tier == "spot"}
    if order.spec.reservation:
        scheduling["reservationName"] = _reservation(order, target)
    defaults = {"schedulingConfig": scheduling, "shieldedInstanceConfig": {"enableSecureBoot": False}}
    return defaults | _whole_node(order, said)


def _queued_resource(order: Order, said: Document, target: Target, valid_for: float | None, is_alpha: bool) -> Document:
    defaults: Document = {"serviceAccount": {}, **({"autocheckpointEnabled": False} if is_alpha else {})}
    nodes: Document = {"parent": target.parent, "node": defaults | _whole_node(order, said)}
    if order.slices == 1:
        nodes["nodeId"] = order.name
    else:
        nodes["multiNodeParams" if is_alpha else "multisliceParams"] = {
            "nodeCount": order.slices,
            "nodeIdPrefix": order.name,
        }
    body: Document = {"tpu": {"nodeSpec": [nodes]}}
    if valid_for:
        body["queueingPolicy"] = {"validUntilDuration": _duration(valid_for)}
    if order.tier == "spot":
        body["spot"] = {}
    if order.spec.flex_start:
        body["runDuration"] = {"maxRunDuration": _duration(order.spec.flex_start)}
    if order.spec.reservation or (order.spec.reserved and not is_alpha):
        body["reservationName"] = _reservation(order, target)
    if is_alpha:
        body["provisioningModel"] = _MODELS.get(order.tier, "STANDARD")
        if order.tier == "reserved":
            body["guaranteed"] = {"reserved": True}
    return body


def _reservation(order: Order, target: Target) -> str:
    return f"{target.parent}/reservations/{order.spec.reservation or '-'}"


def _request_id(target: Target, key: str, version: str) -> Document:
    return request_id(key) if target.queued or version == _ALPHA else {}


def _duration(seconds: float) -> str:
    return f"{math.ceil(seconds)}s"


def _given(values: Mapping[str, Any]) -> Document:
    return {key: value for key, value in values.items() if value not in (None, {}, [])}
