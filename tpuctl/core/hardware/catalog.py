"""The catalog: which accelerator types and shapes exist, worked out from the table of generations."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from tpuctl.core.base.errors import InputError, quoted
from tpuctl.core.hardware.generations import GENERATIONS, Generation, Shape
from tpuctl.core.hardware.spellings import near_spellings, read_spelling
from tpuctl.core.hardware.topology import CUBE_SIDE, Topology, parse_topology, shape_text, usual_topology

_CHIPS_PER_CUBE = CUBE_SIDE**3
HOST_SHAPE = (2, 2, 1)


@dataclass(frozen=True)
class Accelerator:
    """A kind of slice: a generation in one topology. `chips_per_host` is there where a machine type gave it."""

    generation: Generation
    topology: Topology
    chips_per_host: int | None = None

    @property
    def name(self) -> str:
        return self.generation.type_name(self.topology.chips)

    def host_block(self, hosts: int | None = None) -> Shape:
        """The chips of one host. A real slice's count of `hosts` overrides the generation's default."""
        shape, chips = self.topology.shape, self.topology.chips
        if hosts is None and self.chips_per_host:
            hosts = chips // self.chips_per_host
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


class TypeName(NamedTuple):
    """All that an accelerator type says, in any of its spellings. A bare `v5p` says only the first."""

    generation: Generation
    chips: int | None = None
    topology: str | None = None
    chips_per_host: int | None = None

    def topology_with(self, other: str | None) -> str | None:
        """The one of the type and of an argument beside it, which must not differ in shape."""
        if self.topology and other and parse_topology(other, None).shape != parse_topology(self.topology, None).shape:
            raise InputError(f"the type has the shape {self.topology}, and not {other}", "Leave out `topology`.")
        return self.topology if other is None else other


def chip_counts(generation: Generation) -> list[int]:
    """Every size that a generation comes in."""
    of_cubes = (cubes * _CHIPS_PER_CUBE for cubes in range(1, generation.max_cubes + 1))
    return sorted({*map(math.prod, generation.shapes), *of_cubes})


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


def types_of(generation: Generation) -> list[Accelerator]:
    """Each size in its default shape, the smallest first."""
    return [_in_default_shape(generation, chips) for chips in chip_counts(generation)]


def _in_default_shape(generation: Generation, chips: int) -> Accelerator:
    return Accelerator(generation, usual_topology(shapes_of(generation, chips)[0], generation))


def is_stack_of_cubes(shape: Shape, generation: Generation, chips: int) -> bool:
    """Whether a shape is a real one of `chips` that is made of cubes. Those may have their sides in any order."""
    return min(shape) >= CUBE_SIDE and is_real_when_turned(shape, generation, chips)


def is_real_when_turned(shape: Shape, generation: Generation, chips: int) -> bool:
    """Whether a shape is a real one of `chips`, with its sides in some order."""
    is_flat_enough = generation.dimensions == 3 or shape[2] == 1
    return is_flat_enough and sorted(shape) in map(sorted, shapes_of(generation, chips))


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
    name = parse_type(accelerator_type)
    generation, topology = name.generation, name.topology_with(topology)
    if topology is not None:
        parsed = parse_topology(topology, generation)
        if not reported:
            _check_shape(generation, parsed, name.chips)
    elif chips := name.chips or name.chips_per_host:  # a machine type alone is one machine
        parsed = _in_default_shape(generation, chips).topology
    else:
        example = generation.type_name(16)
        raise InputError(f"{generation.name} names no size", f"Give a type such as {example}, or add `topology`.")
    is_in_pods = name.chips_per_host == math.prod(HOST_SHAPE) and parsed.chips >= math.prod(HOST_SHAPE)
    if name.chips_per_host not in (None, parsed.chips) and not is_in_pods:
        raise InputError(
            f"a slice of {parsed} is not made of {accelerator_type.strip()} machines",
            f"`tpuctl types {generation.name}-{parsed}` names its machine type.",
        )
    return Accelerator(generation, parsed, name.chips_per_host)


def parse_type(text: str) -> TypeName:
    spelling = read_spelling(text)
    if spelling is None:
        near = " or ".join(filter(_is_known, near_spellings(text)))
        raise InputError(
            f"unknown accelerator type {quoted(text)}",
            f"{f'Did you mean {near}?' if near else 'A type is a generation and a size.'} "
            f"The generations are {', '.join(known.name for known in GENERATIONS)}; `tpuctl types` shows them.",
        )
    generation, number, topology, chips_per_host = spelling
    if number is None:
        return TypeName(generation, None, topology, chips_per_host)
    chips = number / generation.counted_per_chip
    if chips not in chip_counts(generation):
        name = generation.api_name if generation.api_name and generation.api_name in text.lower() else generation.name
        nearest = (f"{name}-{count * generation.counted_per_chip}" for count in _nearest_sizes(generation, chips))
        raise InputError(f"there is no {text.strip()}", f"The nearest real types: {', '.join(nearest)}.")
    return TypeName(generation, int(chips))


def _is_known(accelerator_type: str) -> bool:
    try:
        parse_type(accelerator_type)
    except InputError:
        return False
    return True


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
