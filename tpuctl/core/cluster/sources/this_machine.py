"""The slice that this machine belongs to, from the runtime's variables: a GKE pod and a TPU VM both have them."""

from collections.abc import Sequence
from dataclasses import replace

from tpuctl.core.cluster.addresses import read_address, read_endpoint, read_port
from tpuctl.core.cluster.model import Cluster, Membership, Tpu, Worker, cluster_of
from tpuctl.core.inputs.fields import Field
from tpuctl.core.limits import MAX_SLICES

GEOMETRY = ("TPU_TOPOLOGY_WRAP", "TPU_HOST_BOUNDS", "TPU_CHIPS_PER_HOST_BOUNDS")


def local_cluster(tpu: Tpu, addresses: Sequence[Field], this_worker: Field, variables: Field) -> Cluster:
    """`variables` has the names that a GKE pod has; `tpu` gives what they leave out."""
    workers = tuple(Worker(number, number, read_address(address)) for number, address in enumerate(addresses))
    tpu = replace(
        tpu,
        workers=workers,
        accelerator_type=tpu.accelerator_type or variables["TPU_ACCELERATOR_TYPE"].optional_text(),
        topology=variables["TPU_TOPOLOGY"].optional_text(),
        geometry={name: variables[name].text() for name in GEOMETRY if variables[name]},
    )
    member_of = _membership(variables)
    first_rank = member_of.slice_id * len(workers) if member_of else 0
    number = this_worker.integer(0, len(workers) - 1) if this_worker or len(workers) > 1 else 0
    return replace(cluster_of([tpu], first_rank), this_rank=first_rank + number, member_of=member_of)


def _membership(variables: Field) -> Membership | None:
    count = variables["MEGASCALE_NUM_SLICES"]
    slices = count.integer(1, MAX_SLICES) if count else 1
    if slices == 1:
        return None
    host, port = read_endpoint(variables["MEGASCALE_COORDINATOR_ADDRESS"])
    slice_id = variables["MEGASCALE_SLICE_ID"].integer(0, slices - 1)
    return Membership(slice_id, slices, host, read_port(variables["MEGASCALE_PORT"]) or port)
