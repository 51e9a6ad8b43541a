"""Runs in MaxText's environment. For each list of settings, it prints what MaxText loads and builds from them.

No TPU is there, so CPU devices stand in for the slices', and the state has shapes and shardings but no values.
"""

import json
import math
import sys

import jax
import numpy
from maxtext.configs import pyconfig
from maxtext.trainers.pre_train import train_compile
from maxtext.utils.globals import MAXTEXT_CONFIGS_DIR

OWN = ["run_name=check", "base_output_directory=out", "log_config=false", "skip_jax_distributed_system=true"]


def answer(question):
    # `initialize` is this, and also writes a refusal to /dev/termination-log.
    loaded = pyconfig._initialize_pydantic(["", f"{MAXTEXT_CONFIGS_DIR}/base.yml", *question["words"], *OWN])
    config = pyconfig.HyperParameters(loaded)
    within, between = (
        {name: size for name, size in zip(config.mesh_axes, sizes, strict=True) if size != 1}
        for sizes in (config.ici_parallelism, config.dcn_parallelism)
    )
    found = {"within": within, "between": between, "batch": config.global_batch_size_to_train_on}
    found |= {"seq": config.max_target_length, "devices": config.num_target_devices}
    if question["build"]:
        sizes = [within.get(name, 1) * between.get(name, 1) for name in config.mesh_axes]
        mesh = jax.sharding.Mesh(numpy.array(jax.devices()[: math.prod(sizes)]).reshape(sizes), config.mesh_axes)
        (state, _), *_ = train_compile.get_shaped_inputs(mesh, config)
        leaves = [(jax.tree_util.keystr(path), leaf) for path, leaf in jax.tree.leaves_with_path(state)]
        found["parameters"] = sum(
            leaf.size for path, leaf in leaves if path.startswith("['model']") and "rngs" not in path
        )
        found["state_bytes"] = sum(
            math.prod(leaf.sharding.shard_shape(leaf.shape)) * leaf.dtype.itemsize for _, leaf in leaves
        )
    return found


def answer_or_refusal(question):
    try:
        return answer(question)
    except Exception as error:
        return {"refused": repr(error)[:600]}


jax.config.update("jax_num_cpu_devices", 2048)
print(json.dumps([answer_or_refusal(each) for each in json.load(sys.stdin)]))
