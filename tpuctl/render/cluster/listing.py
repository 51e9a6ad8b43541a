"""A listing of TPUs, as a table, a document, CSV or bare names."""

from typing import Any

from tpuctl.core.cluster.listing import ListedTpu, Listing
from tpuctl.core.inputs import SCHEMA
from tpuctl.render.cluster.workers import health_style
from tpuctl.render.colours import PHASES, Styled
from tpuctl.render.text import csv_table, lines, padded_table, printable

_COLUMNS = ("name", "zone", "state", "health", "accelerator_type", "topology", "workers", "spot", "maintenance")


def table(listing: Listing, colour: bool) -> str:
    headings = ["type" if name == "accelerator_type" else name for name in _COLUMNS]
    return padded_table(headings, map(_row, listing.tpus), colour)


def document(listing: Listing) -> dict[str, Any]:
    return {"schema": SCHEMA, "tpus": [_record(tpu) for tpu in listing.tpus], "unreachable": listing.unreachable}


def csv(listing: Listing) -> str:
    return csv_table(_COLUMNS, map(_row, listing.tpus))


def names(listing: Listing) -> str:
    return lines(printable(tpu.name) for tpu in listing.tpus)


def _record(tpu: ListedTpu) -> dict[str, Any]:
    return {
        "name": tpu.name,
        "project": tpu.project,
        "zone": tpu.zone,
        "state": tpu.state,
        "health": tpu.health,
        "accelerator_type": tpu.accelerator_type,
        "topology": tpu.topology,
        "workers": tpu.workers,
        "spot": tpu.spot,
        "maintenance": tpu.maintenance,
        "labels": tpu.labels,
    }


def _row(tpu: ListedTpu) -> list[object]:
    cells = _record(tpu)
    cells["state"] = Styled(tpu.state, PHASES[tpu.phase])
    cells["health"] = Styled(tpu.health, health_style(tpu.health))
    return [cells[name] for name in _COLUMNS]
