"""Some of a cluster's objects, from kubectl or from files, by workload and node pool, and a workload's slices."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from tpuctl.core.backends.gke import pod_groups
from tpuctl.core.backends.gke.names import JOB, JOBSET, LWS, POOL, RAY, WHAT_HAS_TPUS, WORKLOADS, Name, is_object_name
from tpuctl.core.backends.gke.pod_groups import PodGroup, WorkloadState
from tpuctl.core.backends.gke.pods import Hardware, Pod
from tpuctl.core.backends.gke.pools import Node
from tpuctl.core.backends.gke.workloads import job_groups, jobset_groups, lws_groups, ray_groups, state_of
from tpuctl.core.base.errors import InputError, NotFoundError, NotReadyError
from tpuctl.core.base.limits import MAX_SLICES
from tpuctl.core.cluster.source import SliceReport
from tpuctl.core.inputs.fields import Field

_OWNERS = {kind.title.lower(): kind for kind in WORKLOADS}
_GROUP_READERS = {JOB: job_groups, JOBSET: jobset_groups, LWS: lws_groups, RAY: ray_groups}
_NAMES_SHOWN = 8


@dataclass
class OwnedPods:
    """A workload's owner, and its pods by name. `is_child` is for a Job of a JobSet."""

    owner: Field | None = None
    pods: dict[str, Field] = field(default_factory=dict)
    is_child: bool = False


class Objects:
    """`is_partial` is for a page that has others after it. An object that is given twice counts once."""

    def __init__(self) -> None:
        self.is_partial = False
        self.owned_pods: dict[tuple[Name, str | None], OwnedPods] = defaultdict(OwnedPods)  # by name and namespace
        self.pools: dict[Name, dict[str, Node]] = defaultdict(dict)
        self.nodes: dict[str, Node] = {}

    def take(self, document: Field, kind: str = "") -> None:
        """Other kinds are passed over. A raw list gives the `kind` of its items, which have none of their own."""
        kind = (document["kind"].optional_text() or kind).lower()
        if not (kind.isascii() and kind.isalnum()):
            raise document["kind"].expected("a kind such as Pod")
        if kind.endswith("list"):
            self.is_partial |= bool(document["metadata"]["continue"])
            for item in document["items"].items():
                self.take(item, kind.removesuffix("list"))
        elif kind == "node":
            self._take_node(document)
        elif kind == "pod":
            self._take_pod(document)
        elif kind in _OWNERS:
            self._owned(document, Name(_OWNERS[kind], _name_in(document["metadata"]["name"]))).owner = document

    def _take_node(self, record: Field) -> None:
        node = Node(record)
        self.nodes[node.name] = node
        if pool := node.labels[POOL.label]:
            self.pools[Name(POOL, _name_in(pool))][node.name] = node

    def _take_pod(self, record: Field) -> None:
        labels, name = record["metadata"]["labels"], record["metadata"]["name"].text()
        for kind in WORKLOADS:
            if owner := labels[kind.label] or (labels["job-name"] if kind is JOB else None):  # as before version 1.27
                self._owned(record, Name(kind, _name_in(owner))).pods[name] = record

    def _owned(self, record: Field, name: Name) -> OwnedPods:
        metadata = record["metadata"]
        owned = self.owned_pods[name, _name_in(metadata["namespace"]) if metadata["namespace"] else None]
        owned.is_child |= name.kind is JOB and bool(metadata["labels"][JOBSET.label])
        return owned


def _name_in(field: Field) -> str:
    """It reaches launch settings and other tools' files."""
    if not is_object_name(name := field.text()):
        raise field.expected("a name of Kubernetes")
    return name


class Workload:
    """`node_of` finds a node by its name. It is asked only where the pods do not say what they run on."""

    def __init__(self, name: Name, owned: OwnedPods, node_of: Callable[[str], Node | None]) -> None:
        self.name = name._replace(parts=())
        self.owner = owned.owner
        self.pods = [Pod(record) for record in owned.pods.values()]
        self._node_of = node_of

    @cached_property
    def pod_groups(self) -> list[PodGroup]:
        """There are none unless it has TPUs."""
        found = _GROUP_READERS[self.name.kind](self.name, self.owner, self.pods)
        if len(found) > MAX_SLICES:
            raise InputError(f"{self.name} is past the limit of {MAX_SLICES:,} slices", "Name its Jobs.")
        return found

    @property
    def has_tpus(self) -> bool:
        """One that does not make sense is taken to, since only those with TPUs are read that far."""
        try:
            return bool(self.pod_groups)
        except (InputError, NotReadyError):
            return True

    @property
    def clusters(self) -> dict[Name, list[PodGroup]]:
        """The pod groups that work together, by the name that chooses them."""
        by_parts: dict[tuple[str, ...], list[PodGroup]] = {}
        for group in self.pod_groups:
            by_parts.setdefault(group.cluster_parts, []).append(group)
        return {
            self.name._replace(parts=each_parts if len(by_parts) > 1 else ()): each
            for each_parts, each in by_parts.items()
        }

    def reports(self, parts: tuple[str, ...]) -> list[SliceReport]:
        name = self.name._replace(parts=parts)
        if not self.pod_groups:
            raise NotFoundError(f"{self.name} asks for no TPUs", WHAT_HAS_TPUS)
        chosen = [group for group in self.pod_groups if group.own_parts[: len(parts)] == parts]
        if not chosen:
            raise NotFoundError(f"there is no {name}", f"It has: {_some(list(self.clusters))}.")
        choices = [
            self.name._replace(parts=each_parts)
            for each_parts in dict.fromkeys(group.cluster_parts for group in chosen)
        ]
        if len(choices) > 1:
            cause = f"{name} has {len(choices)} independent replicas, which are not one cluster"
            raise InputError(cause, f"Name one of them: {_some(choices)}.")
        return [
            each
            for group in chosen
            for each in pod_groups.reports(group, self.hardware(group), str(name), self._overall)
        ]

    def hardware(self, group: PodGroup) -> Hardware:
        """Admission may add to what the template selects, so a pod outranks it. A compute class selects nothing."""
        stated = (group.pods[0][1] if group.pods else group.template).hardware()
        if stated.family and stated.topology:
            return stated
        node = self.node(group)
        if not (node and node.hardware):
            return stated
        own = node.hardware
        return own._replace(chips=stated.chips, topology=stated.topology or own.topology)

    def node(self, group: PodGroup) -> Node | None:
        """One of those that it runs on."""
        name = next(filter(None, (pod.node_name for _, pod in group.pods)), None)
        return self._node_of(name) if name else None

    @cached_property
    def _overall(self) -> WorkloadState | None:
        """A listing asks once for each replica."""
        return state_of(self.owner, self.pods)


def _some(names: Sequence[Name]) -> str:
    rest = f", and so on to {names[-1]}" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(map(str, names[:_NAMES_SHOWN])) + rest
