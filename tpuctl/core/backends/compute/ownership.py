"""What tpuctl's resources on Compute Engine are called, and the mark by which they are known as its own.

A group, a template and a policy have no labels, so the mark is the last line of each one's description:

    tpuctl-v1 name=train zone=us-east5-a owner=3f9c-1 give-back=77aa waiter=01be

The first word is the format's version. `owner` and `give-back` are as the labels of those names.
"""

import hashlib
import re
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from tpuctl.core.backends.compute.names import NAME, POLICIES, TEMPLATES, Resource
from tpuctl.core.cluster import COMPUTE
from tpuctl.core.cluster.targets import Target
from tpuctl.core.gcp.names import region_of
from tpuctl.core.inputs.fields import Field

PART_NAMES = r".*-tpuctl-[0-9a-f]{8}"
_VERSION = "tpuctl-v1"
_LONGEST_STEM = 47


@dataclass(frozen=True)
class ComputeTarget(Target):
    """`scope` is given only where it is not the zone."""

    source: ClassVar[str] = COMPUTE
    collection: str = ""
    scope: str | None = None

    @classmethod
    def of(cls, resource: Resource, zone: str) -> "ComputeTarget":
        scope = None if resource.scope == f"zones/{zone}" else resource.scope
        return cls(resource.name, resource.project, zone, collection=resource.collection, scope=scope)

    def __str__(self) -> str:
        return str(self.resource)

    @property
    def resource(self) -> Resource:
        return Resource(self.project, self.scope or f"zones/{self.zone}", self.collection, self.name)

    @property
    def full_name(self) -> str:
        return self.resource.path


class Mark(NamedTuple):
    """`name` and `zone` are those of the group that the resource was made for."""

    name: str
    zone: str
    owner: str
    give_back: str | None = None
    waiter: str | None = None

    def __str__(self) -> str:
        pairs = (f"{key.replace('_', '-')}={value}" for key, value in self._asdict().items() if value)
        return " ".join([_VERSION, *pairs])


def parts_of(project: str | None, name: str, zone: str) -> list[Resource]:
    """A group's template and policy. They are regional, so their name has to tell one zone's from another's.

    >>> [str(each) for each in parts_of("demo", "train", "us-east5-a")]
    ['template train-tpuctl-bbf2f9c1', 'policy train-tpuctl-bbf2f9c1']
    """
    part = f"{name[:_LONGEST_STEM]}-tpuctl-{hashlib.sha256(f'{name} {zone}'.encode()).hexdigest()[:8]}"
    return [Resource(project, f"regions/{region_of(zone)}", collection, part) for collection in (TEMPLATES, POLICIES)]


def mark_on(record: Field, resource: Resource) -> Mark | None:
    """None also where the mark was made for another resource, as in a copy of one of ours."""
    version, *pairs = (record["description"].optional_text() or "").rpartition("\n")[2].split(" ")
    values = {key.replace("-", "_"): value for key, _, value in (pair.partition("=") for pair in pairs)}
    name, zone = values.get("name", ""), values.get("zone", "")
    if version != _VERSION or not (values.get("owner") and re.fullmatch(NAME, name) and re.fullmatch(NAME, zone)):
        return None
    is_its_own = resource in parts_of(resource.project, name, zone) or (resource.name, resource.location) == (
        name,
        zone,
    )
    return Mark(**{key: values[key] for key in Mark._fields if key in values}) if is_its_own else None
