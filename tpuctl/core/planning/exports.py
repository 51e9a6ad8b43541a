"""A plan as the settings of MaxText or of vLLM. Each is a word that a shell passes on as it is."""

import math
from typing import NamedTuple

from tpuctl.core.base.errors import InputError
from tpuctl.core.hardware.catalog import find_accelerator
from tpuctl.core.hardware.topology import CUBE_SIDE
from tpuctl.core.planning.estimate import FITS
from tpuctl.core.planning.layout import AXES, Sizes
from tpuctl.core.planning.models.maxtext import model_settings
from tpuctl.core.planning.plans import Plan, Planning

_REMAT_POLICIES = {"partial": "save_dot_except_mlpwi", "offload": "custom"}  # the others have MaxText's names
_QUANTIZATIONS = {"int8": "int8", "fp8": "fp8_full"}
_LOSS_TILES = 8


class Export(NamedTuple):
    words: list[str]
    notes: list[str]


def maxtext_settings(planning: Planning, plan: Plan) -> Export:
    request, crossing = planning.request, Sizes(**plan.dcn)
    within = Sizes(**plan.mesh).over(crossing)
    if request.serve:
        raise InputError("MaxText's settings are for training", "With `serve`, use `-o vllm`.")
    if request.optimizer == "adafactor":
        raise InputError("MaxText has no Adafactor", "Use `optimizer='adamw-bf16'`, which is the nearest that it has.")
    if plan.remat == "none" and "pipeline" in plan.mesh:
        raise InputError("MaxText's pipeline cannot do without remat", "Use `remat='minimal'`.")
    settings, notes = model_settings(planning.model)
    values: dict[str, object] = {**settings}
    for prefix, sizes in (("ici", within), ("dcn", crossing)):
        for axis, size in zip(AXES, sizes, strict=True):
            key = f"{prefix}_{axis}_parallelism"
            # MaxText gives the rest to fsdp within a slice, and to data between slices, unless it is told otherwise.
            if size > 1 or key in ("ici_fsdp_parallelism", "dcn_data_parallelism"):
                values[key] = size
    if len(within.long) > 1:
        values["allow_split_physical_axes"] = "true"
    in_pass = plan.batch // (plan.accumulate or 1)
    values["per_device_batch_size"] = _per_device(in_pass, plan.devices)
    values |= {"gradient_accumulation_steps": plan.accumulate, "max_target_length": request.seq}
    values["remat_policy"] = _REMAT_POLICIES.get(str(plan.remat), plan.remat)
    if plan.remat == "offload":
        projections = ("query_proj", "key_proj", "value_proj") if plan.offloads_projections else ()
        values |= dict.fromkeys(("decoder_layer_input", *projections), "offload")
    if (
        plan.verdict != FITS
        and "logits" in plan.memory_parts
        and in_pass * request.seq % (_LOSS_TILES * plan.devices) == 0
    ):
        values["num_vocab_tiling"] = _LOSS_TILES
    if request.optimizer == "adamw-bf16":
        values |= {"weight_dtype": "bfloat16", "grad_dtype": "bfloat16"}
    if request.precision in _QUANTIZATIONS:
        values |= {"quantization": _QUANTIZATIONS[request.precision], "use_qwix_quantization": "true"}
    return Export([f"{key}={value}" for key, value in values.items()], notes)


def _per_device(sequences: int, devices: int) -> float:
    """MaxText multiplies it by the devices and rounds down, which must not lose a sequence.

    >>> _per_device(16, 8), _per_device(1, 4), int(49 * (1 / 49)), int(49 * _per_device(1, 49))
    (2, 0.25, 0, 1)
    """
    if sequences % devices == 0:
        return sequences // devices
    share = sequences / devices
    return share if int(share * devices) == sequences else math.nextafter(share, math.inf)


def compile_settings(planning: Planning, plan: Plan) -> Export:
    """For MaxText's `train_compile`, which knows a type by its generation's own name."""
    words, notes = maxtext_settings(planning, plan)
    if not has_compile_topology(plan.generation, plan.chips // plan.slices):
        raise InputError(f"MaxText cannot compile for a {plan.type}", "Choose another size.")
    topology = f"{plan.generation}-{plan.type.rpartition('-')[2]}"
    return Export([*words, f"compile_topology={topology}", f"compile_topology_num_slices={plan.slices}"], notes)


def has_compile_topology(generation: str, chips: int) -> bool:
    """MaxText 0.2.7 lists few large sizes of v4, and leaves out some of the largest of the others."""
    cubes = chips // CUBE_SIDE**3
    if generation == "v4":
        return cubes in (0, 1, 2, 3, 4, 8, 12, 16, 32)
    largest = (108, 140) if generation == "v5p" else (108, 128, 140, 144)
    return cubes in largest or (cubes <= 96 and cubes not in (67, 71, 73, 79, 83, 89))


def vllm_flags(planning: Planning, plan: Plan) -> Export:
    """For the server of one slice."""
    model, request = planning.model, planning.request
    if not request.serve:
        raise InputError("vLLM's settings are for serving", "Add `serve=True`, or use `-o maxtext`.")
    mesh, notes = Sizes(**plan.mesh), []
    replica = mesh.tensor * mesh.expert
    words = [f"--tensor-parallel-size={replica}", f"--data-parallel-size={mesh.data // plan.slices}"]
    if replica > 1 and model.experts and model.experts % replica == 0:
        words.append("--enable-expert-parallel")
    if mesh.expert > 1:
        strategy = "--additional-config.sharding.sharding_strategy"
        words += [f"{strategy}.enable_dp_attention=true", f"{strategy}.attn_dp_size={mesh.expert}"]
        notes.append("vLLM divides the sequences along expert only with NEW_MODEL_DESIGN=1 in its environment")
    words += [f"--max-model-len={request.seq}", f"--max-num-seqs={math.ceil(plan.batch / mesh.data / mesh.expert)}"]
    if request.cache_precision == "fp8":
        words.append("--kv-cache-dtype=fp8")
    if request.precision not in ("bf16", model.quantization):
        notes.append(f"the plan is for {request.precision} weights, so give vLLM a checkpoint that has them")
    if plan.slices > 1:
        notes.append(f"these are for one slice, so start a server on each of the {plan.slices}")
    if find_accelerator(plan.type).fewest_hosts > 1:
        notes.append(f"a {plan.type} has several hosts, which vLLM must be set up to span")
    return Export(words, notes)
