"""What an order comes to on Compute Engine, and what cannot be had there."""

import math
from typing import NamedTuple

from tpuctl.core.base.errors import InputError, quoted
from tpuctl.core.cluster.listing import Tier
from tpuctl.core.gcp.compute import COMPUTE_API
from tpuctl.core.gcp.quotas import Quota
from tpuctl.core.hardware.catalog import find_accelerator
from tpuctl.core.hardware.gke import family_for
from tpuctl.core.provision.order import Order, Size

SHORTEST_WAIT, LONGEST_WAIT = 90, 7200  # of one flex-start VM
_SHORTEST_FLEX_START = 600
_LONGEST_GROUP_NAME = 58  # its VMs' names have five characters more
_SMALLEST_DISK, _LARGEST_DISK = 10, 65_536
_IMAGES = "projects/ubuntu-os-accelerator-images/global/images/family/ubuntu-accel-"  # dated ones last a week or so
# For each generation, its image and the kind of boot disk that it takes.
BOOT_DISKS = {
    "v5p": (f"{_IMAGES}2204-amd64-tpu-v5e-v5p-v6e", "pd-balanced"),
    "v6e": (f"{_IMAGES}2204-amd64-tpu-v5e-v5p-v6e", "hyperdisk-balanced"),
    "tpu7x": (f"{_IMAGES}2404-amd64-tpu-tpu7x", "hyperdisk-balanced"),
}
_FAMILIES = {"v6e": "CT6E", "tpu7x": "tpu7x"}  # in the quota that they share; v5p has one of its own


class Hosts(NamedTuple):
    machine_type: str
    number: int
    topology: str


def hosts_of(size: Size) -> Hosts:
    """
    >>> hosts_of(Size("tpu7x-32", None, find_accelerator("tpu7x-32")))
    Hosts(machine_type='tpu7x-standard-4t', number=4, topology='2x2x4')
    """
    assert size.accelerator
    topology, chips = size.accelerator.topology, math.prod(size.accelerator.host_block())
    family = family_for(size.accelerator.generation.name, topology.chips // chips)
    assert family
    return Hosts(family.machine_type(chips), topology.chips // chips, str(topology))


def quota_of(generation: str, tier: Tier) -> Quota:
    """Spot and flex-start share one."""
    if tier == "on-demand" and generation in _FAMILIES:
        return Quota(COMPUTE_API.service, "TPUS-PER-TPU-FAMILY-per-project-region", _FAMILIES[generation])
    name = generation.upper() if generation.startswith("tpu") else f"TPU-{generation.upper()}"
    return Quota(COMPUTE_API.service, f"{'' if tier == 'on-demand' else 'PREEMPTIBLE-'}{name}-per-project-region")


def queues(order: Order) -> bool:
    """Any other VM is made at once, or not at all."""
    return hosts_of(order.size).number > 1 or order.tier == "flex-start"


def check_options(order: Order, *, waits: bool) -> None:
    """Each is honoured, or refused here."""
    spec, size = order.spec, order.size
    if not size.accelerator or size.generation not in BOOT_DISKS:
        hint = f"It has {', '.join(BOOT_DISKS)}. For the Cloud TPU API, leave out `source`."
        raise InputError(f"Compute Engine does not have {size.generation or size}", hint)
    refused = {
        "`slices`": (order.slices > 1, "Several slices are to be had on GKE, where tpuctl run makes a jobset/NAME."),
        "`reserved`": (spec.reserved, "Give the reservation's name as `reservation`."),
        "`runtime_version`": (spec.runtime_version, "Give a VM image as `image`, or leave it out."),
        "a twist in `topology`": (size.accelerator.topology.twisted, "Give the plain shape."),
    }
    for option, (is_given, hint) in refused.items():
        if is_given:
            raise InputError(f"{option} does not apply on Compute Engine, where {size} would be made", hint)
    if spec.flex_start and spec.flex_start < _SHORTEST_FLEX_START:
        raise InputError("`flex_start` is at least 10 minutes on Compute Engine", "Give a longer one.")
    if spec.boot_disk_size is not None and not _SMALLEST_DISK <= spec.boot_disk_size <= _LARGEST_DISK:
        raise InputError(f"`boot_disk_size` should be from {_SMALLEST_DISK} to {_LARGEST_DISK:,} GB", "Correct it.")
    if spec.no_queue and queues(order):
        what = "flex-start" if spec.flex_start else f"a {size}, which has several hosts,"
        raise InputError(f"`no_queue` does not apply, since {what} always waits on Compute Engine", "Leave it out.")
    if hosts_of(size).number > 1:
        _check_group(order, waits=waits)
    else:
        _check_vm(order)


def _check_group(order: Order, *, waits: bool) -> None:
    if len(order.name) > _LONGEST_GROUP_NAME:
        raise InputError(
            f"{quoted(order.name)} is too long for a group", f"Use up to {_LONGEST_GROUP_NAME} characters."
        )
    if not all(disk.is_read_only for disk in order.disks):
        raise InputError("one of `data_disks` would be written by several VMs", "Add mode=read-only to it.")
    if order.spec.valid_for and not waits:
        raise InputError(
            "`valid_for` needs `wait`, since a group never expires and tpuctl has to cancel it", "Add that."
        )


def _check_vm(order: Order) -> None:
    usual = str(find_accelerator(order.size.accelerator_type).topology)
    if order.size.topology not in (None, usual):
        raise InputError(f"`topology` cannot be chosen for one VM, which is {usual}", "Leave it out.")
    if order.spec.flex_start and (order.spec.valid_for or 0) > LONGEST_WAIT:
        raise InputError("`valid_for` is at most 2 hours for one flex-start VM", "Give a shorter one.")
