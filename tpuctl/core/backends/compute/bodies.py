"""The requests that make and delete TPUs on Compute Engine.

They are gcloud's, with paths in place of URLs, and with these differences:

- `diskSizeGb`, `diskType`: 100 GB, of the kind that the machine takes. The image's own 10 GB is too small for an
  environment.
- `scopes`: `cloud-platform`, unless `--scopes` is given. With gcloud's, storage is read-only, so no checkpoint can be
  written. The account's roles still limit it.
- `metadata`: guest attributes on, and your key. Host keys can then be checked, and no VM needs a change before the
  first login.
- `labels`, `description`: the mark of what tpuctl made. A group, a template and a policy have no labels.
- `requestId`: one for each write. A write that is sent again after a lost reply is done once.
- `sourceImage`: the global family, also for one VM. It is then the same for a template.
- `region`: a regional template for each zone. It can name a subnetwork, and is deleted with its group.
"""

import math
from collections.abc import Mapping
from typing import Any

from tpuctl.core.backends import logins
from tpuctl.core.backends.compute.names import POLICIES, TEMPLATES, Resource
from tpuctl.core.backends.compute.orders import BOOT_DISKS, LONGEST_WAIT, SHORTEST_WAIT, hosts_of
from tpuctl.core.backends.compute.ownership import ComputeTarget, Mark, parts_of
from tpuctl.core.backends.compute.resources import GUEST_ATTRIBUTES
from tpuctl.core.backends.secrets import Secret
from tpuctl.core.gcp.names import region_of
from tpuctl.core.provision import BOOT_DISK_GB, DELETE_AFTER_LABEL, OWNER_LABEL
from tpuctl.core.provision.order import ALL_SCOPES, Order
from tpuctl.core.provision.provider import Ask, Delete, Write, request_id

Document = dict[str, Any]
ROOT = "/compute/v1/"
_MODELS = {"spot": "SPOT", "flex-start": "FLEX_START", "reserved": "RESERVATION_BOUND"}


def creation(order: Order, ask: Ask) -> list[Write]:
    """One VM; or a template, a policy and a group, less those that are made already."""
    assert isinstance(ask.target, ComputeTarget)
    whole, hosts = ask.target.resource, hosts_of(order.size)
    bodies = {whole: _vm(order, ask)} if hosts.number == 1 else _slice(order, ask, whole)
    made = {each.target.full_name: each.identity for each in ask.made}
    writes = []
    for resource in (each for each in bodies if each.path not in made):
        # With what was made before it, since a part that somebody has deleted meanwhile takes a new request.
        query = request_id(" ".join([ask.token, resource.path, *sorted(made.values())]))
        path = f"{ROOT}{resource.path.rpartition('/')[0]}"
        writes.append(Write(resource.path, "POST", path, query, {"name": resource.name, **bodies[resource]}))
    return writes


def deletion(delete: Delete) -> list[Write]:
    """The group comes first, since a template or a policy that is in use cannot be deleted."""
    names = (each.target.full_name for each in (delete.allocation, *delete.allocation.parts))
    return [Write(name, "DELETE", f"{ROOT}{name}", request_id(f"{delete.key} {name}")) for name in names]


def _vm(order: Order, ask: Ask) -> Document:
    body = _machine(order, ask, types_in=f"projects/{order.project}/zones/{ask.zone}") | {"deletionProtection": False}
    if order.tier == "flex-start":
        seconds = max(SHORTEST_WAIT, ask.valid_for or LONGEST_WAIT)
        body["params"] = {"requestValidForDuration": _duration(seconds)}
    return body


def _slice(order: Order, ask: Ask, group: Resource) -> dict[Resource, Document]:
    hosts, region = hosts_of(order.size), region_of(ask.zone)
    mark = str(Mark(order.name, ask.zone, ask.token, ask.delete_after, ask.waiter))
    parts = {each.collection: each for each in parts_of(order.project, order.name, ask.zone)}
    workload = {"type": "HIGH_THROUGHPUT", "acceleratorTopology": hosts.topology}
    return {
        parts[TEMPLATES]: {"description": mark, "region": region, "properties": _machine(order, ask, types_in=None)},
        parts[POLICIES]: {"description": mark, "region": region, "workloadPolicy": workload},
        group: {
            "description": "\n".join(filter(None, [order.spec.description, mark])),
            "zone": ask.zone,
            "instanceTemplate": parts[TEMPLATES].path,
            "resourcePolicies": {"workloadPolicy": parts[POLICIES].path},
            "targetSize": hosts.number,
            "targetSizePolicy": {"mode": "BULK"},
            "instanceLifecyclePolicy": {"defaultActionOnFailure": "DO_NOTHING"},
        },
    }


