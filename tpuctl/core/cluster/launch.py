"""Launch settings: the variables that one worker needs.

A value of None means unset, and is given where an inherited value would hang or break the job.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tpuctl.core.base import arguments
from tpuctl.core.base.errors import InputError, counted, quoted, suggest
from tpuctl.core.base.messages import warn
from tpuctl.core.cluster import COMPUTE, FRAMEWORKS, GKE
from tpuctl.core.cluster.megascale import megascale_variables, slice_count
from tpuctl.core.cluster.model import Cluster, Tpu, Worker, host_port, ranked
from tpuctl.core.hardware import runtime_vars
from tpuctl.core.hardware.runtime_vars import Variables, list_text
from tpuctl.core.hardware.topology import usual_topology

# A lease or torch_xla leaves these two kinds behind: where processes listen, and which chips each one has.
_LISTENING = (
    runtime_vars.PROCESS_ADDRESSES,
    runtime_vars.PROCESS_ADDRESSES_PATH,
    runtime_vars.PROCESS_PORT,
    runtime_vars.TASK_ID,
)
_SHARE_OF_CHIPS = (
    runtime_vars.PROCESS_BOUNDS,
    runtime_vars.CHIPS_PER_PROCESS_BOUNDS,
    runtime_vars.VISIBLE_CHIPS,
    runtime_vars.VISIBLE_DEVICES,
)
_EMPTY_MEANS_UNSET = (*runtime_vars.MEGASCALE, runtime_vars.LOAD_LIBRARY)


def launch_environment(
    cluster: Cluster,
    rank: int | None = None,
    *,
    framework: str = "jax",
    self_contained: bool = False,
    megascale_port: int | None = None,
    job_name: str = "worker",
    inherited: Mapping[str, str] | None = None,
) -> Variables:
    """The variables for the worker of this `rank`, or for this machine. None means unset.

    `self_contained` adds those that replace the metadata server. `job_name` is TensorFlow's. `inherited` is the
    environment that they will be added to, so that another slice's hardware in it can be corrected.
    """
    arguments.instance_of(Cluster)("cluster", cluster)
    framework = framework_name("framework", framework)
    self_contained = arguments.flag("self_contained", self_contained)
    megascale_port = arguments.optional(arguments.port)("megascale_port", megascale_port)
    job_name = arguments.text("job_name", job_name)
    inherited = arguments.mapping_of(arguments.text)("inherited", inherited)
    cluster, slice_index, worker = _job_of(cluster, rank)
    _check_alike(cluster)
    tpu = cluster.slices[slice_index]
    self_contained |= tpu.worker_order == "assumed"  # a VM's metadata would outrank that order, and may differ
    is_split_off = tpu.is_in_multislice and slice_count(cluster) == 1
    if is_split_off:
        warn(f"{tpu.title} is one slice of several, and these settings run it alone; name them all to run them as one")
    # JAX takes an unset count from the VM's metadata, and nothing here may know what that says.
    states_one_slice = self_contained or is_split_off or framework == "jax"
    variables: Variables = {
        runtime_vars.WORKER_ID: str(worker.worker),
        runtime_vars.WORKER_HOSTNAMES: _host_names(tpu, inherited),
        **megascale_variables(cluster, slice_index, worker, megascale_port, states_one_slice),
    }
    if framework == "jax":
        variables[runtime_vars.JAX_COORDINATOR] = cluster.coordinator
        variables[runtime_vars.JAX_NUM_PROCESSES] = str(slice_count(cluster) * len(tpu.workers))
        variables[runtime_vars.JAX_PROCESS_ID] = str(worker.rank)
    elif framework == "torch-xla":
        cluster.check_one_process_per_host("torch_xla")
        variables["PJRT_DEVICE"] = "TPU"
    else:
        variables |= _for_tensorflow(cluster, tpu, worker, job_name, self_contained)
    variables |= _for_the_process(cluster, tpu, worker, framework)
    if self_contained:
        return variables | _hardware_variables(tpu)
    return variables | _hardware_corrections(tpu, framework, inherited)


def host_alone(cluster: Cluster, rank: int, framework: str) -> Variables:
    """The variables that make this worker's host a slice of its own, whatever its metadata says of the others."""
    slice_index, worker = cluster.locate(rank)
    tpu = cluster.slices[slice_index]
    accelerator = tpu.accelerator()
    block, generation = accelerator.host_block(len(tpu.hosts)), accelerator.generation
    alone = Tpu(
        workers=(replace(worker, worker=0, rank=0),),
        accelerator_type=generation.type_name(math.prod(block)),
        topology=str(usual_topology(block, generation)),
    )
    variables = launch_environment(
        Cluster((alone,), cluster.coordinator_port), 0, framework=framework, self_contained=True
    )
    variables |= dict.fromkeys((*_SHARE_OF_CHIPS, runtime_vars.TWIST))
    if framework != "torch-xla":  # which starts a process for each chip, and fills these in itself
        variables |= {runtime_vars.PROCESS_BOUNDS: "1,1,1", runtime_vars.CHIPS_PER_PROCESS_BOUNDS: list_text(block)}
    return variables


