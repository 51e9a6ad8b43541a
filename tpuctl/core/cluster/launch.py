"""The variables that one worker needs. None means unset: an inherited value there would hang or break the job."""

import json
from collections.abc import Iterable
from typing import Any

from tpuctl.core.cluster import FRAMEWORKS, MEGASCALE_PORT
from tpuctl.core.cluster.model import Cluster, Tpu, Worker
from tpuctl.core.cluster.sources.this_machine import GEOMETRY
from tpuctl.core.errors import InputError, counted, quoted, suggest

Environment = dict[str, str | None]

_FILLED_IN_BY_TORCH = ("TPU_PROCESS_ADDRESSES", "TPU_PROCESS_BOUNDS", "TPU_PROCESS_PORT", "CLOUD_TPU_TASK_ID")


def launch_environment(
    cluster: Cluster,
    rank: int | None = None,
    *,
    framework: str = "jax",
    self_contained: bool = False,
    megascale_port: int | None = None,
    job_name: str = "worker",
) -> Environment:
    """For the worker of this `rank`, or for this machine. `self_contained` replaces the metadata server too."""
    if framework not in FRAMEWORKS:
        raise InputError(f"unknown framework {quoted(framework)}", suggest(framework, FRAMEWORKS))
    _check_alike(cluster)
    index, worker = _chosen(cluster, rank)
    tpu, member_of = cluster.slices[index], cluster.member_of
    slice_id, slices = (member_of.slice_id, member_of.slices) if member_of else (index, len(cluster.slices))
    port = megascale_port or (member_of and member_of.port) or MEGASCALE_PORT
    variables: Environment = {
        "TPU_WORKER_ID": str(worker.worker),
        "TPU_WORKER_HOSTNAMES": ",".join(each.internal_ip for each in tpu.workers),
        "MEGASCALE_COORDINATOR_ADDRESS": cluster.coordinator_host if slices > 1 else None,
        "MEGASCALE_NUM_SLICES": str(slices) if slices > 1 or self_contained else None,
        "MEGASCALE_SLICE_ID": str(slice_id) if slices > 1 or self_contained else None,
        "MEGASCALE_PORT": str(port) if slices > 1 else None,
    }
    if framework == "jax":
        variables["JAX_COORDINATOR_ADDRESS"] = cluster.coordinator
        variables["JAX_NUM_PROCESSES"] = str(slices * len(tpu.workers))
        variables["JAX_PROCESS_ID"] = str(worker.rank)
    elif framework == "torch-xla":
        variables |= {"PJRT_DEVICE": "TPU", **dict.fromkeys(_FILLED_IN_BY_TORCH)}
    else:
        # A name needs the API and the metadata server, and stands for one slice.
        endpoints = ",".join(f"grpc://{each.endpoint}" for each in cluster.workers)
        variables["TPU_NAME"] = tpu.name if tpu.name and slices == 1 and not self_contained else endpoints
        variables["TPU_LOAD_LIBRARY"] = "0" if len(cluster.workers) > 1 else None
        variables["TF_CONFIG"] = json.dumps(tf_config(cluster, worker.rank, job_name=job_name), separators=(",", ":"))
    return variables | _hardware(tpu) if self_contained else variables


def tf_config(cluster: Cluster, rank: int | None = None, *, job_name: str = "worker") -> dict[str, Any]:
    """What `TFConfigClusterResolver` reads from TF_CONFIG."""
    spec = cluster.cluster_spec(job_name)
    return {"cluster": spec, "task": {"type": job_name, "index": _chosen(cluster, rank)[1].rank}, "rpc_layer": "grpc"}


def _chosen(cluster: Cluster, rank: int | None) -> tuple[int, Worker]:
    count = len(cluster.workers)
    rank = next((known for known in (rank, cluster.this_rank, 0 if count == 1 else None) if known is not None), None)
    if rank is None:
        raise InputError(
            f"these settings are for one worker, and this machine is not known to be one of the {count}",
            f"Give --rank, from 0 to {count - 1}.",
        )
    return cluster.locate(rank)


def _check_alike(cluster: Cluster) -> None:
    kinds = {(_canonical_type(tpu), tpu.topology, len(tpu.workers)): tpu for tpu in reversed(cluster.slices)}
    if len(kinds) > 1:
        described = (
            f"{tpu.title} is a {tpu.accelerator_type} ({tpu.topology}) with {counted(len(tpu.workers), 'worker')}"
            for tpu in reversed(kinds.values())
        )
        raise InputError(
            f"the slices of one job must be alike, but {' and '.join(described)}",
            "Name slices of one type and shape; the formats other than env and dotenv join any TPUs.",
        )


def _canonical_type(tpu: Tpu) -> str | None:
    try:
        return tpu.accelerator().name
    except InputError:
        return tpu.accelerator_type


def _hardware(tpu: Tpu) -> Environment:
    geometry = dict(tpu.geometry)
    if len(geometry) < len(GEOMETRY) or not tpu.accelerator_type or not tpu.topology:
        try:
            accelerator, hosts = tpu.accelerator(), len(tpu.workers)
            wrap = [wraps or accelerator.topology.twisted for wraps in accelerator.topology.wrap]
            values: list[Iterable[object]] = [wrap, accelerator.host_bounds(hosts), accelerator.host_block(hosts)]
        except InputError as error:
            raise InputError(f"--self-contained needs the slice's geometry, but {error}", error.hint) from None
        derived = {name: ",".join(map(str, value)).lower() for name, value in zip(GEOMETRY, values, strict=True)}
        geometry = derived | geometry
    return {
        "TPU_SKIP_MDS_QUERY": "true",
        "TPU_ACCELERATOR_TYPE": tpu.accelerator_type,
        "TPU_TOPOLOGY": tpu.topology,
        **geometry,
    }
