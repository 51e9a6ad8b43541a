"""The source for workloads and node pools that are named, and so have to be asked of kubectl."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial

from tpuctl.core.cluster import GKE
from tpuctl.core.cluster.listing import Listing
from tpuctl.core.cluster.model import Tpu
from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.cluster.sources.base import (
    API_OPTIONS,
    Inventory,
    Observation,
    Outcome,
    SliceReport,
    Source,
    check_distinct,
    deleted_report,
)
from tpuctl.core.cluster.sources.kubernetes import crews
from tpuctl.core.cluster.sources.kubernetes.kubectl import Kubectl
from tpuctl.core.cluster.sources.kubernetes.names import POOL, Name, is_object_name, kind_in, meanings
from tpuctl.core.cluster.sources.kubernetes.objects import Family, Objects
from tpuctl.core.cluster.sources.kubernetes.pools import Node, pool_reports
from tpuctl.core.cluster.sources.kubernetes.reading import Workload
from tpuctl.core.cluster.targets import Target
from tpuctl.core.deadline import Deadline
from tpuctl.core.errors import AccessError, InputError, NotFoundError, TpuctlError
from tpuctl.core.inputs.fields import Field
from tpuctl.core.settings import Settings
from tpuctl.core.threads import in_parallel


class KubernetesSource(Source, Inventory):
    """Where the query chose this source, a name may lack its kind. `nodes` are those that the listing saw."""

    takes = "Kubernetes workloads and node pools"
    name = GKE
    is_live = True
    known_states = crews.STATES

    def __init__(self, query: TpuQuery, settings: Settings, deadline: Deadline) -> None:
        self.nodes: set[str] = set()
        self._kubectl = Kubectl(query, settings, deadline)
        self._takes_bare_names = query.source == GKE
        self._seen: dict[Target, Name] = {}  # so that one which disappears is gone, and not merely unknown
        self._notes: set[str] = set()

    def handles(self, target: Target) -> bool:
        is_bare = self._takes_bare_names and not target.is_full_name and is_object_name(target.name)
        return is_bare or kind_in(target.name) is not None

    def ignored_options(self, targets: Sequence[Target]) -> Sequence[str]:
        return (*API_OPTIONS, "project", "zone", "queued_resource")

    def listing(self) -> Listing:
        from tpuctl.core.cluster.sources.kubernetes.inventory import listing_of

        listing, self.nodes = listing_of(self._kubectl)
        return listing

    def observe(self, targets: Sequence[Target]) -> Observation:
        check_distinct(meanings(target.name)[0] for target in targets)
        answers = in_parallel(self._look_at, targets)
        outcomes: list[Outcome] = []
        for answer in answers:
            outcomes += [answer] if isinstance(answer, TpuctlError) else answer
        seen = Observation.of(outcomes, sorted(self._notes))
        check_distinct(worker.name for report in seen.slices for worker in report.tpu.hosts)
        return seen

    def _look_at(self, target: Target) -> list[SliceReport]:
        known = self._seen.get(target)
        names = [known] if known else meanings(target.name)
        answers = dict(zip(names, in_parallel(self._fetch, names), strict=True))
        found = {name: answer for name, answer in answers.items() if not isinstance(answer, TpuctlError)}
        if len(found) > 1:
            raise InputError(f"several have the name {target.name}: {', '.join(map(str, found))}", "Give one of these.")
        for name, read in found.items():
            self._seen[target] = name
            return read()
        errors = [error for error in answers.values() if isinstance(error, TpuctlError)]
        if failure := next((error for error in errors if not isinstance(error, NotFoundError)), None):
            raise failure
        nothing = Tpu(workers=(), name=names[0].name, phase="pending", source=GKE)
        if known:
            return [deleted_report(nothing, known)]
        if len(names) > 1:
            raise NotFoundError(f"no workload or node pool has the name {target.name}", errors[0].hint)
        if names[0].kind is POOL:  # Kubernetes knows a pool only by its nodes
            advice = "Check the name. If the pool is scaled to zero or waits for capacity, add `wait=True`."
            return [SliceReport(nothing, str(errors[0]), advice, exists=False)]
        raise errors[0]

    def _fetch(self, name: Name) -> Callable[[], list[SliceReport]]:
        """What reads its slices, if it exists. Nodes are not needed for a workload, since they may be forbidden."""
        kubectl, objects, selector = self._kubectl, Objects(), f"{name.kind.label}={name.name}"
        if name.kind is POOL:
            objects.take(kubectl.get(POOL.resource, selector=selector))
            if not objects.nodes:
                raise NotFoundError(f"{name} has no nodes")
            return partial(pool_reports, name, list(objects.nodes.values()))
        calls = [
            partial(kubectl.get, name.kind.resource, name=name.name),
            partial(kubectl.get, "pods", selector=selector),
        ]
        owner, pods = in_parallel(lambda call: call(), calls)
        if isinstance(owner, TpuctlError) and not isinstance(owner, AccessError):
            raise owner
        if isinstance(pods, TpuctlError):
            raise pods
        for document in (owner, pods):
            if isinstance(document, Field):
                objects.take(document)
        families = (family for (each, _), family in objects.families.items() if each == name._replace(parts=()))
        family = next(families, Family())
        if isinstance(owner, AccessError):
            if not family.pods:
                raise owner
            self._notes.add(f"only the labels of its pods say how many {name} should have: {owner}")
        return partial(Workload(name, family, cache(partial(_node, kubectl))).reports, name.parts)


def _node(kubectl: Kubectl, name: str) -> Node | None:
    with suppress(AccessError, NotFoundError):
        return Node(kubectl.get("nodes", name=name)) if is_object_name(name) else None
    return None
