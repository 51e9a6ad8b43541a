"""What the backends share for one query. Each source and provider is made from it."""

from functools import cached_property
from typing import TYPE_CHECKING

from tpuctl.core.base.deadline import Deadline
from tpuctl.core.cluster.places import DefaultPlace
from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.gcp.metadata import Metadata
from tpuctl.core.settings import Settings

if TYPE_CHECKING:
    from tpuctl.core.backends.connection import Connection


class Context:
    """Making it reads and sends nothing."""

    def __init__(self, query: TpuQuery, settings: Settings, deadline: Deadline) -> None:
        self.query = query
        self.settings = settings
        self.deadline = deadline
        self.metadata = Metadata(settings, deadline)
        self.default_place = DefaultPlace(query.project, query.zone, settings, self.metadata)

    @cached_property
    def connection(self) -> "Connection":
        from tpuctl.core.backends.connection import Connection  # slow, with TLS and HTTP behind it

        return Connection(self.query, self.settings, self.deadline, self.metadata)
