"""A project's TPUs."""

from dataclasses import asdict
from typing import Any

from tpuctl.core.cluster.listing import Listing
from tpuctl.render.documents import SCHEMA
from tpuctl.render.text import csv_table, lines, padded_table, printable

_COLUMNS = ("name", "zone", "state", "health", "accelerator_type", "topology", "workers", "spot", "maintenance")


def table(listing: Listing, colour: bool) -> str:
    return padded_table([name.removeprefix("accelerator_") for name in _COLUMNS], _rows(listing), colour)


def document(listing: Listing, colour: bool) -> dict[str, Any]:
    return {"schema": SCHEMA, **asdict(listing)}


def csv(listing: Listing, colour: bool) -> str:
    return csv_table(_COLUMNS, _rows(listing))


def names(listing: Listing, colour: bool) -> str:
    return lines(printable(tpu.name) for tpu in listing.tpus)


def _rows(listing: Listing) -> list[list[object]]:
    return [[getattr(tpu, name) for name in _COLUMNS] for tpu in listing.tpus]
