"""A GKE pod's own slice, from its environment."""

from tpuctl.core.cluster.lookup import Lookup
from tpuctl.core.cluster.model import Cluster, Tpu
from tpuctl.core.cluster.sources.this_machine import local_cluster
from tpuctl.core.inputs.fields import Field


def find(lookup: Lookup) -> Cluster | None:
    names = lookup.settings.variable("TPU_WORKER_HOSTNAMES")
    if not names:
        return None
    lookup.settings.log("workers: from TPU_WORKER_HOSTNAMES")
    variables = Field(dict(lookup.settings.environ), "the environment")
    addresses = variables["TPU_WORKER_HOSTNAMES"].holding(names.split(",")).items()
    return local_cluster(Tpu(workers=()), addresses, variables["TPU_WORKER_ID"], variables)
