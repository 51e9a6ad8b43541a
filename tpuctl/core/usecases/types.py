"""Describing: what the catalog says of every generation, of one, or of one type, as a document."""

import math
from typing import Any

from tpuctl.core.base.errors import blaming
from tpuctl.core.hardware import gke
from tpuctl.core.hardware.catalog import Accelerator, chip_counts, find_accelerator, parse_type, shapes_of, types_of
from tpuctl.core.hardware.generations import GENERATIONS, Generation
from tpuctl.core.hardware.specs import GKE_SOURCE, SHAPES_SOURCE, SPECS
from tpuctl.core.hardware.topology import Topology, can_twist, usual_topology
from tpuctl.core.inputs import SCHEMA

Document = dict[str, Any]


def describe_types(name: str | None = None) -> Document:
    """It has `generations`; or one `generation` and its `types`; or a `generation` and one `type`."""
    if name is None:
        return {"schema": SCHEMA, "generations": [_generation(each) for each in GENERATIONS]}
    with blaming("name"):
        parsed = parse_type(name)
        generation = parsed.generation
        document = {"schema": SCHEMA, "generation": _generation(generation)}
        if parsed.chips or parsed.topology or parsed.chips_per_host:
            return document | {"type": _type_in_full(find_accelerator(name))}
    return document | {"types": [_type(accelerator) for accelerator in types_of(generation)]}


def _generation(generation: Generation) -> Document:
    specs, sizes = SPECS[generation.name], chip_counts(generation)
    return {
        "name": generation.name,
        "smallest_type": generation.type_name(sizes[0]),
        "largest_type": generation.type_name(sizes[-1]),
        "dimensions": generation.dimensions,
        "devices_per_chip": generation.devices_per_chip,
        "hbm_gib_per_chip": specs.hbm_gib,
        "bf16_tflops_per_chip": specs.bf16_tflops,
        "link_gb_per_second": specs.link_gb_per_second,
        "dcn_gb_per_second": specs.dcn_gb_per_second,
        "default_runtime": specs.default_runtime,
        "sources": {"shapes": SHAPES_SOURCE, **specs.sources, "gke": GKE_SOURCE},
    }


def _type(accelerator: Accelerator) -> Document:
    generation, chips = accelerator.generation, accelerator.topology.chips
    specs = SPECS[generation.name]
    return {
        "name": accelerator.name,
        **_shape(accelerator.topology),
        "chips": chips,
        "hosts": math.prod(accelerator.host_bounds()),
        "devices": chips * generation.devices_per_chip,
        "hbm_gib": chips * specs.hbm_gib,
        "bf16_tflops": chips * specs.bf16_tflops,
    }


def _type_in_full(accelerator: Accelerator) -> Document:
    generation, summary = accelerator.generation, _type(accelerator)
    shapes = [
        _shape(usual_topology(shape, generation)) | {"can_twist": can_twist(shape, generation)}
        for shape in shapes_of(generation, summary["chips"])
    ]
    chips_per_host = summary["chips"] // summary["hosts"]
    on_gke = None
    if family := gke.family_for(generation.name, summary["hosts"]):
        topology = summary["topology"].removesuffix("_twisted")
        selectors = {gke.ACCELERATOR_LABEL: family.label, gke.TOPOLOGY_LABEL: topology}
        on_gke = {"machine_type": family.machine_type(chips_per_host), "node_selectors": selectors}
    return summary | {"chips_per_host": chips_per_host, "shapes": shapes, "gke": on_gke}


def _shape(topology: Topology) -> Document:
    return {"topology": str(topology), "wrap": list(topology.wrap[: topology.dimensions])}
