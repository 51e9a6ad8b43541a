"""What a VM's metadata tells the TPU runtime: the order of a slice's workers, and its topology.

No field of the API gives that order.
"""

import re
from collections.abc import Sequence

from tpuctl.core.backends.compute.resources import Vm
from tpuctl.core.cluster.model import WorkerOrder
from tpuctl.core.hardware import runtime_vars


def in_worker_order(vms: Sequence[Vm]) -> tuple[list[Vm], WorkerOrder]:
    """By each VM's own number, or else by the list that they all have. Either must place every VM exactly once."""
    by_name = sorted(vms, key=lambda vm: vm.resource.name)
    for place_of in (_own_number, _place_in_list):
        by_place = {place_of(vm): vm for vm in vms}
        if by_place.keys() == set(range(len(vms))):
            return [by_place[place] for place in range(len(vms))], "reported"
    return by_name, "assumed" if len(vms) > 1 else "reported"


def stated_topology(vms: Sequence[Vm]) -> str | None:
    """The one that they all state."""
    topology, *others = {_tpu_env(vm, runtime_vars.TOPOLOGY) for vm in vms} or {""}
    return topology if not others and re.fullmatch(r"[0-9]{1,4}(x[0-9]{1,4}){1,2}", topology) else None


def _own_number(vm: Vm) -> int | None:
    metadata = vm.machine.metadata
    number = metadata.get("agent-worker-number") or metadata.get("worker-id") or _tpu_env(vm, runtime_vars.WORKER_ID)
    return int(number) if re.fullmatch(r"\s*[0-9]{1,6}\s*", number) else None


def _place_in_list(vm: Vm) -> int | None:
    """An entry is a bare name, or NAME:ID:ADDRESS as on a Cloud TPU."""
    entries = vm.machine.metadata.get("worker-network-endpoints", "").split(",")
    hosts = [entry.strip().rpartition(":")[2] for entry in entries]
    own = (vm.resource.name, vm.worker(0).internal_ip)
    return next((place for place, host in enumerate(hosts) if host in own or host.partition(".")[0] in own), None)


def _tpu_env(vm: Vm, name: str) -> str:
    """Some keys have lost the TPU_ before them."""
    values = runtime_vars.parse_tpu_env(vm.machine.metadata.get("tpu-env", ""))
    return values.get(name) or values.get(name.removeprefix("TPU_"), "")
