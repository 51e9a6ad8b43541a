"""The view of an assignment: the assignment, and the options that say how to show it."""

from dataclasses import dataclass
from functools import cached_property

from tpuctl.core.placement.model import Assignment, Placed


@dataclass(frozen=True, kw_only=True)
class AssignmentView:
    """Each field after the first is the flag of that name."""

    assignment: Assignment
    only_replica: int | None = None
    only_logical_core: int | None = None
    only_host: int | None = None
    job_name: str = "worker"
    batch_size: int | None = None
    draw: str | None = None

    @cached_property
    def shown(self) -> list[Placed]:
        return self.assignment.select(self.only_replica, self.only_logical_core, self.only_host)

    @property
    def is_partial(self) -> bool:
        return (self.only_replica, self.only_logical_core, self.only_host) != (None, None, None)

    def label(self, placed: Placed) -> str:
        """What a picture writes on a device."""
        return f"{placed.replica}:{placed.logical_core}" if self._has_logical_cores else str(placed.replica)

    @property
    def legend(self) -> str:
        return "replica:logical core" if self._has_logical_cores else "replica"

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
    def _has_logical_cores(self) -> bool:
        return self.assignment.mesh.cores_per_replica > 1
