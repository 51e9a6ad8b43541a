"""The table of TPU generations: the few facts about each from which every type, shape and numbering follows.

Shapes, sizes and wraparound follow the Cloud TPU documentation and xpk's `system_characteristics.py`; the wraparound
of v2 and v3 is assumed. PCI ids follow tpu-info's `device.py`. The tests compare the numbering with libtpu's.
"""

import math
from dataclasses import dataclass

Coords = tuple[int, int, int]  # where a chip is: x, y, z
Shape = tuple[int, int, int]  # a box of chips: how many along x, y and z

_2D_SHAPES = ((2, 2, 1), (4, 4, 1), (4, 8, 1), (8, 8, 1), (8, 16, 1), (16, 16, 1))
_LITE_SHAPES = ((1, 1, 1), (2, 4, 1), (4, 2, 1), (2, 8, 1), *_2D_SHAPES)  # real hosts of 8 chips are 2x4 or 4x2
_SHAPES_UNDER_A_CUBE = ((2, 2, 1), (2, 2, 2), (2, 2, 4), (2, 4, 4))


@dataclass(frozen=True, kw_only=True)
class Generation:
    """One generation of TPU, such as v5p."""

    name: str
    devices_per_chip: int  # 1 where the runtime joins a chip's two cores, or it has only one
    counted_per_chip: int  # what a chip adds to the number in a type's name
    shapes: tuple[Shape, ...]  # those that are not made of cubes
    pci_id: str  # the device id, then the subsystem id where that alone is ambiguous
    max_cubes: int = 0  # of 4x4x4 chips; none for a 2D generation
    wrap_side: int = 0  # a 2D axis of this length is a ring
    max_host_chips: int = 4  # a slice of up to this many is one host
    api_name: str = ""  # where the Cloud TPU API spells it differently
    can_twist: bool = False
    vfio: bool = True  # a chip is /dev/vfio/N, or else /dev/accelN
    pci_functions: int = 1  # for each chip

    @property
    def dimensions(self) -> int:
        return 3 if self.max_cubes else 2

    @property
    def host_sizes(self) -> list[int]:
        """The numbers of chips that its hosts are made with."""
        return sorted({math.prod(shape) for shape in self.shapes if math.prod(shape) <= self.max_host_chips})

    def type_name(self, chips: int) -> str:
        """The accelerator type as the API spells it."""
        return f"{self.api_name or self.name}-{chips * self.counted_per_chip}"


GENERATIONS = (
    Generation(
        name="v2",
        devices_per_chip=2,
        counted_per_chip=2,
        shapes=_2D_SHAPES,
        wrap_side=16,
        pci_id="0027:004e",
        vfio=False,
    ),
    Generation(
        name="v3",
        devices_per_chip=2,
        counted_per_chip=2,
        shapes=(*_2D_SHAPES, (16, 32, 1), (32, 32, 1)),
        wrap_side=32,
        pci_id="0027:004f",
        vfio=False,
    ),
    Generation(
        name="v4",
        devices_per_chip=1,
        counted_per_chip=2,
        shapes=_SHAPES_UNDER_A_CUBE,
        max_cubes=64,
        can_twist=True,
        pci_id="005e",
        vfio=False,
    ),
    Generation(
        name="v5e",
        api_name="v5litepod",
        devices_per_chip=1,
        counted_per_chip=1,
        shapes=_LITE_SHAPES,
        wrap_side=16,
        max_host_chips=8,
        pci_id="0063",
    ),
    Generation(
        name="v5p",
        devices_per_chip=1,
        counted_per_chip=2,
        shapes=_SHAPES_UNDER_A_CUBE,
        max_cubes=140,
        can_twist=True,
        pci_id="0062",
    ),
    Generation(
        name="v6e",
        devices_per_chip=1,
        counted_per_chip=1,
        shapes=_LITE_SHAPES,
        wrap_side=16,
        max_host_chips=8,
        pci_id="006f",
    ),
    Generation(
        name="tpu7x",
        devices_per_chip=2,
        counted_per_chip=2,
        shapes=((1, 1, 1), *_SHAPES_UNDER_A_CUBE),
        max_cubes=144,
        pci_id="0076",
        pci_functions=2,
    ),
)
# Chips that are known by their PCI id alone.
NEWER_CHIPS = {"0083": "TPU 8i", "007c": "TPU 8t"}


def find_generation(name: str) -> Generation | None:
    """By either of its names, and also as the API's enum spells it: `V5LITE_POD`."""
    wanted = name.strip().lower().replace("_", "")
    return next((known for known in GENERATIONS if wanted in (known.name, known.api_name or known.name)), None)


def generation_of_function(device: str, subsystem: str) -> Generation | None:
    """From the ids of one of Google's PCI functions, which may also be a network card."""
    return next((each for each in GENERATIONS if each.pci_id in (device, f"{device}:{subsystem}")), None)
