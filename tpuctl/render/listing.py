"""A listing of TPUs and queued resources, as tables, a document, CSV or bare names."""

import time
from collections.abc import Sequence
from typing import Any

from tpuctl.core.base.arguments import age_text, timestamp
from tpuctl.core.base.errors import command, counted
from tpuctl.core.cluster import GKE, TPU_API
from tpuctl.core.cluster.listing import ListedQueuedResource, ListedTpu, Listing, totals
from tpuctl.core.inputs import SCHEMA
from tpuctl.render.colours import BAD, PHASES, Styled
from tpuctl.render.flags import with_flags
from tpuctl.render.screen import Screen
from tpuctl.render.tables import csv_table, padded_table
from tpuctl.render.text import lines, printable
from tpuctl.render.workers import health_style

_PLACE, _HARDWARE = ("name", "project", "zone", "state"), ("accelerator_type", "topology")
_OF_A_TPU = ("health", *_HARDWARE, "workers", "spot", "maintenance")
_ORIGIN = ("source", "phase", "slices")
_DETAILS = ("labels", "created", "chips", "tier", "queued_resource", "dead")
_TPU_FIELDS = (*_PLACE, *_OF_A_TPU, *_DETAILS, *_ORIGIN, "namespace")
_REQUEST_FIELDS = (*_PLACE, "reason", *_HARDWARE, "nodes", "labels", "created", "chips", "tier", "dead")
_CSV_COLUMNS = ("name", "zone", "state", *_OF_A_TPU)
_COST_COLUMNS = ("chips", "tier", "age", "dead")
_SIZE_COLUMNS = ("type", "topology", "slices", "workers")
_TPU_COLUMNS = ("name", "source", "zone", "state", "health", *_SIZE_COLUMNS, *_COST_COLUMNS, "maintenance")
_REQUEST_COLUMNS = ("queued_resource", "zone", "state", "type", "slices", *_COST_COLUMNS, "reason")
_SPARE = ("source", "age", "slices", "workers", "chips", "topology")
_ONE_NAMESPACE = "workloads: those of one namespace; `--all-namespaces` lists the rest\n"


def table(listing: Listing, screen: Screen) -> str:
    columns = [name for name in _TPU_COLUMNS if _has_other_sources(listing) or name not in _ORIGIN]
    if listing.all_namespaces:
        columns.insert(1, "namespace")
    # A script may count on the heading, but a person would take it for output that was cut.
    parts = [_table(columns, listing.tpus, screen) if listing.tpus or not screen.width else "no TPUs\n"]
    if listing.queued_resources:
        parts.append(_table(_REQUEST_COLUMNS, listing.queued_resources, screen))
    text = "\n".join([*parts, _total(listing)] if listing.tpus or listing.queued_resources else parts)
    has_gke = listing.sources == (GKE,) or any(tpu.source == GKE for tpu in listing.tpus)
    return text + _ONE_NAMESPACE if has_gke and not listing.all_namespaces else text


def document(listing: Listing) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        "tpus": [_record(tpu, _TPU_FIELDS) for tpu in listing.tpus],
        "unreachable": listing.unreachable,
        "queued_resources": [_record(request, _REQUEST_FIELDS) for request in listing.queued_resources],
        "total": totals(listing)._asdict(),
    }


def csv(listing: Listing) -> str:
    columns = [*_CSV_COLUMNS, *(_ORIGIN if _has_other_sources(listing) else ())]
    if listing.all_namespaces:
        columns.append("namespace")
    return csv_table(columns, (list(_record(tpu, columns).values()) for tpu in listing.tpus))


def names(listing: Listing) -> str:
    return lines(printable(tpu.name) for tpu in listing.tpus)


def _has_other_sources(listing: Listing) -> bool:
    return listing.sources != (TPU_API,)


def _record(row: ListedTpu | ListedQueuedResource, fields: Sequence[str]) -> dict[str, Any]:
    return {name: getattr(row, name) for name in fields}


def _table(columns: Sequence[str], rows: Sequence[ListedTpu | ListedQueuedResource], screen: Screen) -> str:
    cells = ([each[name] for name in columns] for each in map(_cells, rows))
    return padded_table(columns, cells, screen, spare=_SPARE, fold_first=("health", "maintenance", "reason"))


def _cells(row: ListedTpu | ListedQueuedResource) -> dict[str, object]:
    cells = vars(row) | {
        "state": Styled(row.state, PHASES[row.phase]),
        "dead": Styled("dead" if row.dead else None, BAD),
    }
    cells |= {"type": row.accelerator_type, "age": _age(row.created)}
    if isinstance(row, ListedTpu):
        return cells | {"health": Styled(row.health, health_style(row.health))}
    return cells | {"queued_resource": row.name, "slices": len(row.nodes)}


def _age(created: str | None) -> str | None:
    born = timestamp(created)
    return None if born is None else age_text(max(0, int(time.time() - born)))


def _total(listing: Listing) -> str:
    total = totals(listing)
    parts = [
        f"{counted(total.tpus, 'TPU')} with {counted(total.chips, 'chip')}, of which {total.ready_chips} are ready"
    ]
    if total.waiting:
        parts.append(f"{counted(total.waiting, 'request')} waiting for {counted(total.waiting_chips, 'chip')}")
    if total.workloads:
        parts.append(f"{counted(total.workloads, 'workload')}, whose chips count in the node pools")
    makers = [source for source in listing.sources if source != GKE]
    delete = command("tpuctl", "delete", "--dead", *(["--source", *makers] if len(makers) == 1 else []))
    dead = with_flags(
        f"dead: {total.dead}, holding the quota of {counted(total.dead_chips, 'chip')} for nothing; "
        f"{delete} clears that"
    )
    return lines([f"total: {'; '.join(parts)}", *([dead] if total.dead else [])])
