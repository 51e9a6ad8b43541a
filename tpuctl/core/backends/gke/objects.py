"""Some of a cluster's objects, from kubectl or from files, by workload and node pool, and a workload's slices."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from tpuctl.core.backends.gke import pod_groups
from tpuctl.core.backends.gke.claims import Claims
from tpuctl.core.backends.gke.kinds.described import Described
from tpuctl.core.backends.gke.kinds.jobs import job_groups
from tpuctl.core.backends.gke.kinds.jobsets import jobset_groups
from tpuctl.core.backends.gke.kinds.lws import lws_groups
from tpuctl.core.backends.gke.kinds.parents import planned_child
from tpuctl.core.backends.gke.kinds.ray import ray_groups
from tpuctl.core.backends.gke.kinds.single_pods import deployment_groups, pod_alone
from tpuctl.core.backends.gke.names import (
    CHILD_KINDS,
    DEPLOYMENT,
    JOB,
    JOBSET,
    LWS,
    POD,
    POOL,
    RAY,
    WHAT_HAS_TPUS,
    WORKLOADS,
    Name,
    is_object_name,
)
from tpuctl.core.backends.gke.ownership import Key, OwnedPods, joined, workloads_of
from tpuctl.core.backends.gke.pod_groups import PodGroup, WorkloadState
from tpuctl.core.backends.gke.pods import ALL_CHIPS, Hardware, Pod
from tpuctl.core.backends.gke.pools import Node
from tpuctl.core.backends.gke.readiness import Judge
from tpuctl.core.backends.gke.reasons import Reasons
from tpuctl.core.backends.gke.related import RESOURCES, Related
from tpuctl.core.backends.gke.workloads import state_of
from tpuctl.core.base.errors import InputError, NotFoundError, NotReadyError
from tpuctl.core.base.limits import MAX_SLICES
from tpuctl.core.cluster.source import SliceReport
from tpuctl.core.inputs.fields import Field

_OWNERS = {kind.title.lower(): kind for kind in WORKLOADS}
_GROUP_READERS = {
    JOB: job_groups,
    JOBSET: jobset_groups,
    LWS: lws_groups,
    RAY: ray_groups,
    POD: pod_alone,
    DEPLOYMENT: deployment_groups,
}
_NAMES_SHOWN = 8


class Objects:
    """`is_partial` is for a page that has others after it. An object that is given twice counts once."""

    def __init__(self, related: Related | None = None) -> None:
        self.is_partial = False
        self.related = related or Related()
        self.pools: dict[Name, dict[str, Node]] = defaultdict(dict)
        self._taken: dict[Key, OwnedPods] = {}
        self._joined: dict[Key, OwnedPods] | None = None

    @property
    def nodes(self) -> dict[str, Node]:
        return self.related.nodes

    @property
    def owned_pods(self) -> dict[Key, OwnedPods]:
        """Each workload, by its name and namespace."""
        if self._joined is None:
            self._joined = joined(self._taken)
        return self._joined

    def take(self, document: Field, kind: str = "") -> None:
        """Other kinds are passed over. A raw list gives the `kind` of its items, which have none of their own."""
        kind = (document["kind"].optional_text() or kind).lower()
        if not (kind.isascii() and kind.isalnum()):
            raise document["kind"].expected("a kind such as Pod")
        self._joined = None
        if kind.endswith("list"):
            self.is_partial |= bool(document["metadata"]["continue"])
            for item in document["items"].items():
                self.take(item, kind.removesuffix("list"))
        elif kind == "node":
            self._take_node(document)
        elif kind == "pod":
            self._take_pod(document)
        elif kind in _OWNERS:
            self._take_owner(document, Name(_OWNERS[kind], _name_in(_stated_name(document))))
        elif kind in RESOURCES:
            self.related.records[RESOURCES[kind]].append(document)

    def _take_node(self, record: Field) -> None:
        node = Node(record)
        self.nodes[node.name] = node
        if node.pool and is_object_name(node.pool):
            self.pools[Name(POOL, node.pool)][node.name] = node

    def _take_pod(self, record: Field) -> None:
        name, namespace = _stated_name(record).text(), _namespace_of(record)
        workloads = list(workloads_of(record))
        for workload in workloads:
            owned = self._owned(workload, namespace)
            owned.pods[name] = record
            owned.is_child |= workload.kind is JOB and any(each.kind is JOBSET for each in workloads)
        if is_object_name(name):
            alone = self._owned(Name(POD, name), namespace)
            if record["status"].value:  # else it is a manifest, which gives way to the pod that was made from it
                alone.pods[name] = record
            alone.owner, alone.is_child = alone.pods.get(name, record), bool(workloads)

    def _take_owner(self, record: Field, name: Name) -> None:
        owned = self._owned(name, _namespace_of(record))
        owned.owner = record
        if name.kind is JOB and record["metadata"]["labels"][JOBSET.label]:
            owned.is_child = True
            self.related.records[JOB.resource].append(record)

    def _owned(self, name: Name, namespace: str | None) -> OwnedPods:
        return self._taken.setdefault((name, namespace), OwnedPods(namespace=namespace))


def _stated_name(record: Field) -> Field:
    """A manifest may leave the end of its name to the server."""
    name, start = record["metadata"]["name"], record["metadata"]["generateName"]
    return start.with_value(start.text().rstrip("-")) if start and not name else name


def _namespace_of(record: Field) -> str | None:
    namespace = record["metadata"]["namespace"]
    return _name_in(namespace) if namespace else None


def _name_in(field: Field) -> str:
    """It reaches launch settings and other tools' files."""
    if not is_object_name(name := field.text()):
        raise field.expected("a name of Kubernetes")
    return name


