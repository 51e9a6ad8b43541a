"""JAX's own functions, as they were before `install` put ours in their place."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import jax
from jax.experimental import mesh_utils

make_mesh = jax.make_mesh
create_device_mesh = mesh_utils.create_device_mesh
create_hybrid_device_mesh = mesh_utils.create_hybrid_device_mesh


def unless_refused(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """None where JAX has no placement. It asserts that the devices form a box, and cannot split for every size."""
    with suppress(NotImplementedError, AssertionError, ValueError):
        return function(*args, **kwargs)
    return None