def framework_name(name: str, value: Any) -> str:
    if (framework := arguments.text(name, value)) not in FRAMEWORKS:
        raise InputError(f"unknown framework {quoted(value)}", suggest(value, FRAMEWORKS))
    return framework


def without_unsetting(variables: Variables, framework: str, inherited: Mapping[str, str]) -> Variables:
    """For a file that can only set. What should be unset is emptied where that is as good, and else left out.

    An empty list of processes is a list of one to JAX, and torch_xla keeps any empty value or crashes on it.
    """
    kept: Variables = {}
    for name, value in variables.items():
        if value is not None or (name in _EMPTY_MEANS_UNSET and framework != "torch-xla"):
            kept[name] = value or ""
        elif inherited.get(name) or (name in inherited and name not in _EMPTY_MEANS_UNSET):
            raise InputError(
                f"{name} is set here and would mislead the job, but a dotenv file cannot unset it",
                "Use the format env, or unset it both here and where the job runs.",
            )
    return kept


def tf_config(cluster: Cluster, rank: int | None = None, *, job_name: str = "worker") -> dict[str, Any]:
    """What `TFConfigClusterResolver` reads from TF_CONFIG, for the worker of this `rank` or for this machine."""
    cluster, _, worker = _job_of(arguments.instance_of(Cluster)("cluster", cluster), rank)
    spec = cluster.cluster_spec(job_name)
    return {"cluster": spec, "task": {"type": job_name, "index": worker.rank}, "rpc_layer": "grpc"}


def _job_of(cluster: Cluster, rank: int | None) -> tuple[Cluster, int, Worker]:
    """The slices that run a job together with this worker, the index of its own among them, and the worker."""
    slice_index, worker = _chosen_worker(cluster, rank)
    if not cluster.has_separate_slices:
        return cluster, slice_index, worker
    alone = Cluster(ranked([cluster.slices[slice_index]]), cluster.coordinator_port)
    return alone, 0, alone.workers[worker.worker]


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


def _host_names(tpu: Tpu, inherited: Mapping[str, str]) -> str:
    """One for each process, as LeaderWorkerSet lists them. Where KubeRay has listed each host once, that stands."""
    each_host_once = ",".join(host.internal_ip for host in tpu.hosts)
    if inherited.get(runtime_vars.WORKER_HOSTNAMES) == each_host_once:
        return each_host_once
    return ",".join(worker.internal_ip for worker in tpu.workers)


