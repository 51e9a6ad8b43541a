"""The hardware that a caller states with a type and a topology, which a file or a real TPU must then agree with."""

from dataclasses import dataclass
from functools import cached_property

from tpuctl.core.base import arguments
from tpuctl.core.base.errors import InputError, blaming
from tpuctl.core.hardware.catalog import Accelerator, find_accelerator, parse_type
from tpuctl.core.hardware.generations import Generation
from tpuctl.core.hardware.topology import parse_topology


@dataclass(frozen=True)
class StatedHardware:
    """A caller's two arguments. Beside a capture they need not name a whole slice, nor one that the catalog has."""

    accelerator_type: str | None
    topology: str | None  # also where it is part of the type, as in v6e-4x4
    generation: Generation | None
    chips: int | None  # where the type has a number

    @property
    def has_topology(self) -> bool:
        """False where the shape is only the type's default, which a real shape outranks."""
        return self.topology is not None

    @cached_property
    def accelerator(self) -> Accelerator:
        """The slice of the catalog that they name."""
        if self.accelerator_type is None:
            raise InputError("`topology` needs a generation", "Add one, as in `accelerator_type='v5p'`.")
        with blaming("topology" if self.has_topology else "accelerator_type"):
            return find_accelerator(self.accelerator_type, self.topology)


def stated_hardware(accelerator_type: object, topology: object = None) -> StatedHardware | None:
    """Check the form of a caller's two arguments. None if it gave neither."""
    type_text = arguments.optional(arguments.text)("accelerator_type", accelerator_type)
    topology_text = arguments.optional(arguments.text)("topology", topology)
    if type_text is None and not topology_text:
        return None
    with blaming("accelerator_type"):
        name = None if type_text is None else parse_type(type_text)
    with blaming("topology"):
        if name:
            topology_text = name.topology_with(topology_text)
        if topology_text is not None:
            parse_topology(topology_text, name.generation if name else None)
    return StatedHardware(type_text, topology_text, name.generation if name else None, name.chips if name else None)


def stated_beside_file(accelerator_type: object, topology: object) -> StatedHardware | None:
    """Where a type is only an addition, an empty one counts as none, so that a script can pass an unset variable."""
    if isinstance(accelerator_type, str) and not accelerator_type:
        accelerator_type = None
    return stated_hardware(accelerator_type, topology)
