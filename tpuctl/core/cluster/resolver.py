"""Asking each source in turn, and finding out which worker this machine is."""

import importlib
from dataclasses import replace

from tpuctl.core.cluster import SOURCES
from tpuctl.core.cluster.lookup import Lookup
from tpuctl.core.cluster.model import Cluster
from tpuctl.core.cluster.sources import from_gke, from_vm
from tpuctl.core.errors import InputError


def find_cluster(lookup: Lookup) -> Cluster:
    for source in SOURCES:
        cluster: Cluster | None = importlib.import_module(source).find(lookup)
        if cluster:
            return cluster
    raise InputError(
        "no TPU is named, and this is neither a TPU VM nor a GKE pod with TPUs",
        "Give a NAME or --from FILE, or set TPU_NAME; assign also takes -t TYPE.",
    )


def with_this_rank(cluster: Cluster, lookup: Lookup) -> Cluster:
    """Fill in `this_rank` if this machine is one of the workers, or there is only one."""
    if cluster.this_rank is not None:
        return cluster
    if len(cluster.workers) == 1:
        return replace(cluster, this_rank=0)
    # Metadata first: the variables may be left over from another job.
    for source in (from_vm, from_gke):
        local: Cluster | None = source.find(lookup)
        if local and local.this_rank is not None:
            home, (_, me) = local.slices[0], local.locate(local.this_rank)
            ranks = [
                worker.rank
                for tpu in cluster.slices
                for worker in tpu.workers
                if (
                    (tpu.name, worker.worker) == (home.name, me.worker) and tpu.zone in (None, home.zone or tpu.zone)
                    if tpu.name and home.name
                    else worker.internal_ip == me.internal_ip
                )
            ]
            return replace(cluster, this_rank=ranks[0] if len(ranks) == 1 else None)
    return cluster
