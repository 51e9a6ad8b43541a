"""The source for a saved description: gcloud's `describe` or `list`, a raw API reply, or `tpuctl resolve`'s output."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from tpuctl.core.cluster import saved
from tpuctl.core.cluster.model import Tpu
from tpuctl.core.cluster.sources.base import API_OPTIONS, Observation, SliceReport, Source
from tpuctl.core.cluster.sources.tpu_api import resources, states
from tpuctl.core.cluster.targets import UNNAMED, Target, not_a_name
from tpuctl.core.errors import ApiError, InputError, NotFoundError, TpuctlError, advising, coming_from
from tpuctl.core.gcp.names import ALL_ZONES, checked_project, checked_zone, is_resource_id, may_be_same_project
from tpuctl.core.inputs.fields import Field
from tpuctl.core.inputs.files import InputFile
from tpuctl.core.limits import MAX_SLICES

_WHAT_FITS = (
    "Give the JSON or YAML of `gcloud compute tpus tpu-vm describe` or `list`, or of `tpuctl resolve`; "
    "assign also takes a TopologyProto or JAX's devices."
)


class _Record(NamedTuple):
    """One TPU or queued resource in the file. It is read in full only if it is chosen."""

    target: Target
    content: Field
    is_ours: bool = False  # a slice of a saved cluster, and not one of the API's resources


class FileSource(Source):
    """`project` and `zone` are the caller's own, and choose between TPUs of one name. The settings' do not."""

    takes = "a file"

    def __init__(self, file: InputFile, project: str | None, zone: str | None) -> None:
        self._file = file
        self._project = project
        self._zone = zone

    def handles(self, target: Target) -> bool:
        return True

    def ignored_options(self, targets: Sequence[Target]) -> Sequence[str]:
        return (*API_OPTIONS, "wait", *(("project", "zone") if UNNAMED in targets else ()))

    def observe(self, targets: Sequence[Target]) -> Observation:
        outcomes = [_read(record) for record in self._choose(targets)]
        return Observation(
            slices=[each for each in outcomes if isinstance(each, SliceReport)],
            failures=[each for each in outcomes if isinstance(each, TpuctlError)],
            coordinator_port=self._contents.coordinator_port,
        )

    def planned_slices(self, targets: Sequence[Target]) -> Sequence[Tpu]:
        chosen = self._choose(targets)
        if not all(record.target.queued and not _has_failed(record) for record in chosen):
            return ()
        return [tpu for record in chosen for tpu in resources.read_planned_slices(record.content)]

    @cached_property
    def _contents(self) -> "_Contents":
        return _Contents(self._file)

    def _choose(self, targets: Sequence[Target]) -> list[_Record]:
        """With names, those TPUs of the file in that order; with none, all of them in the file's order."""
        contents = self._contents
        if UNNAMED in targets:
            chosen = contents.everything()
        else:
            chosen = [contents.pick(each, each.project or self._project, each.zone or self._zone) for each in targets]
        self._check_chosen(chosen)
        return chosen

    def _check_chosen(self, chosen: Sequence[_Record]) -> None:
        if len(chosen) > MAX_SLICES:
            raise InputError(f"{self._file.name} is past the limit of {MAX_SLICES:,} slices", "Name the TPUs to take.")
        for target, count in Counter(record.target for record in chosen if record.target.name).items():
            if count > 1:
                raise InputError(f"{target} appears twice", "Give each slice once.")
        with coming_from(self._file.name), advising("Correct that value, or save the file again."):
            for record in chosen:
                _check_names(record.target)


class _Contents:
    """An index of the records in a file, whichever kinds of document it holds."""

    def __init__(self, file: InputFile) -> None:
        if file.is_binary:
            raise InputError(f"{file.name} is binary, and describes no workers", _WHAT_FITS)
        self._name = file.name
        self._records: list[_Record] = []
        self._unreachable: list[str] = []
        self._has_more_pages = False
        self.coordinator_port: int | None = None
        for document in file.documents:
            self._add(document)

    def _add(self, document: Field) -> None:
        if isinstance(document.value, list):
            for item in document.items():
                self._add(item)
        elif saved.is_saved_cluster(document):
            slices, port = saved.read_saved_cluster(document)
            self._records += [_Record(saved.saved_slice_target(each), each, is_ours=True) for each in slices]
            self.coordinator_port = port or self.coordinator_port
        elif resources.is_resource(document):
            # One slice that was cut out of a saved cluster has a name and a state, as a node has.
            self._records.append(_Record(resources.target_of(document), document, is_ours="workers" in document))
        elif resources.is_page(document) and "tpus" not in document:  # which would be `tpuctl list`'s output
            page = resources.read_page(document)
            self._records += [_Record(resources.target_of(each), each) for each in page.resources]
            self._unreachable += page.unreachable
            self._has_more_pages = page.next_token is not None
        elif document.value != {}:  # the API's reply for an empty list
            raise document.error("does not describe a TPU with its state and workers", _WHAT_FITS)

    def everything(self) -> list[_Record]:
        if self._has_more_pages or self._unreachable:
            raise InputError(f"{self._name} is only part of a list", "Name the TPUs to take from it.")
        if not self._records:
            raise InputError(f"{self._name} is empty: it describes no TPU", _WHAT_FITS)
        return self._records

    def pick(self, target: Target, project: str | None, zone: str | None) -> _Record:
        zone = (zone or ALL_ZONES).strip().lower()
        matches = [record for record in self._records if record.target.name == target.name]
        if zone != ALL_ZONES:
            matches = [record for record in matches if record.target.zone in (None, *zone.split(","))]
        project = project and project.strip()
        matches = [record for record in matches if may_be_same_project(record.target.project, project)]
        matches = [record for record in matches if record.target.project == project] or matches
        if len(matches) == 1:
            return matches[0]
        if matches:
            candidates = ", ".join(record.target.full_name for record in matches)
            raise InputError(f"{self._name} has {target} more than once: {candidates}", "Choose one with `zone`.")
        if self._unreachable:
            cause = f"{target} is not in {self._name}, which lacks the zones {', '.join(self._unreachable)}"
            raise ApiError(cause, "List them again.")
        known = ", ".join(
            record.target.full_name if project else f"{record.target.name} ({record.target.zone})"
            for record in self._records[:10]
        )
        raise NotFoundError(f"{target} was not found in {self._name}", f"It has: {known or 'none'}.")


def _check_names(target: Target) -> None:
    """They reach launch settings and other tools' files, so they are held to the API's rules."""
    if target.name and not is_resource_id(target.name):
        raise not_a_name(target.name)
    if target.project:
        checked_project(target.project)
    if target.zone:
        checked_zone(target.zone)


def _has_failed(record: _Record) -> bool:
    return states.queue_phase(resources.read_queued_resource(record.content).state) == "gone"


def _read(record: _Record) -> SliceReport | TpuctlError:
    target, content = record.target, record.content
    if record.is_ours:
        return states.node_report(saved.read_saved_slice(content, target))._replace(was_accepted=True)
    if not target.queued:
        resources.check_has_state(content)
        return states.node_report(resources.read_node(content))
    queue = resources.read_queued_resource(content)
    if not queue.node_names:
        return states.queue_report(target, queue.state, queue.reason)
    return InputError(
        f"{content.origin} describes {target}, which holds no addresses",
        f"Describe its nodes ({', '.join(queue.node_names[:3])}), "
        "or use `queued_resource=True` in place of `from_file`.",
    )
