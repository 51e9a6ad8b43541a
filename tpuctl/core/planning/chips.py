"""What planning needs to know of a chip, besides the catalog's figures.

There are no published runs or prices for v2 and v3, so they are not here.

Usable HBM is the limit in users' logs. The other figures are for a chip, from the Cloud TPU documentation, JAX 0.12.1
and "How to Scale Your Model". The prices are from a third party's copy of Google's price page.
"""

import math
from typing import NamedTuple

from tpuctl.core.hardware.generations import GENERATIONS
from tpuctl.core.hardware.specs import SPECS, USUAL_DCN_GB_PER_SECOND

GIB = 1 << 30
BF16 = 2  # bytes
PRICE_DATE = "2026-10-15"


class _Published(NamedTuple):
    usable_hbm_gib: float  # of one device, as the compiler's messages give it
    hbm_gb_per_second: float
    faster_precisions: tuple[str, ...]  # those with twice the FLOPs of bf16
    host_link_gb_per_second: float
    host_gib: float | None  # the host's memory, over its chips
    price: float  # US dollars for an hour on demand, in US regions


_PUBLISHED = {
    "v4": _Published(30.75, 1230, (), 15, None, 3.22),
    "v5e": _Published(15.75, 819, ("int8",), 15, 64, 1.20),
    "v5p": _Published(95.74, 2765, ("int8",), 15, 112, 4.20),
    "v6e": _Published(31.25, 1638, ("int8",), 32, 180, 2.70),
    "tpu7x": _Published(94.75, 7380, ("fp8",), 15, 240, 12.00),
}


class Chip(NamedTuple):
    """In bytes, FLOPs and seconds. All is for one device, but the price and the link, which a chip's devices share."""

    generation: str
    hbm: int
    flops: float
    hbm_rate: float
    link_rate: float
    dcn_rate: float
    host_rate: float
    host_memory: float
    faster_precisions: tuple[str, ...]
    price: float


def _chip(name: str, devices: int) -> Chip:
    specs, published = SPECS[name], _PUBLISHED[name]
    assert specs.link_gb_per_second
    return Chip(
        name,
        hbm=round(published.usable_hbm_gib * GIB),
        flops=specs.bf16_tflops * 1e12 / devices,
        hbm_rate=published.hbm_gb_per_second * 1e9 / devices,
        link_rate=specs.link_gb_per_second * 1e9,
        dcn_rate=(specs.dcn_gb_per_second or USUAL_DCN_GB_PER_SECOND) * 1e9 / devices,
        host_rate=published.host_link_gb_per_second * 1e9 / devices,
        host_memory=(published.host_gib or math.inf) * GIB / devices,
        faster_precisions=published.faster_precisions,
        price=published.price,
    )


CHIPS = {each.name: _chip(each.name, each.devices_per_chip) for each in GENERATIONS if each.name in _PUBLISHED}
