"""Names from outside, checked before they reach a URL."""

import re
from dataclasses import dataclass

from tpuctl.core.errors import InputError, quoted

ALL_ZONES = "-"
_ID = r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}"


@dataclass(frozen=True)
class Target:
    """A TPU or queued resource to look for. A project or zone that is not known yet is None."""

    name: str
    project: str | None = None
    zone: str | None = None
    queued: bool = False

    def __str__(self) -> str:
        return f"{'queued resource' if self.queued else 'TPU'} {self.name}"

    @property
    def parent(self) -> str:
        return f"projects/{self.project}/locations/{self.zone}"

    @property
    def path(self) -> str:
        return f"{self.parent}/{'queuedResources' if self.queued else 'nodes'}/{self.name}"


def split_name(text: str, queued: bool = False) -> Target:
    """The parts of a full resource name; any other text is taken for a short name."""
    pattern = r"(?://tpu\.googleapis\.com/)?projects/([^/]+)/locations/([^/]+)/(nodes|queuedResources)/(.+)"
    match = re.fullmatch(pattern, text.strip(), re.DOTALL | re.IGNORECASE)
    if not match:
        return Target(text.strip(), queued=queued)
    return Target(match[4], match[1], match[2].lower(), match[3].lower() != "nodes")


def checked_name(name: str) -> str:
    if not re.fullmatch(_ID, name):
        raise InputError(
            f"{quoted(name)} is not the name of a TPU",
            "Give NAME, projects/P/locations/Z/nodes/NAME or grpc://HOST:PORT; put spaces between several names.",
        )
    return name


def checked_project(project: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9.:_-]{0,127}", project):
        raise InputError(
            f"{quoted(project)} is not a project id",
            "Use the id, in lower case and with no spaces, and not the display name: see `gcloud projects list`.",
        )
    return project


def checked_zone(zone: str) -> str:
    if zone != ALL_ZONES and not re.fullmatch(_ID, zone):
        raise InputError(f"{quoted(zone)} is not a zone", "Give one such as us-east5-a, or - for all zones.")
    return zone.lower()
