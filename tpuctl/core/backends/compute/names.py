"""The names of Compute Engine's resources, as its links and its users write them."""

import re
from typing import NamedTuple

from tpuctl.core.base.errors import command
from tpuctl.core.cluster.model import Tpu
from tpuctl.core.gcp.names import is_one_zone, region_of

VMS, GROUPS = "instances", "instanceGroupManagers"
TEMPLATES, POLICIES = "instanceTemplates", "resourcePolicies"
NAME = r"[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?"
# Each part is held to a few characters, since it goes into URLs, and into the line that starts a tunnel.
PLACE = r"(?:.*/)?projects/(?P<project>[a-z0-9][a-z0-9.:_-]*)/(?P<scope>(?:zones|regions)/[a-z0-9-]+|global)"
_LINK = rf"{PLACE}/(?P<collection>[A-Za-z]+)/(?P<name>{NAME})"
_NOUNS = {VMS: "VM", GROUPS: "group", TEMPLATES: "template", POLICIES: "policy"}


class Resource(NamedTuple):
    """`scope` is zones/Z, regions/R or global. A file that was cut down may not say the project."""

    project: str | None
    scope: str
    collection: str
    name: str

    def __str__(self) -> str:
        return f"{_NOUNS.get(self.collection, 'resource')} {self.name}"

    @property
    def path(self) -> str:
        return f"projects/{self.project}/{self.scope}/{self.collection}/{self.name}"

    @property
    def location(self) -> str:
        """Its zone or its region."""
        return self.scope.rpartition("/")[2]

    def describing_command(self, *noun: str) -> str:
        """`noun` is what gcloud calls its collection."""
        scope = {"zones": "--zone", "regions": "--region"}.get(self.scope.partition("/")[0])
        place = [*([scope, self.location] if scope else []), *(["--project", self.project] if self.project else [])]
        return command("gcloud", "compute", *noun, "describe", self.name, *place, "--format=json")

    def operation(self, name: str) -> str:
        """The path of one that changes it."""
        return f"projects/{self.project}/{self.scope}/operations/{name}"

    def may_be_in(self, zone: str) -> bool:
        """A regional group may have its VMs in any zone of its region."""
        return self.scope in scopes_of(zone)


def parse_link(text: str) -> Resource | None:
    """From a URL or a full name.

    >>> parse_link("https://www.googleapis.com/compute/v1/projects/p/regions/us-east5/instanceGroupManagers/g").path
    'projects/p/regions/us-east5/instanceGroupManagers/g'
    """
    match = re.fullmatch(_LINK, text)
    return Resource(*match.groups()) if match else None


def parse_full_name(text: str) -> Resource | None:
    """None unless it is that of a VM or a group."""
    resource = parse_link(text)
    return resource if resource and resource.collection in (VMS, GROUPS) else None


def vms_of(tpu: Tpu) -> list[Resource]:
    return [Resource(tpu.project, f"zones/{tpu.zone}", VMS, str(worker.name)) for worker in tpu.workers]


def scopes_of(zone: str) -> list[str]:
    """Where to look for what is said to be in a zone. A region may stand in its place.

    >>> scopes_of("us-east5-a"), scopes_of("us-east5")
    (['zones/us-east5-a', 'regions/us-east5'], ['regions/us-east5'])
    """
    return [f"zones/{zone}"] * is_one_zone(zone) + [f"regions/{region_of(zone)}"]
