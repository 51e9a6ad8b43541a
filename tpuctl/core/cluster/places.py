"""Places: a project and a zone, and the ones that are meant when a name comes without them."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from tpuctl.core.base.errors import InputError
from tpuctl.core.cluster.targets import Target, in_zones
from tpuctl.core.gcp.metadata import METADATA, Metadata
from tpuctl.core.gcp.names import (
    ALL_ZONES,
    ANY_ZONE,
    checked_project,
    checked_zone,
    checked_zones,
    is_among,
    is_one_zone,
    region_of,
)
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

    def places(self) -> list[Place]:
        """No API lists the zones of a region, so one takes a list of them all, which `covers` then narrows."""
        zones = self.zones.split(",")
        return [Place(self.project, zone) for zone in (zones if all(map(is_one_zone, zones)) else [ALL_ZONES])]

    @property
    def is_everywhere(self) -> bool:
        return not {ALL_ZONES, ANY_ZONE}.isdisjoint(self.zones.split(","))

    def covers(self, zone: str) -> bool:
        """A region stands for what is in no one zone of it, and is covered with any of its zones."""
        places = self.zones.split(",")
        return is_among(zone, places) or (not is_one_zone(zone) and zone in map(region_of, places))

    def placed(self, target: Target) -> Target:
        """With a checked project and zone. Asking for a default may fail, or take a request, so that is done last."""
        project = checked_project(target.project or self.project)
        target = target if target.zone else in_zones(target, self.zones)
        return replace(target, project=project, zone=checked_zone(str(target.zone)))

    @cached_property
    def project(self) -> str:
        # GOOGLE_CLOUD_PROJECT is for Google's client libraries in general, so anything meant for TPUs outranks it.
        general = (self._settings.variable("GOOGLE_CLOUD_PROJECT"), "GOOGLE_CLOUD_PROJECT")
        project = (
            self._settings.get("project", self._project, check=checked_project)
            or self._settings.take("project", (self._metadata.project(), METADATA), checked_project)
            or self._settings.take("project", general, checked_project)
        )
        if not project:
            raise InputError("no project is set", "Give `project`, set TPUCTL_PROJECT, or put one in the config.")
        return project

    @cached_property
    def zones(self) -> str:
        """Zones and regions with commas between, or a word for them all."""
        return (
            self._settings.get("zone", self._zone, check=checked_zones)
            or self._settings.take("zone", (self._metadata.zone(), METADATA), checked_zone)
            or ALL_ZONES
        )
