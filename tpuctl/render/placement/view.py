"""The view of an assignment: the assignment, and the options that say how to show it."""

from dataclasses import dataclass
from functools import cached_property

from tpuctl.core.base.errors import InputError, quoted, suggest
from tpuctl.core.hardware.generations import Coords
from tpuctl.core.placement.model import Assignment, Placed

# Light, so that black labels read on them, and in an order in which neighbours differ.
_COLOURS = (
    *("#87d7ff", "#ffd787", "#afd787", "#ffafd7", "#d7afff", "#87d7af"),
    *("#ffaf87", "#d7d7af", "#afafff", "#ffffaf", "#afffff"),
)


@dataclass(frozen=True, kw_only=True)
class AssignmentView:
    """Each field after the first is the flag of that name."""

    assignment: Assignment
    only_replica: int | None = None
    only_logical_core: int | None = None
    only_host: int | None = None
    job_name: str = "worker"
    batch_size: int | None = None
    batch_axes: tuple[str, ...] | None = None
    draw: str | None = None

    @cached_property
    def shown(self) -> list[Placed]:
        return self.assignment.select(self.only_replica, self.only_logical_core, self.only_host)

    @property
    def is_partial(self) -> bool:
        return (self.only_replica, self.only_logical_core, self.only_host) != (None, None, None)

    @cached_property
    def drawn_axis(self) -> int:
        """The one named, or else the busiest."""
        mesh = self.assignment.mesh
        if self.draw is None:
            return mesh.busiest_axis
        if self.draw not in mesh.names:
            raise InputError(f"--draw names {quoted(self.draw)}, which is not an axis", suggest(self.draw, mesh.names))
        return mesh.names.index(self.draw)

    def label(self, placed: Placed) -> str:
        """What a picture writes on a device."""
        return ":".join(str(placed.index[axis]) for axis in self._labelled_axes)

    def colour(self, placed: Placed) -> str:
        """One for each group along the drawn axis. If that is everyone, one for each index."""
        mesh, number = self.assignment.mesh, 0
        for axis, (at, size) in enumerate(zip(placed.index, mesh.sizes, strict=True)):
            if axis != self.drawn_axis or size == mesh.size:
                number = number * size + at
        return _COLOURS[number % len(_COLOURS)]

    @property
    def legend(self) -> str:
        """What the labels say."""
        return ":".join(map(self._axis_name, self._labelled_axes))

    @property
    def colour_legend(self) -> str:
        mesh = self.assignment.mesh
        if mesh.sizes[self.drawn_axis] == mesh.size:
            return f"an index of {self._axis_name(self.drawn_axis)}"
        if mesh.is_replica_form and self.drawn_axis == 1:
            return "a replica"
        return f"a group along {self._axis_name(self.drawn_axis)}"

    @cached_property
    def label_width(self) -> int:
        return max((len(self.label(placed)) for placed in self.shown), default=1)

    def layer_title(self, slice_index: int, z: int) -> str:
        """Empty for the only layer of a lone 2D slice."""
        slices, parts = self.assignment.slices, []
        if len(slices) > 1:
            parts.append(f"slice {slice_index}")
        if slices[slice_index].topology.dimensions == 3:
            parts.append(f"z={z}")
        return ", ".join(parts)

    @property
    def twist_legend(self) -> str:
        """Empty unless the torus is twisted."""
        topology = self.assignment.slices[0].topology
        if not topology.twisted:
            return ""
        short = " or ".join("xyz"[axis] for axis in topology.twisted_axes)
        long = " and ".join(name for name, wraps in zip("xyz", topology.wrap, strict=True) if wraps)
        return f"twisted: the link round the edge of {short} also moves {min(topology.shape)} along {long}"

    def twisted_link(self, chip: Coords, axis: int) -> str:
        """Where the link over the far edge of this axis leads, by the coordinates that only a twist changes."""
        topology = self.assignment.slices[0].topology
        end = topology.moved(chip, axis, 1)
        return ",".join(f"{name}{at}" for name, at, wraps in zip("xyz", end, topology.wrap, strict=True) if wraps)

    @cached_property
    def _labelled_axes(self) -> list[int]:
        mesh = self.assignment.mesh
        return sorted({0, *mesh.long_axes}) if mesh.is_replica_form else mesh.long_axes

    def _axis_name(self, axis: int) -> str:
        mesh = self.assignment.mesh
        return ("replica", "logical core")[axis] if mesh.is_replica_form else mesh.names[axis]
