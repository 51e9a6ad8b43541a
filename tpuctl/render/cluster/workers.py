"""A cluster's workers, as a table or a document."""

from typing import Any

from tpuctl.core.cluster.model import Tpu, is_healthy
from tpuctl.core.cluster.saved import cluster_document
from tpuctl.core.errors import counted
from tpuctl.render.cluster.view import ClusterView
from tpuctl.render.colours import BAD, GOOD, PHASES, styled
from tpuctl.render.text import lines, padded_table, printable

_HEADINGS = ("rank", "slice", "name", "worker", "internal_ip", "external_ip", "port", "host")


def table(view: ClusterView, colour: bool) -> str:
    cluster = view.cluster
    cluster.check_whole()
    headings = _HEADINGS if any(worker.name for worker in cluster.workers) else _HEADINGS[:-1]
    rows = [
        (worker.rank, index, tpu.name, worker.worker, worker.internal_ip, worker.external_ip, worker.port, worker.name)
        for index, tpu in enumerate(cluster.slices)
        for worker in tpu.workers
    ]
    coordinator = f"coordinator {cluster.coordinator}"
    if cluster.this_rank is not None:
        coordinator += f"; this machine is rank {cluster.this_rank}"
    summaries = (_summary(tpu, colour) for tpu in cluster.slices)
    return lines([*summaries, coordinator]) + padded_table(headings, (row[: len(headings)] for row in rows), colour)


def document(view: ClusterView) -> dict[str, Any]:
    return cluster_document(view.cluster)


def health_style(health: str | None) -> str:
    return GOOD if is_healthy(health) else BAD


def _summary(tpu: Tpu, colour: bool) -> str:
    """As much as is known of: `train: v5p-16 (2x2x2), 2 workers, demo/us-east5-a, READY, HEALTHY`."""
    hardware = " ".join(filter(None, (tpu.accelerator_type, tpu.topology and f"({tpu.topology})")))
    place = "/".join(filter(None, (tpu.project, tpu.zone)))
    size = counted(len(tpu.workers), "worker")
    if tpu.processes_per_host > 1:
        size += f" on {counted(len(tpu.hosts), 'host')}"
    facts = [printable(fact) for fact in (hardware, size, place) if fact]
    if tpu.state:
        facts.append(styled(printable(tpu.state), PHASES[tpu.phase], colour))
    if tpu.health:
        facts.append(styled(printable(tpu.health), health_style(tpu.health), colour))
    if tpu.worker_order == "assumed":
        facts.append("worker order assumed")
    return f"{printable(tpu.name)}: {', '.join(facts)}" if tpu.name else ", ".join(facts)
