"""The few facts a generation from which every type, shape and numbering follows."""

from dataclasses import dataclass

Coords = tuple[int, int, int]

_FLAT = ((2, 2, 1), (4, 4, 1), (4, 8, 1), (8, 8, 1), (8, 16, 1), (16, 16, 1))
_FLAT_LARGE = (*_FLAT, (16, 32, 1), (32, 32, 1))
_FLAT_LITE = ((1, 1, 1), (2, 4, 1), *_FLAT)
_UNDER_A_CUBE = ((2, 2, 1), (2, 2, 2), (2, 2, 4), (2, 4, 4))


@dataclass(frozen=True)
class Generation:
    name: str
    devices_per_chip: int
    counted_per_chip: int  # what a chip adds to the number in a type's name
    shapes: tuple[Coords, ...]  # those that are not made of cubes
    pci_id: str  # the device id, then the subsystem id where that alone is ambiguous
    max_cubes: int = 0  # of 4x4x4 chips; none for a 2D generation
    wrap_side: int = 0  # a 2D axis of this length is a ring
    max_host_chips: int = 4
    api_name: str = ""
    can_twist: bool = False
    vfio: bool = True  # else a chip is /dev/accelN
    pci_functions: int = 1

    @property
    def dimensions(self) -> int:
        return 3 if self.max_cubes else 2

    def type_name(self, chips: int) -> str:
        """The accelerator type as the API spells it."""
        return f"{self.api_name or self.name}-{chips * self.counted_per_chip}"


GENERATIONS = (
    Generation("v2", 2, 2, _FLAT, "0027:004e", wrap_side=16, vfio=False),
    Generation("v3", 2, 2, _FLAT_LARGE, "0027:004f", wrap_side=32, vfio=False),
    Generation("v4", 1, 2, _UNDER_A_CUBE, "005e", max_cubes=64, can_twist=True, vfio=False),
    Generation("v5e", 1, 1, _FLAT_LITE, "0063", wrap_side=16, max_host_chips=8, api_name="v5litepod"),
    Generation("v5p", 1, 2, _UNDER_A_CUBE, "0062", max_cubes=140, can_twist=True),
    Generation("v6e", 1, 1, _FLAT_LITE, "006f", wrap_side=16, max_host_chips=8),
    Generation("tpu7x", 2, 2, ((1, 1, 1), *_UNDER_A_CUBE), "0076", max_cubes=144, pci_functions=2),
)


def find_generation(name: str) -> Generation | None:
    wanted = name.strip().lower().replace("_", "")
    return next((known for known in GENERATIONS if wanted in (known.name, known.api_name or known.name)), None)
