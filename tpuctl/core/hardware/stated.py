"""The hardware that a caller states with a type and a topology, which a file or a real TPU must then agree with."""

from typing import NamedTuple

from tpuctl.core import arguments
from tpuctl.core.errors import InputError, blaming
from tpuctl.core.hardware.catalog import Accelerator, find_accelerator, parse_type


class StatedHardware(NamedTuple):
    """`has_topology` is False where the shape is only the type's default, which a real shape outranks."""

    accelerator: Accelerator
    has_topology: bool


def stated_hardware(accelerator_type: object, topology: object = None) -> StatedHardware | None:
    """Look up a caller's two arguments. None if it gave neither."""
    type_text = arguments.optional(arguments.text)("accelerator_type", accelerator_type)
    topology_text = arguments.optional(arguments.text)("topology", topology)
    if type_text is None:
        if topology_text:
            raise InputError("`topology` needs a generation", "Add one, as in `accelerator_type='v5p'`.")
        return None
    with blaming("accelerator_type"):
        parse_type(type_text)
    with blaming("accelerator_type" if topology_text is None else "topology"):
        return StatedHardware(find_accelerator(type_text, topology_text), has_topology=topology_text is not None)


def stated_beside_file(accelerator_type: object, topology: object) -> StatedHardware | None:
    """Where a type is only an addition, an empty one counts as none, so that a script can pass an unset variable."""
    if isinstance(accelerator_type, str) and not accelerator_type:
        accelerator_type = None
    return stated_hardware(accelerator_type, topology)
