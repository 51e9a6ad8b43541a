"""Placement: which device runs which replica.

These constants are here so that the command line can show them in its help without importing the rest.
"""

# Each is a module that fits `placer.Strategy`, and is imported when it is chosen.
STRATEGIES = {
    "auto": "tpuctl.core.placement.strategies.auto.strategy",
    "tensorflow": "tpuctl.core.placement.strategies.tensorflow",
    "xla": "tpuctl.core.placement.strategies.xla",
}
ORDERS = ("auto", "ring", "mesh")
PREFERENCES = ("gather", "shift")