class Workload:
    """One workload of any kind. `notes` say what could not be read.

    `owner` is the object that has the pods. For a RayJob, a RayService or a PathwaysJob that is the child once it can
    be seen, and `parent` is the object that is named.
    """

    def __init__(self, name: Name, owned: OwnedPods, related: Related) -> None:
        self.name = name._replace(parts=())
        self.namespace = owned.namespace
        self.parent = owned.parent
        self.owner = owned.owner or owned.parent
        self.notes: list[str] = []
        self._owned = owned
        self._related = related
        self._claims = Claims(related, owned.namespace)
        self.pods = [Pod(record, self._claims) for record in owned.pods.values()]
        self._reasons = Reasons(related, owned.namespace, self.owner, self.pods)

    @cached_property
    def pod_groups(self) -> list[PodGroup]:
        """There are none unless it has TPUs."""
        name, owner = self._owned.child or self.name, self._owned.owner
        if self.parent and not owner:
            owner = planned_child(self.name, self.parent)
        seen = Described(name, owner, self.pods, self.namespace, self._related, self._claims)
        found = _GROUP_READERS[CHILD_KINDS.get(name.kind, name.kind)](seen)
        if len(found) > MAX_SLICES:
            raise InputError(f"{self.name} is past the limit of {MAX_SLICES:,} slices", "Name its Jobs or its pods.")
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

    @cached_property
    def state(self) -> WorkloadState | None:
        """What holds for all of it, by its parent or by its owner. None where it is left to the pods."""
        for each in filter(None, (self.parent, self._owned.owner)):
            if state := state_of(each, self.pods):
                is_queued = state.state == pod_groups.SUSPENDED and each["spec"]["suspend"].flag()
                return state._replace(reason=self._reasons.in_the_queue(each, state.reason)) if is_queued else state
        return None if self.owner else state_of(None, self.pods)

    @property
    def waiting_reason(self) -> str | None:
        """Why it has not all of its pods running, where anything says."""
        if self.state:
            return self.state.reason if self.state.state == pod_groups.SUSPENDED else None
        for group in self.pod_groups:
            live = {number for number, pod in group.pods if pod.is_live}
            are_too_few = len(live) < (group.size or pod_groups.pod_count(group, self.hardware(group)))
            if reason := self._reasons.for_pods([pod for _, pod in group.pods], group.makers, are_too_few=are_too_few):
                return reason
        return self._reasons.for_pods(self.pods, [(self.name.kind.title, self.name.name)], are_too_few=not self.pods)

    def reports(self, parts: tuple[str, ...]) -> list[SliceReport]:
        name = self.name._replace(parts=parts)
        if not self.pod_groups:
            raise self._without_tpus()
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
        judge = Judge(str(name), self.state, self._related, self._reasons)
        return [each for group in chosen for each in judge.reports(group, self.hardware(group))]

    def hardware(self, group: PodGroup) -> Hardware:
        """Admission may add to what the template selects, so a pod outranks it. A compute class selects nothing."""
        stated = (group.pods[0][1] if group.pods else group.template).hardware()
        if stated.family and stated.topology and stated.chips != ALL_CHIPS:
            return stated
        node = self.node(group)
        if not (node and node.hardware):
            return stated._replace(chips=stated.chips or pod_groups.usual_chips(group, stated))
        own = node.hardware
        return own._replace(chips=stated.chips or own.chips, topology=stated.topology or own.topology)

    def node(self, group: PodGroup) -> Node | None:
        """One of those that it runs on."""
        name = next(filter(None, (pod.node_name for _, pod in group.pods)), None)
        return self._related.node(name) if name else None

    def _without_tpus(self) -> NotFoundError:
        if unread := ", ".join(sorted(self._claims.unread)):
            cause = f"{self.name} asks for no TPUs, unless by the claims that could not be read: {unread}"
            hint = "That takes the output of `kubectl get resourceclaimtemplates,resourceclaims -o json`."
            return NotFoundError(cause, hint)
        if self._owned.child and not self._owned.owner and self._owned.is_child:
            return NotFoundError(f"{self.name} runs on {self._owned.child}, which was not found", WHAT_HAS_TPUS)
        return NotFoundError(f"{self.name} asks for no TPUs", WHAT_HAS_TPUS)


def _some(names: Sequence[Name]) -> str:
    rest = f", and so on to {names[-1]}" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(map(str, names[:_NAMES_SHOWN])) + rest
