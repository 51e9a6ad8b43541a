"""The topology of a slice: its grid of chips, and which axes of the grid close into rings."""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from tpuctl.core.base.errors import InputError, quoted
from tpuctl.core.base.limits import MAX_DEVICES, MAX_SIDE
from tpuctl.core.hardware.generations import Coords, Generation, Shape

CUBE_SIDE = 4
_TOPOLOGY = r"(?P<x>[0-9]{1,9})x(?P<y>[0-9]{1,9})(?:x(?P<z>[0-9]{1,9}))?(?:_(?P<twist>twisted|untwisted))?"


@dataclass(frozen=True)
class Topology:
    """A grid of chips. `wrap` says which axes are plain rings, with a link from the last chip to the first.

    The short axes of a twisted torus are not plain rings: the link from their last chip leads to the first chip of
    another line, half way along every long axis. `is_twist_assumed` says that it may be twisted, for all we know.
    """

    shape: Shape
    dimensions: int
    wrap: tuple[bool, ...] = (False, False, False)
    twisted: bool = False
    is_twist_assumed: bool = field(default=False, compare=False)

    def __str__(self) -> str:
        return shape_text(self.shape, self.dimensions) + ("_twisted" if self.twisted else "")

    @property
    def chips(self) -> int:
        return math.prod(self.shape)

    @property
    def twisted_axes(self) -> tuple[int, ...]:
        return tuple(axis for axis, wraps in enumerate(self.wrap) if self.twisted and not wraps)

    def moved(self, chip: Coords, axis: int, hops: int) -> Coords:
        """Where some hops along one axis lead, over any wraparound link on the way.

        >>> Topology((4, 4, 8), 3, (False, False, True), twisted=True).moved((3, 0, 1), axis=0, hops=1)
        (0, 0, 5)
        """
        at = list(chip)
        rounds, at[axis] = divmod(chip[axis] + hops, self.shape[axis])
        if self.twisted and rounds % 2 and not self.wrap[axis]:
            for other, side in enumerate(self.shape):
                at[other] = (at[other] + side // 2 * self.wrap[other]) % side
        return at[0], at[1], at[2]

    def neighbours(self, chip: Coords) -> list[Coords]:
        return [
            self.moved(chip, axis, way)
            for axis, side in enumerate(self.shape)
            for way in (1, -1)
            if self.twisted or self.wrap[axis] or 0 <= chip[axis] + way < side
        ]

    def shortest_moves(self, start: Coords, end: Coords) -> Sequence[Coords]:
        """On a twisted torus, each way to get there in the fewest hops, as signed hops along x, y and z."""
        return _twisted_moves(self.shape, (end[0] - start[0], end[1] - start[1], end[2] - start[2]))

    def distance(self, first: Coords, second: Coords) -> int:
        """The hops between two chips, the shorter way round each ring."""
        if self.twisted:
            return sum(map(abs, self.shortest_moves(first, second)[0]))
        hops = 0
        for start, end, side, wraps in zip(first, second, self.shape, self.wrap, strict=True):
            straight = abs(start - end)
            hops += min(straight, side - straight) if wraps else straight
        return hops

    def with_wrap(self, reported: Sequence[bool]) -> "Topology":
        """With the wraparound that a runtime or a file reports, for two axes or three, in place of the usual one."""
        if self.twisted:  # a runtime says that every axis of one wraps, but they are not plain rings
            return self
        # Fewer than three chips are all neighbours already.
        wrap = (wraps and side > 2 for wraps, side in zip([*reported, False], self.shape, strict=False))
        return replace(self, wrap=tuple(wrap))


@lru_cache(maxsize=1 << 16)
def _twisted_moves(shape: Shape, offset: Coords) -> list[Coords]:
    """Those that keep to the long axes come first, and then those that go upward."""
    short, moves = min(shape), []
    for rounds in itertools.product(*((-1, 0, 1) if side == short else (0,) for side in shape)):
        ways = [
            [at + turns * short] if side == short else [(at + sum(rounds) * short) % side - back for back in (0, side)]
            for at, turns, side in zip(offset, rounds, shape, strict=True)
        ]
        moves += [(x, y, z) for x, y, z in itertools.product(*ways)]
    fewest = min(sum(map(abs, move)) for move in moves)

    def preference(move: Coords) -> tuple[int, Coords]:
        return sum(abs(hops) for hops, side in zip(move, shape, strict=True) if side > short), move

    return sorted((move for move in moves if sum(map(abs, move)) == fewest), key=preference, reverse=True)


def in_bounds(point: Sequence[int], bounds: Sequence[int]) -> bool:
    return all(0 <= at < side for at, side in zip(point, bounds, strict=True))


def shape_text(shape: Shape, dimensions: int) -> str:
    return "x".join(map(str, shape[:dimensions]))


def check_size(shape: Shape, devices_per_chip: int, subject: str) -> None:
    """Refuse a grid that is empty or past the limits, before anything of its size is built."""
    if min(*shape, devices_per_chip) < 1:
        raise InputError(f"{subject} has a side of {min(*shape, devices_per_chip)}", "Every side is at least 1.")
    if max(shape) > MAX_SIDE or math.prod(shape) * devices_per_chip > MAX_DEVICES:
        raise InputError(
            f"{subject} is past the limit of {MAX_DEVICES:,} devices, or of {MAX_SIDE:,} chips along a side",
            "The largest real slice has 18,432 devices; check the shape.",
        )


def parse_topology(text: str, generation: Generation | None) -> Topology:
    """Read `4x4`, `4x4x8` or `4x4x8_twisted`. Without a generation, no axis is taken to wrap."""
    match = re.fullmatch(_TOPOLOGY, re.sub(r"\s*x\s*", "x", text.strip().lower()))
    if not match:
        raise InputError(f"{quoted(text)} is not a topology", "Write it as 4x4, 2x2x4 or 4x4x8_twisted.")
    shape = (int(match["x"]), int(match["y"]), int(match["z"] or 1))
    check_size(shape, generation.devices_per_chip if generation else 1, f"topology {match[0]}")
    if generation is None:
        return Topology(shape, 3 if match["z"] else 2)
    return usual_topology(shape, generation, twisted=match["twist"] == "twisted" if match["twist"] else None)


def can_twist(shape: Shape, generation: Generation) -> bool:
    short = min(shape)
    return generation.can_twist and short % CUBE_SIDE == 0 and set(shape) == {short, 2 * short}


def usual_topology(shape: Shape, generation: Generation, *, twisted: bool | None = None) -> Topology:
    """The links that a generation gives to a shape. It is taken not to be `twisted` unless that is said.

    A 3D slice of whole cubes wraps on every axis, and any other on none. A 2D axis wraps if it is as long as the pod.
    """
    is_whole_cubes = generation.dimensions == 3 and all(side % CUBE_SIDE == 0 for side in shape)
    wrap = tuple(is_whole_cubes or side == generation.wrap_side for side in shape)
    if twisted:
        short = min(shape)
        if not can_twist(shape, generation):
            raise InputError(
                f"a {generation.name} slice of {shape_text(shape, generation.dimensions)} cannot be twisted",
                "Twisted tori are v4 or v5p, shaped k x k x 2k or k x 2k x 2k, such as 4x4x8 or 4x8x8.",
            )
        wrap = tuple(side > short for side in shape)
    dimensions = 3 if shape[2] > 1 else generation.dimensions
    return Topology(shape, dimensions, wrap, bool(twisted), twisted is None and can_twist(shape, generation))
