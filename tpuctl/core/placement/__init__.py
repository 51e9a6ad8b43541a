"""Which device runs which replica."""

# A strategy is a module with `place(slice, mesh, request)` and `most_replicas(slice, cores, request)`.
STRATEGIES = {
    "auto": "tpuctl.core.placement.strategies.auto.strategy",
    "tensorflow": "tpuctl.core.placement.strategies.tensorflow",
    "xla": "tpuctl.core.placement.strategies.xla",
}
ORDERS = ("auto", "ring", "mesh")
PREFERENCES = ("gather", "shift")
