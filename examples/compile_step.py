"""Compiles a train step for 64 devices on a CPU, with no TPU and no real arrays, and prints the module.

python examples/compile_step.py > examples/step.hlo
"""

import jax
import jax.numpy as jnp
from jax.sharding import AxisType, NamedSharding, PartitionSpec

LAYERS, TOKENS, WIDTH, HIDDEN = 32, 4096, 4096, 16384

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 64)
jax.config.update("jax_traceback_in_locations_limit", 0)  # keeps this machine's paths out of the module
mesh = jax.make_mesh((16, 4), ("fsdp", "tensor"), axis_types=(AxisType.Auto,) * 2)


def sharded(*axes):
    return NamedSharding(mesh, PartitionSpec(*axes))


def layer(tokens, weights):
    up, down = weights
    hidden = jax.lax.with_sharding_constraint(jax.nn.relu(tokens @ up), sharded("fsdp", "tensor"))
    return jax.lax.with_sharding_constraint(tokens + hidden @ down, sharded("fsdp", None)), None


def step(weights, tokens):
    gradients = jax.grad(lambda weights: jnp.mean(jax.lax.scan(layer, tokens, weights)[0] ** 2))(weights)
    return jax.tree.map(lambda weight, gradient: weight - 0.01 * gradient, weights, gradients)


up = jax.ShapeDtypeStruct((LAYERS, WIDTH, HIDDEN), "float32", sharding=sharded(None, "fsdp", "tensor"))
down = jax.ShapeDtypeStruct((LAYERS, HIDDEN, WIDTH), "float32", sharding=sharded(None, "tensor", "fsdp"))
tokens = jax.ShapeDtypeStruct((TOKENS, WIDTH), "float32", sharding=sharded("fsdp", None))
print(jax.jit(step).lower((up, down), tokens).compile().as_text())
