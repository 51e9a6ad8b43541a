"""Planning: which slice a model fits on, with which mesh, and how fast it will run. docs/concepts/planning.md explains.

These constants are here so that the command line can show them in its help without importing the rest.
"""

REMATS = ("none", "minimal", "partial", "full", "offload")  # each keeps less in HBM than the one before
PRECISIONS = ("bf16", "fp8", "int8")
CACHE_PRECISIONS = ("bf16", "fp8")
OPTIMIZERS = ("adamw", "adamw-bf16", "adafactor")
DEFAULT_SEQ = 2048