def _machine(order: Order, ask: Ask, types_in: str | None) -> Document:
    """What a VM has in common with a template. In the first, types and disks are paths in a zone, and else names."""
    spec, machine_type = order.spec, hosts_of(order.size).machine_type
    ours = {OWNER_LABEL: ask.token, DELETE_AFTER_LABEL: ask.delete_after}
    reservation = {
        "consumeReservationType": "SPECIFIC_RESERVATION",
        "key": "compute.googleapis.com/reservation-name",
        "values": [spec.reservation],
    }
    return _given(
        {
            "machineType": f"{types_in}/machineTypes/{machine_type}" if types_in else machine_type,
            # Google demands it of this one type.
            "advancedMachineFeatures": {"threadsPerCore": 1} if machine_type == "ct6e-standard-8t" else None,
            "canIpForward": False,
            "description": spec.description,
            "disks": _disks(order, types_in),
            "networkInterfaces": [_interface(order, ask.zone)],
            "scheduling": _scheduling(order, is_in_a_group=not types_in),
            "reservationAffinity": reservation if spec.reservation else None,
            # gcloud's scopes could not write a checkpoint. The account's roles are what limits it.
            "serviceAccounts": [
                {"email": spec.service_account or "default", "scopes": [*order.scopes] or [ALL_SCOPES]}
            ],
            "shieldedInstanceConfig": {"enableSecureBoot": True} if spec.secure_boot else None,
            "labels": {**spec.labels, **_given(ours)},
            "tags": {"items": list(spec.tags)} if spec.tags else None,
            "metadata": {"items": [{"key": key, "value": value} for key, value in _metadata(order).items()]},
        }
    )


def _disks(order: Order, types_in: str | None) -> list[Document]:
    image, kind = BOOT_DISKS[str(order.size.generation)]
    parameters = {
        "sourceImage": _path(order.spec.image or image, order.project, "global/images"),
        "diskSizeGb": str(order.spec.boot_disk_size or BOOT_DISK_GB),
        "diskType": f"{types_in}/diskTypes/{kind}" if types_in else kind,
    }
    boot: Document = {"boot": True, "autoDelete": True, "mode": "READ_WRITE", "initializeParams": parameters}
    others: list[Document] = [
        {
            "boot": False,
            "autoDelete": False,
            "mode": "READ_ONLY" if disk.is_read_only else "READ_WRITE",
            "source": disk.path if types_in else disk.path.rpartition("/")[2],
        }
        for disk in order.disks
    ]
    return [disk | {"type": "PERSISTENT"} for disk in (boot, *others)]


def _interface(order: Order, zone: str) -> Document:
    """A subnetwork by itself implies its network."""
    spec, subnetworks = order.spec, f"regions/{region_of(zone)}/subnetworks"
    network = spec.network or (None if spec.subnetwork else "default")
    return _given(
        {
            "network": network and _path(network, order.project, "global/networks"),
            "subnetwork": spec.subnetwork and _path(spec.subnetwork, order.project, subnetworks),
            "accessConfigs": None if spec.internal_ips else [{"name": "external-nat", "type": "ONE_TO_ONE_NAT"}],
        }
    )


def _scheduling(order: Order, *, is_in_a_group: bool) -> Document:
    """Google's own repair of a slice needs the restart, and a group takes no spot VM that deletes itself."""
    is_spot, model = order.tier == "spot", _MODELS.get(order.tier)
    return _given(
        {
            "onHostMaintenance": "TERMINATE",
            "automaticRestart": not is_spot,
            "preemptible": is_spot or None,
            "provisioningModel": model,
            "instanceTerminationAction": model and ("STOP" if is_spot and is_in_a_group else "DELETE"),
            "maxRunDuration": order.spec.flex_start and _duration(order.spec.flex_start),
        }
    )


def _metadata(order: Order) -> dict[str, str]:
    """With the user's key, and the guest attributes in which a VM publishes its own."""
    given = logins.with_login(order.metadata, order.login) if order.login else order.metadata
    return {GUEST_ATTRIBUTES: "TRUE"} | {key: Secret(value) for key, value in given.items()}


def _path(given: str, project: str, collection: str) -> str:
    """From a name, a path within the project, or a whole path or URL.

    >>> [_path(each, "p", "global/images") for each in ("family/f", "https://x.y/compute/v1/projects/q/global/images/i")]
    ['projects/p/global/images/family/f', 'projects/q/global/images/i']
    """
    _, whole, rest = given.partition("projects/")
    return whole + rest if whole else f"projects/{project}/{collection}/{given.removeprefix(f'{collection}/')}"


def _duration(seconds: float) -> Document:
    return {"seconds": str(math.ceil(seconds))}


def _given(values: Mapping[str, Any]) -> Document:
    return {key: value for key, value in values.items() if value is not None}
