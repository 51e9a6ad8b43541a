"""The sources in the order in which they are asked, each given just what it needs."""

from typing import TYPE_CHECKING

from tpuctl.core.cluster.places import DefaultPlace
from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.cluster.sources.base import Source
from tpuctl.core.cluster.sources.file import FileSource
from tpuctl.core.cluster.sources.grpc import GrpcSource
from tpuctl.core.cluster.sources.this_machine.source import ThisMachine
from tpuctl.core.cluster.sources.tpu_api.source import TpuApiSource
from tpuctl.core.deadline import Deadline
from tpuctl.core.gcp.metadata import Metadata
from tpuctl.core.inputs.files import InputFile
from tpuctl.core.settings import Settings

if TYPE_CHECKING:
    from tpuctl.core.cluster.sources.tpu_api.client import TpuClient


class Sources:
    """Those of one query. Making them reads and sends nothing."""

    def __init__(self, query: TpuQuery, settings: Settings, deadline: Deadline) -> None:
        self._query = query
        self._settings = settings
        self._deadline = deadline
        self._metadata = Metadata(settings, deadline)
        self.default_place = DefaultPlace(query.project, query.zone, settings, self._metadata)
        self.this_machine = ThisMachine(settings, self._metadata)

    def in_order(self, file: InputFile | None = None) -> list[Source]:
        """A file stands in for all the others."""
        if file:
            return [FileSource(file, self._query.project, self._query.zone)]
        tpu_api = TpuApiSource(self.default_place, self.tpu_client)
        return [GrpcSource(), tpu_api, self.this_machine]

    def tpu_client(self) -> "TpuClient":
        from tpuctl.core.cluster.sources.tpu_api.client import open_client  # slow, with TLS and HTTP behind it

        return open_client(self._query, self._settings, self._deadline, self._metadata)
