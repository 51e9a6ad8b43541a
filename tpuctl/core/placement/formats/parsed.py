"""A placement as it is parsed from a file, before any of it is checked. Every format's reader gives one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tpuctl.core.base.errors import InputError, quoted
from tpuctl.core.base.limits import MAX_AXES, MAX_DEVICES
from tpuctl.core.hardware.slices import Position, Slice


@dataclass(frozen=True)
class Violation:
    """A broken rule. `replica` and `logical_core` are None for a rule about the whole assignment."""

    rule: str
    message: str
    replica: int | None = None
    logical_core: int | None = None


class ParsedDevice(NamedTuple):
    """The device at one row-major index of the mesh, by position or by id, and whatever else the file says of it."""

    flat_index: int
    position: Position | None = None
    id: int | None = None
    slice: int = 0
    host: int | None = None
    ordinal: int | None = None
    tpu_device: str | None = None
    host_device: str | None = None


class ParsedPlacement(NamedTuple):
    """`names` and `sizes` are the mesh's. `violations` are those that only the format's own reader can see."""

    kind: str
    names: Sequence[str]
    sizes: Sequence[int]
    slices: tuple[Slice, ...] = ()
    devices: Sequence[ParsedDevice] = ()
    violations: Sequence[Violation] = ()
    notes: Sequence[str] = ()
    weights: Mapping[str, float] | None = None
    all_to_all: Sequence[str] = ()


def check_mesh(names: Sequence[str], sizes: Sequence[int], file_name: str) -> None:
    """A size of 0 passes, since that is a violation to report and not a file that cannot be read."""
    if not 0 < len(sizes) <= MAX_AXES or min(sizes) < 0 or max(math.prod(sizes), *sizes) > MAX_DEVICES:
        raise InputError(
            f"{file_name} has the counts {quoted(list(sizes))}",
            f"Counts are not negative, and the limits are {MAX_DEVICES:,} devices and {MAX_AXES} axes.",
        )
    if not len(set(names)) == len(names) == len(sizes):
        raise InputError(
            f"{file_name} names its {len(sizes)} axes {quoted(list(names))}", "Give each axis its own name."
        )


def length_violations(list_name: str, length: int, factors: Sequence[int]) -> list[Violation]:
    expected = math.prod(factors)
    if length == expected:
        return []
    return [Violation("length", f"{list_name} has {length} entries, not {' x '.join(map(str, factors))} = {expected}")]
