"""The launch settings that describe a slice's hardware, which the runtime otherwise asks of the metadata server."""

import math
from collections.abc import Mapping

from tpuctl.core.cluster.model import Tpu
from tpuctl.core.errors import InputError
from tpuctl.core.hardware import runtime_vars
from tpuctl.core.hardware.runtime_vars import Variables, list_text


def hardware_variables(tpu: Tpu) -> Variables:
    """All of them. The slice's own report outranks the catalog."""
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


def hardware_corrections(tpu: Tpu, framework: str, inherited: Mapping[str, str]) -> Variables:
    """Those that must be set though nobody asked: over another slice's, and where the metadata will not do."""
    skips_metadata = bool(inherited.get(runtime_vars.SKIP_METADATA))
    would_be_misled = tpu.vm_metadata == "contrary" and framework != "tensorflow" and not skips_metadata
    are_all_needed = would_be_misled or (framework == "torch-xla" and (skips_metadata or tpu.vm_metadata != "complete"))
    try:
        right = hardware_variables(tpu)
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
