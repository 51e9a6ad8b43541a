"""The view of a cluster: the cluster, and the options that say how to show it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tpuctl.core.cluster.model import Cluster


class ClusterView(NamedTuple):
    cluster: Cluster
    rank: int | None
    framework: str
    self_contained: bool
    external: bool
    job_name: str
    megascale_port: int | None
    inherited: Mapping[str, str]  # the environment that launch settings will be added to
    logins: Mapping[int, Sequence[tuple[str, str]]]  # by rank, the settings with which ssh reaches a worker
