"""From a workload's objects to slices. What kubectl gives now, and what it once saved, both go this way."""

from collections.abc import Callable, Sequence
from functools import cached_property

from tpuctl.core.cluster.sources.base import SliceReport
from tpuctl.core.cluster.sources.kubernetes import crews
from tpuctl.core.cluster.sources.kubernetes.crews import Crew, Standing
from tpuctl.core.cluster.sources.kubernetes.names import JOB, JOBSET, LWS, RAY, WHAT_HAS_TPUS, Name
from tpuctl.core.cluster.sources.kubernetes.objects import Family
from tpuctl.core.cluster.sources.kubernetes.pods import Hardware, Pod
from tpuctl.core.cluster.sources.kubernetes.pools import Node
from tpuctl.core.cluster.sources.kubernetes.workloads.jobs import job_crews, jobset_crews
from tpuctl.core.cluster.sources.kubernetes.workloads.lws import lws_crews
from tpuctl.core.cluster.sources.kubernetes.workloads.owners import standing_of
from tpuctl.core.cluster.sources.kubernetes.workloads.ray import ray_crews
from tpuctl.core.errors import InputError, NotFoundError, NotReadyError
from tpuctl.core.limits import MAX_SLICES

_CREWS = {JOB: job_crews, JOBSET: jobset_crews, LWS: lws_crews, RAY: ray_crews}
_NAMES_SHOWN = 8


class Workload:
    """`node_of` finds a node by its name. It is asked only where the pods do not say what they run on."""

    def __init__(self, name: Name, family: Family, node_of: Callable[[str], Node | None]) -> None:
        self.name = name._replace(parts=())
        self.owner = family.owner
        self.pods = [Pod(record) for record in family.pods.values()]
        self._node_of = node_of

    @cached_property
    def crews(self) -> list[Crew]:
        """There are none unless it has TPUs."""
        found = _CREWS[self.name.kind](self.name, self.owner, self.pods)
        if len(found) > MAX_SLICES:
            raise InputError(f"{self.name} is past the limit of {MAX_SLICES:,} slices", "Name its Jobs.")
        return found

    @property
    def has_tpus(self) -> bool:
        """One that does not make sense is taken to, since only those with TPUs are read that far."""
        try:
            return bool(self.crews)
        except (InputError, NotReadyError):
            return True

    @property
    def clusters(self) -> dict[Name, list[Crew]]:
        """The crews that work together, by the name that chooses them."""
        by_joint: dict[tuple[str, ...], list[Crew]] = {}
        for crew in self.crews:
            by_joint.setdefault(crew.joint, []).append(crew)
        return {self.name._replace(parts=joint if len(by_joint) > 1 else ()): each for joint, each in by_joint.items()}

    def reports(self, parts: tuple[str, ...]) -> list[SliceReport]:
        name = self.name._replace(parts=parts)
        if not self.crews:
            raise NotFoundError(f"{self.name} asks for no TPUs", WHAT_HAS_TPUS)
        chosen = [crew for crew in self.crews if crew.address[: len(parts)] == parts]
        if not chosen:
            raise NotFoundError(f"there is no {name}", f"It has: {_some(list(self.clusters))}.")
        choices = [self.name._replace(parts=joint) for joint in dict.fromkeys(crew.joint for crew in chosen)]
        if len(choices) > 1:
            cause = f"{name} has {len(choices)} independent replicas, which are not one cluster"
            raise InputError(cause, f"Name one of them: {_some(choices)}.")
        return [each for crew in chosen for each in crews.reports(crew, self.hardware(crew), str(name), self._standing)]

    def hardware(self, crew: Crew) -> Hardware:
        """Admission may add to what the template selects, so a pod outranks it. A compute class selects nothing."""
        stated = (crew.pods[0][1] if crew.pods else crew.template).hardware()
        if stated.family and stated.topology:
            return stated
        node = self.node(crew)
        if not (node and node.hardware):
            return stated
        own = node.hardware
        return own._replace(chips=stated.chips, topology=stated.topology or own.topology)

    def node(self, crew: Crew) -> Node | None:
        """One of those that it runs on."""
        name = next(filter(None, (pod.node_name for _, pod in crew.pods)), None)
        return self._node_of(name) if name else None

    @cached_property
    def _standing(self) -> Standing | None:
        """A listing asks once for each replica."""
        return standing_of(self.owner, self.pods)


def _some(names: Sequence[Name]) -> str:
    rest = f", and so on to {names[-1]}" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(map(str, names[:_NAMES_SHOWN])) + rest
