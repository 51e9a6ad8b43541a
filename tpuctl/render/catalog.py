"""The catalog of generations and types as tables, each with the sources of its figures."""

from collections.abc import Mapping, Sequence
from typing import Any

from tpuctl.render.screen import Screen
from tpuctl.render.tables import padded_table
from tpuctl.render.text import ABSENT, lines

Record = Mapping[str, Any]
_SUBJECTS = {
    "shapes": "shapes",
    "hbm_gib": "HBM",
    "bf16_tflops": "FLOPs",
    "link_gb_per_second": "links",
    "dcn_gb_per_second": "DCN",
    "default_runtime": "runtime",
    "gke": "GKE",
}
_GENERATION_COLUMNS = {
    "generation": "name",
    "smallest": "smallest_type",
    "largest": "largest_type",
    "axes": "dimensions",
    "devices": "devices_per_chip",
    "hbm_gib": "hbm_gib_per_chip",
    "bf16_tflops": "bf16_tflops_per_chip",
    "link_gb/s": "link_gb_per_second",
    "runtime": "default_runtime",
}
_SIZE_COLUMNS = ("chips", "hosts", "devices", "hbm_gib", "bf16_tflops")


def table(document: Record, screen: Screen) -> str:
    if "generations" in document:
        return _generations(document["generations"], screen)
    if "types" in document:
        return _sizes(document["generation"], document["types"], screen)
    return _type(document["generation"], document["type"], screen)


def _generations(generations: Sequence[Record], screen: Screen) -> str:
    rows = ([each[key] for key in _GENERATION_COLUMNS.values()] for each in generations)
    note = "Devices, HBM and FLOPs are for one chip, and the bandwidth is that of one link, one way."
    shown = [key for key in _SUBJECTS if key not in ("gke", "dcn_gb_per_second")]
    listed = padded_table(list(_GENERATION_COLUMNS), rows, screen, spare=("devices", "link_gb/s", "axes", "runtime"))
    return listed + lines(["", note]) + _sources(generations, shown)


def _sizes(generation: Record, types: Sequence[Record], screen: Screen) -> str:
    rows = ([each["name"], each["topology"], _axes(each), *(each[key] for key in _SIZE_COLUMNS)] for each in types)
    sizes = padded_table(
        ["type", "topology", "wraparound", *_SIZE_COLUMNS], rows, screen, spare=("devices", "bf16_tflops")
    )
    return sizes + _sources([generation], ["shapes", "hbm_gib", "bf16_tflops"])


def _type(generation: Record, kind: Record, screen: Screen) -> str:
    link, dcn, on_gke = generation["link_gb_per_second"], generation["dcn_gb_per_second"], kind["gke"]
    facts = [
        ("type", kind["name"]),
        ("topology", kind["topology"]),
        ("wraparound", _axes(kind)),
        ("chips", kind["chips"]),
        ("hosts", f"{kind['hosts']}, with {kind['chips_per_host']} of the chips on each"),
        ("devices", kind["devices"]),
        ("HBM", f"{kind['hbm_gib']:,} GiB; {generation['hbm_gib_per_chip']} on each chip"),
        ("FLOPs", f"{kind['bf16_tflops']:,} bf16 TFLOP/s; {generation['bf16_tflops_per_chip']:,} on each chip"),
        ("link bandwidth", f"{link} GB/s on one link, one way" if link else ABSENT),
        ("DCN bandwidth", f"{dcn} GB/s from one chip to other slices" if dcn else ABSENT),
        ("default runtime", generation["default_runtime"] or "none: the Cloud TPU API does not have it"),
        ("GKE machine type", on_gke["machine_type"] if on_gke else "none: GKE does not have it"),
    ]
    if on_gke:
        facts += [("GKE node selector", f"{label}: {value}") for label, value in on_gke["node_selectors"].items()]
    rows = ((shape["topology"], _axes(shape), shape["can_twist"]) for shape in kind["shapes"])
    shapes = padded_table(["shape", "wraparound", "can_twist"], rows, screen)
    return (
        lines([*(f"{name:<19}{value}" for name, value in facts), ""]) + shapes + _sources([generation], list(_SUBJECTS))
    )


def _axes(shape: Record) -> str:
    return ",".join(axis for axis, wraps in zip("xyz", shape["wrap"], strict=False) if wraps) or "none"


def _sources(generations: Sequence[Record], keys: Sequence[str]) -> str:
    """A line for each source: the figures that it gave, and for which generations if not for all."""
    figures: dict[str, tuple[dict[str, None], dict[str, None]]] = {}
    for generation in generations:
        for key in filter(generation["sources"].get, keys):
            subjects, names = figures.setdefault(generation["sources"][key], ({}, {}))
            subjects[_SUBJECTS[key]] = names[generation["name"]] = None
    credits = (
        f"  {', '.join(subjects)}{'' if len(names) == len(generations) else ' of ' + ', '.join(names)}: {source}"
        for source, (subjects, names) in figures.items()
    )
    return lines(["", "Sources:", *credits])
