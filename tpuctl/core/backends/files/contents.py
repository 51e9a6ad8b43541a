"""An index of the TPUs in some files, whichever kinds of document they hold."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from tpuctl.core.backends.cloud_tpu import resources, states
from tpuctl.core.base.errors import InputError
from tpuctl.core.cluster import TPU_API, saved
from tpuctl.core.cluster.model import OVER, Tpu
from tpuctl.core.cluster.source import SavedTpu, SliceOrError
from tpuctl.core.cluster.targets import Target
from tpuctl.core.inputs.fields import Field
from tpuctl.core.inputs.files import InputFile

if TYPE_CHECKING:
    from tpuctl.core.backends.compute.saved import SavedInstances
    from tpuctl.core.backends.gke.saved import SavedObjects

WHAT_FITS = (
    "Give the output of `gcloud compute tpus tpu-vm describe TPU --format=json`, "
    "`gcloud compute instances list --format=json`, `kubectl get pods,nodes -o json` or `tpuctl resolve TPU -o json`; "
    "assign also takes a TopologyProto or JAX's devices."
)


class Contents:
    """A group and its VMs, or a workload and its pods, may be in different files."""

    def __init__(self, files: Sequence[InputFile], namespace: str | None) -> None:
        self._namespace = namespace
        self.unreachable: list[str] = []
        self.coordinator_port: int | None = None
        self._objects: SavedObjects | None = None
        self._instances: SavedInstances | None = None
        self._tpus: list[SavedTpu] = []
        self._has_more_pages = False
        for file in files:
            if file.is_binary:
                raise InputError(f"{file.name} is binary, and describes no workers", WHAT_FITS)
            if len(files) > 1 and not file.documents:  # as a failed command leaves it, and a slice would be missing
                raise InputError(f"{file.name} is empty", "Save it again, or leave it out.")
            for document in file.documents:
                self._add(document)

    @cached_property
    def tpus(self) -> list[SavedTpu]:
        """All but those of Kubernetes, which has names of another form."""
        return [*self._tpus, *(self._instances.tpus() if self._instances else ())]

    def on_gke(self, name: str | None = None) -> list[SavedTpu]:
        """All that a name may mean; or with none, those that have TPUs."""
        if self._objects is None:
            return []
        return self._objects.named(name) if name else self._objects.with_tpus()

    @property
    def is_partial(self) -> bool:
        are_others_partial = any(each.is_partial for each in (self._instances, self._objects) if each)
        return self._has_more_pages or bool(self.unreachable) or are_others_partial

    def _add(self, document: Field) -> None:
        if isinstance(document.value, list):
            for item in document.items():
                self._add(item)
        elif saved.is_saved_cluster(document):
            slices, port = saved.read_saved_cluster(document)
            self._tpus += [_our_slice(each, saved.saved_slice_target(each)) for each in slices]
            self.coordinator_port = port or self.coordinator_port
        elif resources.is_resource(document):
            # One slice that was cut out of a saved cluster has a name and a state, as a node has.
            is_ours = "workers" in document
            self._tpus.append(_our_slice(document, resources.target_of(document)) if is_ours else _of_the_api(document))
        elif resources.is_page(document) and "tpus" not in document:  # which would be `tpuctl list`'s output
            page = resources.read_page(document)
            self._tpus += map(_of_the_api, page.resources)
            self.unreachable += page.unreachable
            self._has_more_pages = page.next_token is not None
        elif "apiVersion" in document:
            self._add_to_objects(document)
        elif document.value != {} and not self._is_added_to_instances(document):  # {} is the API's empty list
            raise document.error("does not describe a TPU with its state and workers", WHAT_FITS)

    def _add_to_objects(self, document: Field) -> None:
        from tpuctl.core.backends.gke.saved import SavedObjects  # so that other files start sooner

        self._objects = self._objects or SavedObjects(self._namespace)
        self._objects.take(document)

    def _is_added_to_instances(self, document: Field) -> bool:
        from tpuctl.core.backends.compute.saved import SavedInstances

        self._instances = self._instances or SavedInstances()
        return isinstance(document.value, dict) and self._instances.take(document)


def _our_slice(record: Field, target: Target) -> SavedTpu:
    def read() -> list[SliceOrError]:
        tpu = saved.read_saved_slice(record, target)
        report = states.node_report(tpu)
        if record["phase"] and tpu.state not in states.NODES:  # another source's word
            report = report._replace(tpu=replace(report.tpu, phase=tpu.phase))
        return [report._replace(was_accepted=True)]

    return SavedTpu(target, target.full_name, record["source"].optional_text(), read)


def _of_the_api(record: Field) -> SavedTpu:
    target = resources.target_of(record)
    if not target.queued:
        return SavedTpu(target, target.full_name, TPU_API, partial(_node, record))
    return SavedTpu(target, target.full_name, TPU_API, partial(_queue, record, target), partial(_planned, record))


def _node(record: Field) -> list[SliceOrError]:
    resources.check_has_state(record)
    return [states.node_report(resources.read_node(record))]


def _queue(record: Field, target: Target) -> list[SliceOrError]:
    queue = resources.read_queued_resource(record)
    if not queue.node_names:
        return [states.queue_report(target, queue.state, queue.reason)]
    names = ", ".join(queue.node_names[:3])
    hint = f"Describe its nodes ({names}), or use `queued_resource=True` in place of `from_file`."
    return [InputError(f"{record.origin} describes {target}, which holds no addresses", hint)]


def _planned(record: Field) -> list[Tpu]:
    has_failed = states.request_status(resources.read_queued_resource(record).state) in OVER
    return [] if has_failed else resources.read_planned_slices(record)
