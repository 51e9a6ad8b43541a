"""The source that chooses among the TPUs in some files."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from tpuctl.core.backends.compute.names import parse_full_name
from tpuctl.core.backends.files.contents import WHAT_FITS, Contents
from tpuctl.core.base.errors import ApiError, InputError, NotFoundError, advising, coming_from
from tpuctl.core.base.limits import MAX_SLICES
from tpuctl.core.cluster import GKE
from tpuctl.core.cluster.model import Tpu
from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.cluster.source import API_OPTIONS, Observation, SavedTpu, Source
from tpuctl.core.cluster.targets import UNNAMED, Target, not_a_name
from tpuctl.core.gcp.names import (
    ALL_ZONES,
    checked_project,
    checked_zone,
    is_among,
    is_resource_id,
    may_be_same_project,
)
from tpuctl.core.inputs.files import InputFile

_NAMES_SHOWN = 10


class FileSource(Source):
    """The query's own project, zone, namespace and source choose between TPUs of one name. The settings' do not."""

    takes = "a file"

    def __init__(self, files: Sequence[InputFile], query: TpuQuery) -> None:
        self._files = files
        self._query = query
        self._name = " + ".join(file.name for file in files)

    def handles(self, target: Target) -> bool:
        return True

    def ignored_options(self, targets: Sequence[Target]) -> Sequence[str]:
        return (*API_OPTIONS, "context", "wait", *(("project", "zone") if UNNAMED in targets else ()))

    def observe(self, targets: Sequence[Target]) -> Observation:
        seen = Observation.of([outcome for tpu in self._choose(targets) for outcome in tpu.read()])
        self._check_count(len(seen.slices))
        hosts = Counter((each.tpu.zone, host.name) for each in seen.slices for host in each.tpu.hosts if host.name)
        if twice := [name for (_, name), count in hosts.items() if count > 1]:
            raise InputError(f"{twice[0]} appears twice", "Give each slice once.")
        return seen._replace(coordinator_port=self._contents.coordinator_port)

    def planned_slices(self, targets: Sequence[Target]) -> Sequence[Tpu]:
        plans = [tpu.plan() for tpu in self._choose(targets)]
        return [tpu for plan in plans for tpu in plan] if all(plans) else ()

    @cached_property
    def _contents(self) -> Contents:
        return Contents(self._files, self._query.namespace)

    def _choose(self, targets: Sequence[Target]) -> list[SavedTpu]:
        """With names, those TPUs in that order; with none, all of them in the files' order."""
        chosen = self._everything() if UNNAMED in targets else [self._pick(target) for target in targets]
        self._check_count(len(chosen))
        for (_, target), count in Counter((tpu.full_name, tpu.target) for tpu in chosen if tpu.target.name).items():
            if count > 1:
                raise InputError(f"{target} appears twice", "Give each slice once.")
        with coming_from(self._name), advising("Correct that value, or save the file again."):
            for tpu in chosen:
                _check_names(tpu.target)
        return chosen

    def _check_count(self, slices: int) -> None:
        if slices > MAX_SLICES:
            raise InputError(f"{self._name} is past the limit of {MAX_SLICES:,} slices", "Name the TPUs to take.")

    def _everything(self) -> list[SavedTpu]:
        """Workloads are never joined unasked: those of one namespace are seldom one job."""
        contents = self._contents
        if contents.is_partial:
            raise InputError(f"{self._name} is only part of a list", "Name the TPUs to take from it.")
        tpus = self._of_the_source([tpu for tpu in contents.tpus if not tpu.is_by_name])
        on_gke = self._of_the_source(contents.on_gke())
        if on_gke and len(tpus) + len(on_gke) > 1:
            cause = f"{self._name} has several workloads or TPUs, which are not one cluster"
            raise InputError(cause, f"Name those to take. It has: {self._known()}.")
        if not (tpus or on_gke):
            if contents.tpus and not self._query.source:  # they are all GKE's nodes, and reading one says so
                return contents.tpus[:1]
            raise InputError(f"{self._name} is empty: it describes no TPU", WHAT_FITS)
        return tpus or on_gke

    def _pick(self, target: Target) -> SavedTpu:
        contents = self._contents
        if resource := parse_full_name(target.name):
            matches = [tpu for tpu in contents.tpus if tpu.full_name == resource.path]
        else:
            matches = self._in_the_place(target) + contents.on_gke(target.name)
        matches = self._of_the_source(matches)
        if len(matches) == 1:
            return matches[0]
        if matches:
            candidates = ", ".join(tpu.full_name for tpu in matches)
            hint = "Give its kind, or `namespace`." if matches[-1].source == GKE else "Choose one with `zone`."
            raise InputError(f"{self._name} has {target} more than once: {candidates}", hint)
        if contents.unreachable:
            cause = f"{target} is not in {self._name}, which lacks the zones {', '.join(contents.unreachable)}"
            raise ApiError(cause, "List them again.")
        has_project = bool(target.project or self._query.project)
        raise NotFoundError(f"{target} was not found in {self._name}", f"It has: {self._known(in_full=has_project)}.")

    def _in_the_place(self, target: Target) -> list[SavedTpu]:
        zones = (target.zone or self._query.zone or ALL_ZONES).strip().lower()
        matches = [tpu for tpu in self._contents.tpus if tpu.target.name == target.name]
        matches = [tpu for tpu in matches if not tpu.target.zone or is_among(tpu.target.zone, zones.split(","))]
        project = target.project or (self._query.project and self._query.project.strip())
        matches = [tpu for tpu in matches if may_be_same_project(tpu.target.project, project)]
        return [tpu for tpu in matches if tpu.target.project == project] or matches

    def _of_the_source(self, tpus: list[SavedTpu]) -> list[SavedTpu]:
        return [tpu for tpu in tpus if self._query.source in (None, tpu.source) or tpu.source is None]

    def _known(self, *, in_full: bool = False) -> str:
        contents = self._contents
        tpus = (tpu for tpu in contents.tpus if not tpu.is_by_name)
        names = [tpu.full_name if in_full else f"{tpu.target.name} ({tpu.target.zone})" for tpu in tpus]
        names += [tpu.full_name for tpu in contents.on_gke()]
        return ", ".join(names[:_NAMES_SHOWN]) or "none"


def _check_names(target: Target) -> None:
    """They reach launch settings and other tools' files, so they are held to the API's rules."""
    if target.name and not is_resource_id(target.name):
        raise not_a_name(target.name)
    if target.project:
        checked_project(target.project)
    if target.zone:
        checked_zone(target.zone)
