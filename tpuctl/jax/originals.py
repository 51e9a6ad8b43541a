"""JAX's own functions, as they were before `install` put ours in their place."""

import jax
from jax.experimental import mesh_utils

make_mesh = jax.make_mesh
create_device_mesh = mesh_utils.create_device_mesh
create_hybrid_device_mesh = mesh_utils.create_hybrid_device_mesh

# How JAX says that it has no placement. It asserts that the devices form a box.
REFUSALS = (NotImplementedError, AssertionError)
