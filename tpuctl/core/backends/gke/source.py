"""The source for workloads and node pools that are named, and so have to be asked of kubectl."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial

from tpuctl.core.backends.context import Context
from tpuctl.core.backends.gke import pod_groups
from tpuctl.core.backends.gke.kubectl import Kubectl
from tpuctl.core.backends.gke.names import POOL, Name, is_object_name, kind_in, meanings
from tpuctl.core.backends.gke.objects import Objects, OwnedPods, Workload
from tpuctl.core.backends.gke.pools import Node, pool_reports
from tpuctl.core.base.errors import AccessError, InputError, NotFoundError, TpuctlError
from tpuctl.core.base.threads import in_parallel
from tpuctl.core.cluster import GKE
from tpuctl.core.cluster.listing import Listing
from tpuctl.core.cluster.model import Tpu
from tpuctl.core.cluster.source import (
    API_OPTIONS,
    Inventory,
    Observation,
    SliceOrError,
    SliceReport,
    Source,
    check_distinct,
    deleted_report,
)
from tpuctl.core.cluster.targets import Target
from tpuctl.core.inputs.fields import Field


class GkeSource(Source, Inventory):
    """Where the query chose this source, a name may lack its kind. `nodes` are those that the listing saw."""

    takes = "Kubernetes workloads and node pools"
    name = GKE
    is_live = True
    known_states = pod_groups.STATES

    def __init__(self, context: Context) -> None:
        self.nodes: set[str] = set()
        self._kubectl = Kubectl(context.query, context.settings, context.deadline)
        self._takes_bare_names = context.query.source == GKE
        self._seen: dict[Target, Name] = {}  # so that one which disappears is gone, and not merely unknown
        self._notes: set[str] = set()

    def handles(self, target: Target) -> bool:
        is_bare = self._takes_bare_names and not target.is_full_name and is_object_name(target.name)
        return is_bare or kind_in(target.name) is not None

    def ignored_options(self, targets: Sequence[Target]) -> Sequence[str]:
        return (*API_OPTIONS, "project", "zone", "queued_resource")

    def listing(self) -> Listing:
        from tpuctl.core.backends.gke.inventory import listing_of

        listing, self.nodes = listing_of(self._kubectl)
        return listing

    def observe(self, targets: Sequence[Target]) -> Observation:
        check_distinct(meanings(target.name)[0] for target in targets)
        answers = in_parallel(self._look_at, targets)
        outcomes: list[SliceOrError] = []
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
        found = (owned for (each, _), owned in objects.owned_pods.items() if each == name._replace(parts=()))
        owned = next(found, OwnedPods())
        if isinstance(owner, AccessError):
            if not owned.pods:
                raise owner
            self._notes.add(f"only the labels of its pods say how many {name} should have: {owner}")
        return partial(Workload(name, owned, cache(partial(_node, kubectl))).reports, name.parts)


def _node(kubectl: Kubectl, name: str) -> Node | None:
    with suppress(AccessError, NotFoundError):
        return Node(kubectl.get("nodes", name=name)) if is_object_name(name) else None
    return None
