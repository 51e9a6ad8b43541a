"""Clusters: where a TPU's workers are, and what each needs in order to launch.

These constants are here so that the command line can show them in its help without importing the rest.
"""

API_VERSIONS = ("v2", "v2alpha1", "v1")
SOURCES = (TPU_API, COMPUTE, GKE) = ("tpu", "compute", "gke")  # those that a caller can choose
FRAMEWORKS = ("jax", "torch-xla", "tensorflow")
WORKER_PORT = 8470
COORDINATOR_PORT = 8482
MEGASCALE_PORT = 8081
OUR_LABELS = "tpuctl-"  # how the keys begin
