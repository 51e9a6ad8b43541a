"""Places: a project and a zone, and the ones that are meant when a name comes without them."""

from typing import NamedTuple

from tpuctl.core.errors import InputError
from tpuctl.core.gcp.metadata import Metadata
from tpuctl.core.gcp.names import ALL_ZONES, checked_project, checked_zone
from tpuctl.core.settings import Settings


class Place(NamedTuple):
    """Where TPUs are listed. The zone may be `ALL_ZONES`."""

    project: str
    zone: str


class DefaultPlace:
    """A caller's `project` and `zone`, else the settings', else this VM's. Each is looked for only when needed."""

    def __init__(self, project: str | None, zone: str | None, settings: Settings, metadata: Metadata) -> None:
        self._project = project
        self._zone = zone
        self._settings = settings
        self._metadata = metadata

    def project(self) -> str:
        project = self._settings.get("project", self._project) or self._logged("project", self._metadata.project())
        if not project:
            raise InputError("no project is set", "Give `project`, set TPUCTL_PROJECT, or put one in the config.")
        return checked_project(project)

    def zone(self) -> str:
        zone = self._settings.get("zone", self._zone) or self._logged("zone", self._metadata.zone())
        return checked_zone(zone or ALL_ZONES)

    def _logged(self, name: str, value: str | None) -> str | None:
        if value:
            self._settings.log(f"{name} {value}: from this VM's metadata")
        return value
