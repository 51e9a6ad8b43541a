"""An assignment, and the options that say how to show it."""

from dataclasses import dataclass

from tpuctl.core.placement.model import Assignment, Placed


@dataclass(frozen=True)
class AssignmentView:
    """`shown` is what the `--only-*` flags leave, and `partial` says that one was given."""

    assignment: Assignment
    shown: list[Placed]
    partial: bool
    job_name: str
    only_host: int | None = None
    batch_size: int | None = None
    draw: str | None = None
    colour: bool = False

    def label(self, placed: Placed) -> str:
        single = self.assignment.mesh.cores_per_replica == 1
        return str(placed.replica) if single else f"{placed.replica}:{placed.logical_core}"

    @property
    def label_width(self) -> int:
        return max((len(self.label(placed)) for placed in self.shown), default=1)

    def layer_title(self, slice_index: int, z: int) -> str:
        """Empty for the only layer of a lone 2D slice."""
        slices = self.assignment.slices
        is_3d = slices[slice_index].topology.dimensions == 3
        return ", ".join([f"slice {slice_index}"] * (len(slices) > 1) + [f"z={z}"] * is_3d)

    @property
    def legend(self) -> str:
        return "replica" if self.assignment.mesh.cores_per_replica == 1 else "replica:logical core"
