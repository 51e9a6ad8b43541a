"""The grid of chips in a slice, and its links."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from tpuctl.core.errors import InputError, quoted
from tpuctl.core.hardware.generations import Coords, Generation
from tpuctl.core.limits import MAX_DEVICES, MAX_SIDE

CUBE_SIDE = 4


@dataclass(frozen=True)
class Topology:
    """`wrap` says which axes are plain rings. The short axes of a twisted torus are not, so they count as lines."""

    shape: Coords
    dimensions: int
    wrap: tuple[bool, ...] = (False, False, False)
    twisted: bool = False

    def __str__(self) -> str:
        return shape_text(self.shape, self.dimensions) + ("_twisted" if self.twisted else "")

    @property
    def chips(self) -> int:
        return math.prod(self.shape)

    def distance(self, first: Coords, second: Coords) -> int:
        hops = 0
        for a, b, side, wraps in zip(first, second, self.shape, self.wrap, strict=True):
            hops += min(abs(a - b), side - abs(a - b)) if wraps else abs(a - b)
        return hops


def in_bounds(point: Sequence[int], bounds: Sequence[int]) -> bool:
    return all(0 <= at < side for at, side in zip(point, bounds, strict=True))


def shape_text(shape: Coords, dimensions: int) -> str:
    return "x".join(map(str, shape[:dimensions]))


def check_size(shape: Coords, devices_per_chip: int, source: str) -> None:
    if min(*shape, devices_per_chip) < 1:
        raise InputError(f"{source} has a side of {min(*shape, devices_per_chip)}", "Every side is at least 1.")
    if max(shape) > MAX_SIDE or math.prod(shape) * devices_per_chip > MAX_DEVICES:
        raise InputError(
            f"{source} is past the limit of {MAX_DEVICES:,} devices, or of {MAX_SIDE:,} chips a side",
            "The largest real slice has 18,432 devices; check the shape.",
        )


def parse_topology(text: str, generation: Generation | None) -> Topology:
    """Read `4x4`, `4x4x8` or `4x4x8_twisted`. Without a generation, no axis is taken to wrap."""
    pattern = r"([0-9]{1,9})x([0-9]{1,9})(?:x([0-9]{1,9}))?(?:_(un)?(twisted))?"
    match = re.fullmatch(pattern, re.sub(r"\s*x\s*", "x", text.strip().lower()))
    if not match:
        raise InputError(f"{quoted(text)} is not a topology", "Write it as 4x4, 2x2x4 or 4x4x8_twisted.")
    shape = (int(match[1]), int(match[2]), int(match[3] or 1))
    check_size(shape, generation.devices_per_chip if generation else 1, f"topology {match[0]}")
    if generation is None:
        return Topology(shape, 3 if match[3] else 2)
    return wired(shape, generation, twisted=bool(match[5] and not match[4]))


def wired(shape: Coords, generation: Generation, *, twisted: bool = False) -> Topology:
    """The topology that a generation gives to a shape."""
    cubes = generation.dimensions == 3 and all(side % CUBE_SIDE == 0 for side in shape)
    wrap = tuple(cubes or side == generation.wrap_side for side in shape)
    if twisted:
        short = min(shape)
        if not (generation.can_twist and cubes and set(shape) == {short, 2 * short}):
            raise InputError(
                f"a {generation.name} slice of {shape_text(shape, generation.dimensions)} cannot be twisted",
                "Twisted tori are v4 or v5p, shaped k x k x 2k or k x 2k x 2k, such as 4x4x8 or 4x8x8.",
            )
        wrap = tuple(side > short for side in shape)
    return Topology(shape, 3 if shape[2] > 1 else generation.dimensions, wrap, twisted)