def _for_tensorflow(cluster: Cluster, tpu: Tpu, worker: Worker, job_name: str, self_contained: bool) -> Variables:
    config = tf_config(cluster, worker.rank, job_name=job_name)
    # TensorFlow looks a name up in the Cloud TPU API, with the help of the metadata server.
    can_be_looked_up = tpu.source not in (COMPUTE, GKE) and not self_contained
    if len(cluster.workers) == 1:
        name = runtime_vars.LOCAL_NAME
    elif tpu.name and len(cluster.slices) == 1 and can_be_looked_up:
        name = tpu.name
    else:
        name = ",".join(f"grpc://{each.endpoint}" for each in cluster.workers)
    return {
        runtime_vars.NAME: name,
        runtime_vars.LOAD_LIBRARY: "0" if len(cluster.workers) > 1 else None,
        "TF_CONFIG": json.dumps(config, separators=(",", ":")),
    }


def _for_the_process(cluster: Cluster, tpu: Tpu, worker: Worker, framework: str) -> Variables:
    """Each is unset unless it is the pod's own. torch_xla fills them in for the processes that it starts."""
    variables: Variables = dict.fromkeys(_LISTENING)
    if worker.process_port and framework != "torch-xla":
        endpoints = (host_port(each.internal_ip, each.process_port or worker.process_port) for each in tpu.workers)
        variables[runtime_vars.PROCESS_ADDRESSES] = ",".join(endpoints)
        variables[runtime_vars.PROCESS_PORT] = str(worker.process_port)
    # A process that has no peers may have been given some chips on purpose, and so has one that shares its host.
    has_no_peers = slice_count(cluster) * len(tpu.workers) == 1 and framework != "torch-xla"
    if not has_no_peers and tpu.processes_per_host == 1:
        variables |= {name: tpu.geometry.get(name) for name in _SHARE_OF_CHIPS}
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


def _hardware_variables(tpu: Tpu) -> Variables:
    """All that the runtime would otherwise ask of the metadata server. The slice's own report outranks the catalog."""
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


def _hardware_corrections(tpu: Tpu, framework: str, inherited: Mapping[str, str]) -> Variables:
    """Those that must be set though nobody asked: over another slice's, and where the metadata will not do."""
    skips_metadata = bool(inherited.get(runtime_vars.SKIP_METADATA))
    would_be_misled = tpu.vm_metadata == "contrary" and framework != "tensorflow" and not skips_metadata
    are_all_needed = would_be_misled or (framework == "torch-xla" and (skips_metadata or tpu.vm_metadata != "complete"))
    try:
        right = _hardware_variables(tpu)
    except InputError:
        if would_be_misled:
            raise InputError(
                f"this VM's metadata lists the workers otherwise, and {framework} would follow that",
                "Name the TPU, or list all its workers in their own order.",
            ) from None
        return {}  # nothing better is known
    # An assumed topology is no evidence against an inherited one.
    telling = [runtime_vars.ACCELERATOR_TYPE]
    if not tpu.is_topology_assumed:
        telling += [runtime_vars.TOPOLOGY, runtime_vars.HOST_BOUNDS]
    bounds = runtime_vars.parse_bounds(inherited.get(runtime_vars.HOST_BOUNDS))
    if bounds and math.prod(bounds) != len(tpu.hosts):
        telling.append(runtime_vars.HOST_BOUNDS)
    are_stale = any(inherited.get(name) and inherited[name].strip() != right[name] for name in telling)
    return {
        name: value
        for name, value in right.items()
        if (are_stale and name != runtime_vars.SKIP_METADATA) or (are_all_needed and not inherited.get(name))
    }


def _geometry_from_catalog(tpu: Tpu) -> Variables:
    try:
        accelerator, hosts = tpu.accelerator(), len(tpu.hosts)
        topology = accelerator.topology
        return {
            # To the runtime, every axis of a twisted torus wraps.
            runtime_vars.WRAP: list_text(wraps or topology.twisted for wraps in topology.wrap),
            runtime_vars.HOST_BOUNDS: list_text(accelerator.host_bounds(hosts)),
            runtime_vars.CHIPS_PER_HOST_BOUNDS: list_text(accelerator.host_block(hosts)),
        }
    except InputError as error:
        asker = "an assumed worker order" if tpu.worker_order == "assumed" else "`self_contained`"
        raise InputError(f"{asker} needs the slice's geometry, but {error}", error.hint) from None
