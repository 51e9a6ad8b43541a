"""Which accelerator types and shapes exist, derived from the generations."""

import math
import re
from dataclasses import dataclass

from tpuctl.core.errors import InputError, quoted, suggest
from tpuctl.core.hardware.generations import GENERATIONS, Coords, Generation, find_generation
from tpuctl.core.hardware.topology import CUBE_SIDE, Topology, parse_topology, shape_text, wired

_CUBE = CUBE_SIDE**3
_HOST_BLOCK = (2, 2, 1)


@dataclass(frozen=True)
class Accelerator:
    generation: Generation
    topology: Topology

    @property
    def name(self) -> str:
        return self.generation.type_name(self.topology.chips)

    def host_block(self, hosts: int | None = None) -> Coords:
        """The chips of one host. A real slice's count of `hosts` overrides the generation's habit."""
        shape, chips = self.topology.shape, self.topology.chips
        if hosts in (None, 1) and chips <= self.generation.max_host_chips:
            return shape
        if any(side % part for side, part in zip(shape, _HOST_BLOCK, strict=True)) or hosts not in (None, chips // 4):
            raise InputError(
                f"a {self.name} of {self.topology} cannot be divided among {hosts or 'whole'} workers",
                "A worker holds 2x2 chips. Check the description, or name the type with -t alone.",
            )
        return _HOST_BLOCK

    def host_bounds(self, hosts: int | None = None) -> Coords:
        x, y, z = (side // part for side, part in zip(self.topology.shape, self.host_block(hosts), strict=True))
        return x, y, z


def chip_counts(generation: Generation) -> list[int]:
    return sorted([*map(math.prod, generation.shapes), *range(_CUBE, generation.max_cubes * _CUBE + 1, _CUBE)])


def shapes_of(generation: Generation, chips: int) -> list[Coords]:
    """The real shapes of this size, the default first: shortest longest side, then longest shortest side."""
    shapes = [shape for shape in generation.shapes if math.prod(shape) == chips]
    cubes, spare = divmod(chips, _CUBE)
    if not spare and cubes <= generation.max_cubes:
        shapes += [
            (a * CUBE_SIDE, b * CUBE_SIDE, cubes // (a * b) * CUBE_SIDE)
            for a in range(1, cubes + 1)
            for b in range(a, math.isqrt(cubes // a) + 1)
            if cubes % (a * b) == 0
        ]
    return sorted(shapes, key=lambda shape: (max(shape), -min(shape)))


def type_names() -> list[str]:
    """Every accelerator type, under each of its names."""
    return [
        f"{name}-{chips * generation.counted_per_chip}"
        for generation in GENERATIONS
        for name in filter(None, (generation.name, generation.api_name))
        for chips in chip_counts(generation)
    ]


def find_accelerator(accelerator_type: str, topology: str | None = None, *, reported: bool = False) -> Accelerator:
    """Look up `v5p-32`, or `v5p` with a topology. A shape `reported` by a real TPU need not be in the catalog."""
    generation, chips = _parse_type(accelerator_type)
    if topology is None:
        if chips is None:
            example = generation.type_name(16)
            raise InputError(f"{generation.name} names no size", f"Give a type such as {example}, or add --topology.")
        return Accelerator(generation, wired(shapes_of(generation, chips)[0], generation))
    parsed = parse_topology(topology, generation)
    if not reported:
        _check_shape(generation, parsed, chips)
    return Accelerator(generation, parsed)


def _parse_type(text: str) -> tuple[Generation, int | None]:
    match = re.fullmatch(r"(.*?)(?:-([0-9]{1,12}))?", text.strip(), re.DOTALL)
    assert match
    generation = find_generation(match[1])
    if generation is None:
        names = [known.name for known in GENERATIONS]
        close = suggest(text, type_names()) if match[2] else ""
        raise InputError(
            f"unknown accelerator type {quoted(text)}",
            f"{close if close.endswith('?') else 'A type is like v5p-32.'} The generations are {', '.join(names)}.",
        )
    if match[2] is None:
        return generation, None
    chips, spare = divmod(int(match[2]), generation.counted_per_chip)
    if spare or chips not in chip_counts(generation):
        nearest = [
            f"{match[1].lower()}-{count * generation.counted_per_chip}"
            for count in _around(chip_counts(generation), int(match[2]) / generation.counted_per_chip)
        ]
        raise InputError(f"there is no {text.strip()}", f"The nearest real types: {', '.join(nearest)}.")
    return generation, chips


def _around(counts: list[int], wanted: float) -> list[int]:
    return [count for count in counts if count <= wanted][-1:] + [count for count in counts if count > wanted][:1]


def _check_shape(generation: Generation, topology: Topology, chips: int | None) -> None:
    shape = topology.shape
    real = shape in generation.shapes or (
        min(shape) >= CUBE_SIDE and (*sorted(shape),) in shapes_of(generation, topology.chips)
    )
    if real and chips in (None, topology.chips):
        return
    counts = [chips] if chips else _around(chip_counts(generation), topology.chips)
    others = [other for count in counts for other in shapes_of(generation, count)]
    others.sort(key=lambda other: sum(abs(a - b) for a, b in zip(sorted(other), sorted(shape), strict=True)))
    nearest = ", ".join(shape_text(other, generation.dimensions) for other in others[:4])
    subject = generation.type_name(chips) if chips else generation.name
    also = f" {topology} is a {generation.type_name(topology.chips)}." if real else ""
    raise InputError(f"{subject} has no topology {topology}", f"Its nearest real shapes: {nearest}.{also}")
