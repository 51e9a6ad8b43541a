"""Launch settings: the variables that one worker needs.

A value of None means unset, and is given where an inherited value would hang or break the job.
"""

import json
from typing import Any

from tpuctl.core import arguments
from tpuctl.core.cluster import FRAMEWORKS, MEGASCALE_PORT
from tpuctl.core.cluster.model import Cluster, Tpu, Worker
from tpuctl.core.errors import InputError, counted, quoted, suggest
from tpuctl.core.hardware import runtime_vars
from tpuctl.core.hardware.runtime_vars import Variables, list_text

_FILLED_IN_BY_TORCH = (
    runtime_vars.PROCESS_ADDRESSES,
    runtime_vars.PROCESS_BOUNDS,
    runtime_vars.PROCESS_PORT,
    runtime_vars.TASK_ID,
)


def launch_environment(
    cluster: Cluster,
    rank: int | None = None,
    *,
    framework: str = "jax",
    self_contained: bool = False,
    megascale_port: int | None = None,
    job_name: str = "worker",
) -> Variables:
    """The variables for the worker of this `rank`, or for this machine. None means unset.

    `self_contained` adds those that replace the metadata server. `job_name` is TensorFlow's.
    """
    arguments.instance_of(Cluster)("cluster", cluster)
    if arguments.text("framework", framework) not in FRAMEWORKS:
        raise InputError(f"unknown framework {quoted(framework)}", suggest(framework, FRAMEWORKS))
    self_contained = arguments.flag("self_contained", self_contained)
    megascale_port = arguments.optional(arguments.port)("megascale_port", megascale_port)
    job_name = arguments.text("job_name", job_name)
    _check_alike(cluster)
    slice_index, worker = _chosen_worker(cluster, rank)
    tpu = cluster.slices[slice_index]
    variables: Variables = {
        runtime_vars.WORKER_ID: str(worker.worker),
        runtime_vars.WORKER_HOSTNAMES: ",".join(each.internal_ip for each in tpu.workers),
        **_megascale(cluster, slice_index, megascale_port, self_contained),
    }
    if framework == "jax":
        variables["JAX_COORDINATOR_ADDRESS"] = cluster.coordinator
        variables["JAX_NUM_PROCESSES"] = str(_slice_count(cluster) * len(tpu.workers))
        variables["JAX_PROCESS_ID"] = str(worker.rank)
    elif framework == "torch-xla":
        variables |= {"PJRT_DEVICE": "TPU", **dict.fromkeys(_FILLED_IN_BY_TORCH)}
    else:
        # A name needs the API and the metadata server, and stands for one slice.
        can_use_name = tpu.name and _slice_count(cluster) == 1 and not self_contained
        endpoints = ",".join(f"grpc://{each.endpoint}" for each in cluster.workers)
        variables[runtime_vars.NAME] = tpu.name if can_use_name else endpoints
        variables[runtime_vars.LOAD_LIBRARY] = "0" if len(cluster.workers) > 1 else None
        variables["TF_CONFIG"] = json.dumps(tf_config(cluster, worker.rank, job_name=job_name), separators=(",", ":"))
    if self_contained:
        variables |= _hardware(tpu)
    return variables


def tf_config(cluster: Cluster, rank: int | None = None, *, job_name: str = "worker") -> dict[str, Any]:
    """What `TFConfigClusterResolver` reads from TF_CONFIG, for the worker of this `rank` or for this machine."""
    spec = arguments.instance_of(Cluster)("cluster", cluster).cluster_spec(job_name)
    _, worker = _chosen_worker(cluster, rank)
    return {"cluster": spec, "task": {"type": job_name, "index": worker.rank}, "rpc_layer": "grpc"}


def _chosen_worker(cluster: Cluster, rank: int | None) -> tuple[int, Worker]:
    if rank is not None:
        return cluster.locate(rank)
    if cluster.this_rank is not None:
        return cluster.locate(cluster.this_rank)
    count = len(cluster.workers)
    if count == 1:
        return cluster.locate(0)
    raise InputError(
        f"these settings are for one worker, and this machine is not known to be one of the {count}",
        f"Give `rank`, from 0 to {count - 1}.",
    )


def _slice_count(cluster: Cluster) -> int:
    return cluster.member_of.slices if cluster.member_of else len(cluster.slices)


def _megascale(cluster: Cluster, slice_index: int, port: int | None, self_contained: bool) -> Variables:
    """The variables that join slices. For one slice they are unset, because stale ones make a job wait for others."""
    variables: Variables = dict.fromkeys(runtime_vars.MEGASCALE)
    member_of, slice_count = cluster.member_of, _slice_count(cluster)
    if slice_count > 1 or self_contained:
        variables[runtime_vars.MEGASCALE_NUM_SLICES] = str(slice_count)
        variables[runtime_vars.MEGASCALE_SLICE_ID] = str(member_of.slice_id if member_of else slice_index)
    if slice_count > 1:
        inherited_port = member_of.port if member_of else None
        variables[runtime_vars.MEGASCALE_COORDINATOR] = cluster.coordinator_host
        variables[runtime_vars.MEGASCALE_PORT] = str(port or inherited_port or MEGASCALE_PORT)
    return variables


def _check_alike(cluster: Cluster) -> None:
    first_of_kind: dict[tuple[str | None, str | None, int], Tpu] = {}
    for tpu in cluster.slices:
        first_of_kind.setdefault((_canonical_type(tpu), tpu.topology, len(tpu.workers)), tpu)
    if len(first_of_kind) > 1:
        described = (
            f"{tpu.title} is a {tpu.accelerator_type} ({tpu.topology}) with {counted(len(tpu.workers), 'worker')}"
            for tpu in first_of_kind.values()
        )
        raise InputError(
            f"the slices of one job must be alike, but {' and '.join(described)}",
            "Name slices of one type and shape; the formats other than env and dotenv join any TPUs.",
        )


def _canonical_type(tpu: Tpu) -> str | None:
    """So that v5e-8 and v5litepod-8 are one type."""
    try:
        return tpu.accelerator().name
    except InputError:
        return tpu.accelerator_type


def _hardware(tpu: Tpu) -> Variables:
    """What the runtime would ask the metadata server. The slice's own report outranks the catalog."""
    is_all_reported = (
        tpu.accelerator_type and tpu.topology and all(name in tpu.geometry for name in runtime_vars.GEOMETRY)
    )
    return {
        runtime_vars.SKIP_METADATA: "true",
        runtime_vars.ACCELERATOR_TYPE: tpu.accelerator_type,
        runtime_vars.TOPOLOGY: tpu.topology,
        **({} if is_all_reported else _geometry_from_catalog(tpu)),
        **tpu.geometry,
    }


def _geometry_from_catalog(tpu: Tpu) -> Variables:
    try:
        accelerator, hosts = tpu.accelerator(), len(tpu.workers)
        topology = accelerator.topology
        return {
            # To the runtime, every axis of a twisted torus wraps.
            runtime_vars.WRAP: list_text(wraps or topology.twisted for wraps in topology.wrap),
            runtime_vars.HOST_BOUNDS: list_text(accelerator.host_bounds(hosts)),
            runtime_vars.CHIPS_PER_HOST_BOUNDS: list_text(accelerator.host_block(hosts)),
        }
    except InputError as error:
        raise InputError(f"`self_contained` needs the slice's geometry, but {error}", error.hint) from None
