"""The catalog: which accelerator types and shapes exist, worked out from the table of generations."""

import math
import re
from dataclasses import dataclass

from tpuctl.core.errors import InputError, quoted, suggest
from tpuctl.core.hardware.generations import GENERATIONS, Generation, Shape, find_generation
from tpuctl.core.hardware.topology import CUBE_SIDE, Topology, parse_topology, shape_text, usual_topology

_CHIPS_PER_CUBE = CUBE_SIDE**3
HOST_SHAPE = (2, 2, 1)


@dataclass(frozen=True)
class Accelerator:
    """A kind of slice: a generation in one topology."""

    generation: Generation
    topology: Topology

    @property
    def name(self) -> str:
        return self.generation.type_name(self.topology.chips)

    def host_block(self, hosts: int | None = None) -> Shape:
        """The chips of one host. A real slice's count of `hosts` overrides the generation's habit."""
        shape, chips = self.topology.shape, self.topology.chips
        if hosts in (None, 1) and chips <= self.generation.max_host_chips:
            return shape
        divides_evenly = all(side % host_side == 0 for side, host_side in zip(shape, HOST_SHAPE, strict=True))
        if not divides_evenly or hosts not in (None, chips // math.prod(HOST_SHAPE)):
            raise InputError(
                f"a {self.name} of {self.topology} cannot be divided among {hosts or 'whole'} workers",
                "A worker holds 2x2 chips. Check the description, or name the type with `accelerator_type` alone.",
            )
        return HOST_SHAPE

    @property
    def fewest_hosts(self) -> int:
        chips = self.topology.chips
        return 1 if chips <= self.generation.max_host_chips else chips // math.prod(HOST_SHAPE)

    def host_bounds(self, hosts: int | None = None) -> Shape:
        """How many hosts stand along each axis."""
        (x, y, z), (host_x, host_y, host_z) = self.topology.shape, self.host_block(hosts)
        return x // host_x, y // host_y, z // host_z


def chip_counts(generation: Generation) -> list[int]:
    """Every size that a generation comes in."""
    of_cubes = (cubes * _CHIPS_PER_CUBE for cubes in range(1, generation.max_cubes + 1))
    return sorted([*map(math.prod, generation.shapes), *of_cubes])


def shapes_of(generation: Generation, chips: int) -> list[Shape]:
    """The real shapes of this size, the default first: shortest longest side, then longest shortest side."""
    shapes = [shape for shape in generation.shapes if math.prod(shape) == chips]
    cubes, spare = divmod(chips, _CHIPS_PER_CUBE)
    if not spare and cubes <= generation.max_cubes:
        # Each way to stack the cubes with x <= y <= z.
        for x in range(1, cubes + 1):
            for y in range(x, math.isqrt(cubes // x) + 1):
                z, left_over = divmod(cubes, x * y)
                if not left_over:
                    shapes.append((x * CUBE_SIDE, y * CUBE_SIDE, z * CUBE_SIDE))
    return sorted(shapes, key=lambda shape: (max(shape), -min(shape)))


def is_stack_of_cubes(shape: Shape, generation: Generation, chips: int) -> bool:
    """Whether a shape is a real one of `chips` that is made of cubes. Those may have their sides in any order."""
    return min(shape) >= CUBE_SIDE and tuple(sorted(shape)) in shapes_of(generation, chips)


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
    generation, chips = parse_type(accelerator_type)
    if topology is None:
        if chips is None:
            example = generation.type_name(16)
            raise InputError(f"{generation.name} names no size", f"Give a type such as {example}, or add `topology`.")
        return Accelerator(generation, usual_topology(shapes_of(generation, chips)[0], generation))
    parsed = parse_topology(topology, generation)
    if not reported:
        _check_shape(generation, parsed, chips)
    return Accelerator(generation, parsed)


def parse_type(text: str) -> tuple[Generation, int | None]:
    """The generation and the chips of `v5p-32`. A bare `v5p` has no count."""
    match = re.fullmatch(r"(.*?)(?:-([0-9]{1,12}))?", text.strip(), re.DOTALL)
    assert match
    name, size = match.groups()
    generation = find_generation(name)
    if generation is None:
        close = suggest(text, type_names()) if size else ""
        raise InputError(
            f"unknown accelerator type {quoted(text)}",
            f"{close if close.endswith('?') else 'A type is like v5p-32.'} "
            f"The generations are {', '.join(known.name for known in GENERATIONS)}.",
        )
    if size is None:
        return generation, None
    chips = int(size) / generation.counted_per_chip
    if chips not in chip_counts(generation):
        nearest = (
            f"{name.lower()}-{count * generation.counted_per_chip}" for count in _nearest_sizes(generation, chips)
        )
        raise InputError(f"there is no {text.strip()}", f"The nearest real types: {', '.join(nearest)}.")
    return generation, int(chips)


def _nearest_sizes(generation: Generation, chips: float) -> list[int]:
    """The real counts of chips just below and just above this one."""
    below = [count for count in chip_counts(generation) if count <= chips]
    above = [count for count in chip_counts(generation) if count > chips]
    return below[-1:] + above[:1]


def _check_shape(generation: Generation, topology: Topology, chips: int | None) -> None:
    shape = topology.shape
    is_real = shape in generation.shapes or is_stack_of_cubes(shape, generation, topology.chips)
    if is_real and chips in (None, topology.chips):
        return

    def difference(other: Shape) -> int:
        return sum(abs(theirs - ours) for theirs, ours in zip(sorted(other), sorted(shape), strict=True))

    sizes = [chips] if chips else _nearest_sizes(generation, topology.chips)
    others = sorted((other for size in sizes for other in shapes_of(generation, size)), key=difference)
    nearest = ", ".join(shape_text(other, generation.dimensions) for other in others[:4])
    subject = generation.type_name(chips) if chips else generation.name
    also = f" {topology} is a {generation.type_name(topology.chips)}." if is_real else ""
    raise InputError(f"{subject} has no topology {topology}", f"Its nearest real shapes: {nearest}.{also}")
