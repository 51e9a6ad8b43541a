"""What GKE and Compute Engine call each generation: machine types, and the labels that select a node.

The table follows xpk's `system_characteristics.py` and the machine types of GKE's cluster autoscaler.
"""

from typing import NamedTuple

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


def family_for(generation: str, hosts: int) -> MachineFamily | None:
    """None for a generation that GKE does not have."""
    fitting = (each for each in FAMILIES if each.generation == generation and (hosts == 1 or not each.is_single_host))
    return next(fitting, None)
