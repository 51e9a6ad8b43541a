"""JAX's functions for making a mesh, with tpuctl's placement. docs/concepts/jax.md describes them.

meshes      the three functions, and `install`
ordering    the order of one mesh's devices, and the line that is logged about it
devices     JAX's devices as slices
links       what the runtime says of a slice's links
originals   JAX's own functions
strategy    JAX's placement on any slice, for `baseline="jax"`
tuning      `tune_mesh`
measuring   `--measure`
candidates  the orders that those two time
processes   keeping a job's processes in step meanwhile
runner      `python -m tpuctl.jax`
startup     acting once JAX is imported, for the runner and for `tpuctl run --place`
log         what those two say of each mesh

JAX is imported with the first of these names that is used. It reads its settings on import, and a program under the
runner must get to make them first.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tpuctl.jax.meshes import create_device_mesh, create_hybrid_device_mesh, install, make_mesh
    from tpuctl.jax.tuning import tune_mesh

__all__ = ["create_device_mesh", "create_hybrid_device_mesh", "install", "make_mesh", "tune_mesh"]

HOW_TO_INSTALL = "Install it, or the extra tpuctl[jax], in the environment that tpuctl runs in."


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import_jax()
    if name == "tune_mesh":
        from tpuctl.jax import tuning

        return tuning.tune_mesh
    from tpuctl.jax import meshes

    return getattr(meshes, name)


def __dir__() -> list[str]:
    return __all__


def import_jax() -> None:
    """This comes before any module of ours that needs JAX, because under the runner it imports those itself."""
    try:
        import jax  # noqa: F401
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"tpuctl.jax needs JAX: {error}. {HOW_TO_INSTALL}", name=error.name) from None
