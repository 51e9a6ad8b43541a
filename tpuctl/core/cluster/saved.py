"""The saved cluster: the document that `tpuctl resolve` prints as JSON or YAML, and its reader."""

from dataclasses import replace
from typing import Any, TypeVar, get_args

from tpuctl.core.base.limits import MAX_DEVICES
from tpuctl.core.cluster import COMPUTE, GKE
from tpuctl.core.cluster.addresses import read_address, read_endpoint, read_port, read_worker
from tpuctl.core.cluster.model import Cluster, Phase, Tpu, Worker, WorkerOrder
from tpuctl.core.cluster.targets import Target
from tpuctl.core.inputs import SCHEMA
from tpuctl.core.inputs.fields import Field

Word = TypeVar("Word", bound=str)


def cluster_document(cluster: Cluster) -> dict[str, Any]:
    cluster.check_whole()
    document: dict[str, Any] = {"schema": SCHEMA, "master": cluster.master, "coordinator": cluster.coordinator}
    if cluster.this_rank is not None:
        document["this_rank"] = cluster.this_rank
    document["slices"] = [_slice_record(tpu) for tpu in cluster.slices]
    return document


def _slice_record(tpu: Tpu) -> dict[str, Any]:
    return {
        "name": tpu.name,
        "project": tpu.project,
        "zone": tpu.zone,
        "state": tpu.state,
        "health": tpu.health,
        "accelerator_type": tpu.accelerator_type,
        "topology": tpu.topology,
        "workers": [_worker_record(worker) for worker in tpu.workers],
        **({"processes_per_host": tpu.processes_per_host} if tpu.processes_per_host > 1 else {}),
        **({"in_multislice": True} if tpu.is_in_multislice else {}),
        **({"id": tpu.id} if tpu.id else {}),
        "source": tpu.source,
        "phase": tpu.phase,
        "symptoms": list(tpu.symptoms),
        "worker_order": tpu.worker_order,
        **({"stands_alone": True} if tpu.stands_alone else {}),
    }


def _worker_record(worker: Worker) -> dict[str, Any]:
    return {
        "worker": worker.worker,
        "rank": worker.rank,
        "internal_ip": worker.internal_ip,
        "external_ip": worker.external_ip,
        "port": worker.port,
        **({"process_port": worker.process_port} if worker.process_port else {}),
        **({"megascale_port": worker.megascale_port} if worker.megascale_port else {}),
        **({"name": worker.name} if worker.name else {}),
        **({"hostname": worker.hostname} if worker.hostname else {}),
    }


def is_saved_cluster(document: Field) -> bool:
    return "slices" in document and isinstance(document["slices"].value, list)


def read_saved_cluster(document: Field) -> tuple[list[Field], int | None]:
    """The record of each slice, and the coordinator's port. `this_rank` is not read: the file may have travelled."""
    document.check_schema()
    coordinator_port = read_endpoint(document["coordinator"])[1] if document["coordinator"] else None
    return document["slices"].items(), coordinator_port


def saved_slice_target(record: Field) -> Target:
    zone = record["zone"].optional_text()
    return Target(record["name"].optional_text() or "", record["project"].optional_text(), zone and zone.lower())


def read_saved_slice(record: Field, target: Target) -> Tpu:
    workers = tuple(_read_worker(item, number) for number, item in enumerate(record["workers"].items(MAX_DEVICES)))
    if not workers:
        raise record["workers"].expected("a list of workers")
    per_host = record["processes_per_host"].integer(1, len(workers)) if record["processes_per_host"] else 1
    state, health = record["state"].optional_text(), record["health"].optional_text()
    accelerator_type, topology = record["accelerator_type"].optional_text(), record["topology"].optional_text()
    source = (record["source"].optional_text() or "file").lower()
    return Tpu(
        workers=workers,
        name=target.name or None,
        project=target.project,
        zone=target.zone,
        state=state and state.upper(),
        health=health and health.upper(),
        accelerator_type=accelerator_type and accelerator_type.lower(),
        topology=topology and topology.lower(),
        processes_per_host=per_host,
        is_in_multislice=record["in_multislice"].flag(),
        vm_metadata="complete" if target.name and source not in (COMPUTE, GKE) else "incomplete",  # a pod has no name
        id=record["id"].optional_text(),
        source=source,
        phase=_one_of(record["phase"], get_args(Phase)),
        symptoms=tuple(symptom.text() for symptom in record["symptoms"].items()),
        worker_order=_one_of(record["worker_order"], get_args(WorkerOrder)),
        stands_alone=record["stands_alone"].flag(),
    )


def _one_of(field: Field, words: tuple[Word, ...]) -> Word:
    """The first of them for a document from before there was this field."""
    given = (field.optional_text() or words[0]).lower()
    for word in words:
        if word == given:
            return word
    raise field.expected(f"one of {', '.join(words)}")


def _read_worker(record: Field, number: int) -> Worker:
    if record["worker"] and record["worker"].integer() != number:
        raise record["worker"].expected(f"{number}, its place in the list")
    worker = read_worker(number, internal=record["internal_ip"], external=record["external_ip"], port=record["port"])
    name, hostname = (read_address(record[key]) if record[key] else None for key in ("name", "hostname"))
    process_port, megascale_port = read_port(record["process_port"]), read_port(record["megascale_port"])
    return replace(worker, process_port=process_port, megascale_port=megascale_port, name=name, hostname=hostname)
