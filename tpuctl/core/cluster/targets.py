"""Targets: the names in a query or in TensorFlow's variables, with aliases expanded and full names taken apart."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar

from tpuctl.core.base.errors import InputError, advising, quoted
from tpuctl.core.base.limits import MAX_SLICES
from tpuctl.core.cluster import TPU_API
from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.gcp.names import ALL_ZONES, ANY_ZONE, checked_project, checked_zones, is_among, is_one_zone
from tpuctl.core.hardware import runtime_vars
from tpuctl.core.inputs.files import InputFile
from tpuctl.core.settings import Settings

if TYPE_CHECKING:
    from tpuctl.core.settings.config import Alias
    from tpuctl.core.settings.tpu_spec import TpuSpec

_FULL_NAME = (
    r"(?://tpu\.googleapis\.com/)?"
    r"projects/(?P<project>[^/]+)/locations/(?P<zone>[^/]+)/(?P<collection>nodes|queuedResources)/(?P<name>.+)"
)


@dataclass(frozen=True)
class Target:
    """A TPU or queued resource to look for. A project or zone that is not known yet is None."""

    source: ClassVar[str] = TPU_API  # of its `full_name`; another backend that makes TPUs has a subclass
    name: str
    project: str | None = None
    zone: str | None = None
    queued: bool = False
    origin: str | None = field(default=None, compare=False)  # the variable that named it
    is_full_name: bool = field(default=False, compare=False)  # so it was said whether it is a node
    among: tuple[str, ...] = field(default=(), compare=False)  # the places to which a search of all zones is kept

    def __str__(self) -> str:
        return f"{'queued resource' if self.queued else 'TPU'} {self.name}"

    def may_be_in(self, zone: str) -> bool:
        """For a search of all zones."""
        return not self.among or is_among(zone, self.among)

    @property
    def searched(self) -> str:
        """Where it is looked for, in words."""
        if self.zone != ALL_ZONES:
            return f"zone {self.zone}"
        return " or ".join(self.among) if self.among and ANY_ZONE not in self.among else "any zone"

    @property
    def parent(self) -> str:
        return f"projects/{self.project}/locations/{self.zone}"

    @property
    def full_name(self) -> str:
        return f"{self.parent}/{'queuedResources' if self.queued else 'nodes'}/{self.name}"


# What is looked for when nothing is named: all that a file describes, or else this machine's own slice.
UNNAMED = Target("")


def parse_target(text: str, queued: bool = False) -> Target:
    """The parts of a full resource name; any other text is taken for a short name."""
    match = re.fullmatch(_FULL_NAME, text.strip(), re.DOTALL | re.IGNORECASE)
    if not match:
        return Target(text.strip(), queued=queued)
    is_queued = match["collection"].lower() != "nodes"
    return Target(match["name"], match["project"], match["zone"].lower(), is_queued, is_full_name=True)


def not_a_name(text: str, origin: str | None = None) -> InputError:
    return InputError(
        f"{f'{origin}: ' if origin else ''}{quoted(text)} is not the name of a TPU",
        "Give NAME, a full resource name, grpc://HOST:PORT, or on GKE a KIND/NAME such as job/NAME, jobset/NAME, "
        "pod/NAME or nodepool/NAME; put spaces between several names.",
    )


def named_targets(query: TpuQuery, settings: Settings) -> list[Target]:
    """Those that the query itself names."""
    names = [query.names] if isinstance(query.names, str) else query.names
    targets = [target for name in names for target in _expanded(name, query, settings)]
    if len(targets) > MAX_SLICES:
        raise InputError(f"{len(targets):,} names are past the limit of {MAX_SLICES:,} slices", "Give fewer.")
    return targets


def targets_from_variables(query: TpuQuery, settings: Settings, means_here: Callable[[str], bool]) -> list[Target]:
    """Those that TensorFlow's resolver would take if it were given no name, unless TPU_NAME `means_here`."""
    for variable in ("KUBE_GOOGLE_CLOUD_TPU_ENDPOINTS", runtime_vars.NAME):
        name = settings.variable(variable)
        if name and name != runtime_vars.LOCAL_NAME and not (variable == runtime_vars.NAME and means_here(name)):
            settings.take("name", (name, variable))
            return [replace(target, origin=variable) for target in _expanded(name, query, settings)]
    text = settings.variable("TPU_CONFIG")
    if not text:
        return []
    with advising("Correct TPU_CONFIG, which is JSON with tpu_node_name, project and zone; or unset it."):
        config = InputFile("TPU_CONFIG", text.encode(errors="replace")).document()
        name = config["tpu_node_name"].text()
        suggested = Target(name, config["project"].optional_text(), config["zone"].optional_text())
    settings.take("name", (name, "TPU_CONFIG"))
    return [replace(_with_suggested_place(suggested, "TPU_CONFIG", query, settings), origin="TPU_CONFIG")]


def alias_of(name: str, settings: Settings) -> "Alias | None":
    return settings.config.clusters.get(name.strip().lower()) if settings.config else None


def with_alias(spec: "TpuSpec", query: TpuQuery, settings: Settings) -> "TpuSpec":
    """For a query of one name. What the spec leaves out is taken from that name's alias, if it is one."""
    alias = alias_of(query.names if isinstance(query.names, str) else query.names[0], settings)
    return spec.over(alias.spec) if alias else spec


def _expanded(name: str, query: TpuQuery, settings: Settings) -> list[Target]:
    if not name.strip():
        raise not_a_name(name)
    alias = alias_of(name, settings)
    if alias is None:
        return [parse_target(name, query.queued_resource)]
    members = (Target(member, alias.project, alias.zone, alias.queued_resource) for member in alias.names)
    return [_with_suggested_place(member, f"the alias {name}", query, settings) for member in members]


def _with_suggested_place(suggested: Target, origin: str, query: TpuQuery, settings: Settings) -> Target:
    """A name that has a project and zone beside it. A full name, an argument or a variable of ours still wins."""
    target = parse_target(suggested.name, suggested.queued or query.queued_resource)
    project = suggested.project and settings.get("project", query.project, (suggested.project, origin), checked_project)
    zones = suggested.zone and settings.get("zone", query.zone, (suggested.zone, origin), checked_zones)
    return in_zones(replace(target, project=target.project or project), zones)


def in_zones(target: Target, zones: str | None) -> Target:
    """With one zone, or those that it may be among, unless it has its own."""
    if target.zone or not zones:
        return target
    if zones == ALL_ZONES or ("," not in zones and is_one_zone(zones)):
        return replace(target, zone=zones)
    return replace(target, zone=ALL_ZONES, among=tuple(zones.split(",")))
