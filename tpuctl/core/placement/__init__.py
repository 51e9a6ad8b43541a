"""Which device runs which replica."""

# A strategy is a module with `place(slice, mesh, request)` and `most_replicas(slice, cores, request)`.
STRATEGIES = {
    "auto": "tpuctl.core.placement.auto",
    "tensorflow": "tpuctl.core.placement.tensorflow",
    "xla": "tpuctl.core.placement.xla",
}
ORDERS = ("auto", "ring", "mesh")
PREFERENCES = ("gather", "shift")
