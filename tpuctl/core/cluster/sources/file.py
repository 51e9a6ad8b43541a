"""A saved description: gcloud's `describe` or `list`, a raw API reply, or the output of `tpuctl resolve`."""

from collections import Counter

from tpuctl.core.cluster.addresses import read_endpoint, read_worker
from tpuctl.core.cluster.lookup import Lookup
from tpuctl.core.cluster.model import Cluster, Tpu
from tpuctl.core.cluster.readiness import check_queue_state, ready_cluster
from tpuctl.core.cluster.sources.tpu_api import nodes
from tpuctl.core.cluster.targets import ALL_ZONES, Target
from tpuctl.core.errors import ApiError, InputError, NotFoundError, TpuctlError
from tpuctl.core.inputs.fields import Field
from tpuctl.core.limits import MAX_DEVICES, MAX_SLICES

_WHAT_FITS = (
    "Give the JSON or YAML of `gcloud compute tpus tpu-vm describe` or `list`, or of `tpuctl resolve`; "
    "assign also takes a TopologyProto or a device dump."
)


def find(lookup: Lookup) -> Cluster | None:
    """With names, those TPUs of the file in that order; with none, all of them in the file's order."""
    if lookup.file is None:
        return None
    contents = _Contents(lookup.file.name)
    if lookup.file.is_binary:
        raise InputError(f"{lookup.file.name} is binary, and describes no workers", _WHAT_FITS)
    for document in lookup.file.documents:
        contents.add(document)
    chosen = [contents.pick(target, lookup) for target in lookup.given] or contents.everything()
    if len(chosen) > MAX_SLICES:
        raise InputError(f"{contents.name} is past the limit of {MAX_SLICES:,} slices", "Name the TPUs to take.")
    places = Counter(place for place, _ in chosen if place.name)
    if len(places) < places.total():
        raise InputError(f"{places.most_common(1)[0][0]} appears twice", "Give each slice once.")
    cluster = ready_cluster([_read(place, record) for place, record in chosen], lookup.query.require_healthy)
    return cluster.with_ports(coordinator=contents.coordinator_port)


class _Contents:
    def __init__(self, name: str) -> None:
        self.name = name
        self.records: list[tuple[Target, Field]] = []
        self.unreachable: list[str] = []
        self.is_cut = False
        self.coordinator_port: int | None = None

    def add(self, document: Field) -> None:
        if isinstance(document.value, list):
            for item in document.items():
                self.add(item)
        elif "slices" in document and isinstance(document["slices"].value, list):
            document.check_schema()
            if document["coordinator"]:
                self.coordinator_port = read_endpoint(document["coordinator"])[1]
            self.records += [(_place(tpu), tpu) for tpu in document["slices"].items()]
        elif nodes.is_resource(document):
            self.records.append((nodes.identify(document), document))
        elif nodes.is_page(document) and "tpus" not in document:
            page = nodes.read_page(document)
            self.records += [(nodes.identify(resource), resource) for resource in page.resources]
            self.unreachable += page.unreachable
            self.is_cut = page.next_token is not None
        elif document.value != {}:
            raise document.error("does not describe a TPU with its state and workers", _WHAT_FITS)

    def everything(self) -> list[tuple[Target, Field]]:
        if self.is_cut or self.unreachable:
            raise InputError(f"{self.name} is only part of a list", "Name the TPUs to take from it.")
        if not self.records:
            raise InputError(f"{self.name} is empty: it describes no TPU", _WHAT_FITS)
        return self.records

    def pick(self, target: Target, lookup: Lookup) -> tuple[Target, Field]:
        zone = (target.zone or lookup.query.zone or ALL_ZONES).strip().lower()
        matches = [
            (place, record)
            for place, record in self.records
            if place.name == target.name and (zone == ALL_ZONES or place.zone in (None, zone))
        ]
        project = target.project or lookup.query.project
        matches = [match for match in matches if match[0].project == project] or matches  # the file may have a number
        if len(matches) > 1:
            candidates = ", ".join(place.path for place, _ in matches)
            raise InputError(f"{self.name} has {target} more than once: {candidates}", "Choose one with --zone.")
        if not matches and self.unreachable:
            cause = f"{target} is not in {self.name}, which lacks the zones {', '.join(self.unreachable)}"
            raise ApiError(cause, "List them again.")
        if not matches:
            known = ", ".join(f"{place.name} ({place.zone})" for place, _ in self.records[:10]) or "none"
            raise NotFoundError(f"{target} was not found in {self.name}", f"It has: {known}.")
        return matches[0]


def _place(tpu: Field) -> Target:
    zone = tpu["zone"].optional_text()
    return Target(tpu["name"].optional_text() or "", tpu["project"].optional_text(), zone and zone.lower())


def _read(place: Target, record: Field) -> Tpu | TpuctlError:
    if place.queued:
        queue = nodes.read_queued_resource(record)
        check_queue_state(place.name, queue.state, queue.reason)
        return InputError(
            f"{record.source} describes {place}, which holds no addresses",
            f"Describe its nodes ({', '.join(queue.node_names[:3])}), or use --queued-resource in place of --from.",
        )
    if not nodes.is_resource(record) or "workers" in record:
        return _saved(place, record)
    if not nodes.has_state(record):
        raise record["state"].expected("a state such as READY")
    return nodes.read_node(record)


def _saved(place: Target, record: Field) -> Tpu:
    listed = record["workers"].items(MAX_DEVICES)
    if not listed:
        raise record["workers"].expected("a list of workers")
    workers = []
    for number, worker in enumerate(listed):
        if worker["worker"] and worker["worker"].integer() != number:
            raise worker["worker"].expected(f"{number}, its place in the list")
        workers.append(read_worker(number, worker["internal_ip"], worker["external_ip"], worker["port"]))
    state, health, kind, topology = (
        record[key].optional_text() for key in ("state", "health", "accelerator_type", "topology")
    )
    return Tpu(
        workers=tuple(workers),
        name=place.name or None,
        project=place.project,
        zone=place.zone,
        state=state and state.upper(),
        health=health and health.upper(),
        accelerator_type=kind and kind.lower(),
        topology=topology and topology.lower(),
    )
