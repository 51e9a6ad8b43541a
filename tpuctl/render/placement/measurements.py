"""The result of `python -m tpuctl.jax --measure`, as a table."""

from collections.abc import Mapping
from typing import Any

from tpuctl.core.placement.mesh import brief_text
from tpuctl.render.placement.step import size_text
from tpuctl.render.screen import Screen, wrapped
from tpuctl.render.tables import padded_table
from tpuctl.render.text import lines, printable

_HEADINGS = ("axis", "size", "collective", "bytes", "jax", "jax model", "tpuctl", "tpuctl model", "jax/tpuctl")
_MODELLED = ("jax model", "tpuctl model")


def table(document: Mapping[str, Any], screen: Screen) -> str:
    mesh = brief_text(*zip(*((axis["name"], axis["size"]) for axis in document["axes"]), strict=True))
    rows = []
    for each in document["collectives"]:
        jaxs, ours = each["jax"] or {}, each["tpuctl"]
        times = [side.get(key) for side in (jaxs, ours) for key in ("seconds", "model_seconds")]
        gain = jaxs["seconds"] / ours["seconds"] if jaxs else None
        rows.append((each["axis"], each["group_size"], each["kind"], size_text(each["bytes"]), *times, gain))
    processes = f"{document['processes']} process{'es' * (document['processes'] > 1)}"
    title = [printable(f"{mesh} on {document['device_kind']}, {processes}: seconds, measured and under the model")]
    if document["same_order"]:
        title.append("the two meshes have the same order, so any difference is noise")
    return wrapped(lines(title) + padded_table(_HEADINGS, rows, screen, fold_first=_MODELLED), screen)
