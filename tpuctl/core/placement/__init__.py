"""Placement: which device runs which replica.

These constants are here so that the command line can show them in its help without importing the rest.
"""

# Each is a module that is loaded when it is chosen. Its `place` is a `task.Placer` for one slice, and its
# `most_replicas(tpu_slice, cores, request)` says how many replicas of that many cores it could place.
STRATEGIES = {
    "auto": "tpuctl.core.placement.strategies.auto.strategy",
    "tensorflow": "tpuctl.core.placement.strategies.tensorflow",
    "xla": "tpuctl.core.placement.strategies.xla",
}
# JAX's is named and not imported, so that only a caller who asks for it needs JAX.
BASELINES = {"jax": "tpuctl.jax.strategy", "tensorflow": STRATEGIES["tensorflow"], "xla": STRATEGIES["xla"]}
PROGRAM_SEARCH = "tpuctl.core.placement.strategies.for_program.strategy:place"
ORDERS = ("auto", "ring", "mesh")
PREFERENCES = ("gather", "shift")
