"""Where a TPU's workers are, and what each needs in order to launch."""

# A source is a module with `find(lookup)`, which gives a cluster, or None to pass the turn to the next.
SOURCES = (
    "tpuctl.core.cluster.sources.file",
    "tpuctl.core.cluster.sources.grpc",
    "tpuctl.core.cluster.sources.tpu_api.source",
    "tpuctl.core.cluster.sources.from_gke",
    "tpuctl.core.cluster.sources.from_vm",
)
API_VERSIONS = ("v2", "v2alpha1", "v1")
FRAMEWORKS = ("jax", "torch-xla", "tensorflow")
WORKER_PORT = 8470
COORDINATOR_PORT = 8482
MEGASCALE_PORT = 8081
