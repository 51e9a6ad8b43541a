"""What GKE and Compute Engine call each generation: machine types, and the labels that select a node.

The table follows xpk's `system_characteristics.py` and the machine types of GKE's cluster autoscaler.
"""

import re
from typing import NamedTuple

from tpuctl.core.hardware.generations import find_generation

ACCELERATOR_LABEL = "cloud.google.com/gke-tpu-accelerator"
TOPOLOGY_LABEL = "cloud.google.com/gke-tpu-topology"


class MachineFamily(NamedTuple):
    generation: str
    prefix: str  # of its machine types, which end in `-Nt` for N chips
    label: str  # the value of ACCELERATOR_LABEL
    chip_counts: tuple[int, ...] = (4,)
    is_single_host: bool = False  # its machines are never joined into a larger slice

    def machine_type(self, chips: int) -> str:
        return f"{self.prefix}-{chips}t"


FAMILIES = (  # of those that fit a slice, the first is the one to use
    MachineFamily("v3", "ct3-hightpu", "tpu-v3-device", is_single_host=True),
    MachineFamily("v3", "ct3p-hightpu", "tpu-v3-slice"),
    MachineFamily("v4", "ct4p-hightpu", "tpu-v4-podslice"),
    MachineFamily("v5e", "ct5lp-hightpu", "tpu-v5-lite-podslice", (1, 4, 8)),
    MachineFamily("v5e", "ct5l-hightpu", "tpu-v5-lite-device", (1, 4, 8), is_single_host=True),
    MachineFamily("v5p", "ct5p-hightpu", "tpu-v5p-slice"),
    MachineFamily("v6e", "ct6e-standard", "tpu-v6e-slice", (1, 4, 8)),
    MachineFamily("tpu7x", "tpu7x-standard", "tpu7x", (1, 4)),
)


def chips_of_machine(machine_type: str) -> int | None:
    """None unless it has TPUs. This goes by the form of the name, so that it holds for later generations too.

    >>> [chips_of_machine(name) for name in ("ct6e-standard-8t", "tpu8i-standard-4t", "a4x-highgpu-4g")]
    [8, 4, None]
    """
    match = re.fullmatch(r"(?:ct|tpu)[0-9].*-([1-9][0-9]?)t(?:-[a-z]+)?", machine_type)
    return int(match[1]) if match else None


def type_of(family: str, chips: int | None) -> str | None:
    """The accelerator type, from a machine type or a value of ACCELERATOR_LABEL. None unless it is in the table.

    >>> type_of("tpu7x-standard-4t", 8), type_of("tpu-v5-lite-podslice", 16), type_of("tpu8i", 4)
    ('tpu7x-16', 'v5litepod-16', None)
    """
    fitting = (each for each in FAMILIES if family == each.label or family.startswith(f"{each.prefix}-"))
    generation = next((find_generation(each.generation) for each in fitting), None)
    return generation.type_name(chips) if generation and chips else None


def family_for(generation: str, hosts: int) -> MachineFamily | None:
    """None for a generation that GKE does not have."""
    fitting = (each for each in FAMILIES if each.generation == generation and (hosts == 1 or not each.is_single_host))
    return next(fitting, None)
