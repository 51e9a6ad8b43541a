"""What a request says of hardware: its types, its prices, and the axes of its mesh."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tpuctl.core.base.errors import InputError, blaming, quoted, suggest
from tpuctl.core.hardware.catalog import Accelerator, find_accelerator, parse_type
from tpuctl.core.hardware.generations import Generation
from tpuctl.core.placement.request import requested_axes
from tpuctl.core.planning.chips import CHIPS
from tpuctl.core.planning.layout import AXES, Hardware
from tpuctl.core.planning.request import PlanRequest

_SERVING_AXES = ("data", "tensor", "expert")


class Wanted(NamedTuple):
    """One of a request's `types`: a generation, and the type if it names one."""

    generation: Generation
    accelerator: Accelerator | None

    @property
    def name(self) -> str:
        return self.accelerator.name if self.accelerator else self.generation.name

    def includes(self, hardware: Hardware) -> bool:
        return hardware.accelerator.generation is self.generation and self.accelerator in (None, hardware.accelerator)


def read_types(types: Sequence[str]) -> list[Wanted]:
    """With none, every generation."""
    with blaming("types"):
        return list(dict.fromkeys(map(_read_type, [part for each in types for part in each.split(",")] or CHIPS)))


def _read_type(text: str) -> Wanted:
    name = parse_type(text)
    if name.generation.name not in CHIPS:
        cause = f"no runs or prices are published for {name.generation.name}, so it cannot be planned for"
        raise InputError(cause, f"Use one of: {', '.join(CHIPS)}.")
    return Wanted(name.generation, find_accelerator(text) if any(name[1:]) else None)


def read_prices(given: Mapping[str, float]) -> dict[str, float]:
    """Under each generation's own name."""
    prices: dict[str, float] = {}
    for name, price in given.items():
        with blaming("prices"):
            generation, accelerator = _read_type(name)
            hint = f"Give one price for a chip and an hour, as in {generation.name}=1.5."
            if accelerator:
                raise InputError(f"{accelerator.name} is no generation", hint)
            if generation.name in prices:
                raise InputError(f"{generation.name} is given two prices", hint)
        prices[generation.name] = price
    return prices


def read_mesh(request: PlanRequest) -> dict[str, int]:
    known = _SERVING_AXES if request.serve else AXES
    given = {axis.name.lower(): axis.size for axis in requested_axes(request.mesh)} if request.mesh is not None else {}
    for name, size in given.items():
        if name not in known and (size != 1 or name not in AXES):
            cause = f"`mesh`: {quoted(name)} is not an axis of a plan for {'serving' if request.serve else 'training'}"
            raise InputError(cause, suggest(name, known))
    return given
