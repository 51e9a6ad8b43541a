"""The sources in the order in which they are asked, each given just what it needs.

Most calls need only one of them, and start-up is most of a call's time. So the larger ones are imported when asked for.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from tpuctl.core.cluster import COMPUTE, GKE, TPU_API
from tpuctl.core.cluster.places import DefaultPlace
from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.cluster.sources.base import Inventory, Source
from tpuctl.core.cluster.sources.google import GoogleSource
from tpuctl.core.cluster.sources.grpc import GrpcSource
from tpuctl.core.cluster.sources.kubernetes.names import kind_in
from tpuctl.core.cluster.sources.this_machine.source import ThisMachine
from tpuctl.core.cluster.sources.tpu_api.all_zones import SECONDS_FOR_A_HINT
from tpuctl.core.cluster.sources.tpu_api.source import TpuApiSource
from tpuctl.core.cluster.targets import Target
from tpuctl.core.deadline import Deadline
from tpuctl.core.errors import InputError, TpuctlError, quoted
from tpuctl.core.gcp.metadata import Metadata
from tpuctl.core.inputs.files import InputFile
from tpuctl.core.settings import Settings

if TYPE_CHECKING:
    from tpuctl.core.cluster.sources.compute.source import ComputeSource
    from tpuctl.core.cluster.sources.connection import Connection
    from tpuctl.core.cluster.sources.kubernetes.source import KubernetesSource


class Sources:
    """Those of one query. Making them reads and sends nothing."""

    def __init__(self, query: TpuQuery, settings: Settings, deadline: Deadline) -> None:
        self._query = query
        self._settings = settings
        self._deadline = deadline
        self._metadata = Metadata(settings, deadline)
        self.default_place = DefaultPlace(query.project, query.zone, settings, self._metadata)
        self.this_machine = ThisMachine(settings, self._metadata)
        self.tpu_api = TpuApiSource(self.default_place, lambda: self._connection)

    def in_order(self, targets: Sequence[Target], files: Sequence[InputFile]) -> list[Source]:
        """Files stand in for all the others."""
        if files:
            from tpuctl.core.cluster.sources.files.source import FileSource

            return [FileSource(files, self._query)]
        only = self._query.source
        sources = [GrpcSource(), GoogleSource(self.tpu_api, lambda: self.compute, only), self.this_machine]
        if only == GKE or (only is None and any(kind_in(target.name) for target in targets)):
            sources.append(self.kubernetes)
        for target in targets if only else ():
            if target.name and not any(source.handles(target) for source in sources):
                raise InputError(f"{quoted(target.name)} is not a name of the source {only}", "Leave out `source`.")
        return sources

    def inventory(self, name: str) -> Inventory:
        return self.tpu_api if name == TPU_API else self.compute if name == COMPUTE else self.kubernetes

    def zones_on_compute(self, target: Target) -> list[str]:
        """Where Compute Engine has a TPU of this name, as far as one brief try tells."""
        with suppress(TpuctlError):
            return self.compute.zones_with(target, SECONDS_FOR_A_HINT)
        return []

    @cached_property
    def compute(self) -> "ComputeSource":
        from tpuctl.core.cluster.sources.compute.source import ComputeSource

        return ComputeSource(self.default_place, self._connection)

    @cached_property
    def kubernetes(self) -> "KubernetesSource":
        from tpuctl.core.cluster.sources.kubernetes.source import KubernetesSource

        return KubernetesSource(self._query, self._settings, self._deadline)

    @cached_property
    def _connection(self) -> "Connection":
        from tpuctl.core.cluster.sources.connection import Connection  # slow, with TLS and HTTP behind it

        return Connection(self._query, self._settings, self._deadline, self._metadata)
