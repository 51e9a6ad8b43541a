"""The zones that offer a type, as a table or a document."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from tpuctl.core.inputs import SCHEMA
from tpuctl.core.usecases.zones import Offer
from tpuctl.render.screen import Screen
from tpuctl.render.tables import padded_table


def table(offers: Sequence[Offer], screen: Screen) -> str:
    rows = (
        (each.zone, each.source, each.quota, _dollars(each.price_per_hour), _dollars(each.price_per_chip_hour))
        for each in offers
    )
    return padded_table(("zone", "source", "quota_in_chips", "per_hour", "per_chip_hour"), rows, screen)


def document(offers: Sequence[Offer]) -> dict[str, Any]:
    return {"schema": SCHEMA, "zones": [asdict(each) for each in offers]}


def _dollars(price: float | None) -> str | None:
    return None if price is None else f"${price:,.2f}"
