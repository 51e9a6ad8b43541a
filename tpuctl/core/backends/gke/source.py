"""The source for workloads and node pools that are named, and so have to be asked of kubectl."""

from collections.abc import Sequence

from tpuctl.core.backends.context import Context
from tpuctl.core.backends.gke import pod_groups
from tpuctl.core.backends.gke.kubectl import Kubectl
from tpuctl.core.backends.gke.live import fetch_workload
from tpuctl.core.backends.gke.names import POOL, Name, in_turns, is_object_name, kind_in, meanings
from tpuctl.core.backends.gke.objects import Objects, Workload
from tpuctl.core.backends.gke.pools import Node, hardware_of, pool_reports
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

_Found = Workload | list[Node]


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
        self._names: dict[str | None, Name] = {}  # by slice
        self._notes: set[str] = set()

    def handles(self, target: Target) -> bool:
        is_bare = self._takes_bare_names and not target.is_full_name and is_object_name(target.name)
        return is_bare or kind_in(target.name) is not None

    def ignored_options(self, targets: Sequence[Target]) -> Sequence[str]:
        return (*API_OPTIONS, "project", "zone", "queued_resource")

    def listing(self, *, all_namespaces: bool = False) -> Listing:
        from tpuctl.core.backends.gke.inventory import listing_of

        listing, self.nodes = listing_of(self._kubectl, all_namespaces=all_namespaces)
        return listing

    def listing_of_all_namespaces(self) -> Listing:
        return self.listing(all_namespaces=True)

    def observe(self, targets: Sequence[Target]) -> Observation:
        check_distinct(meanings(target.name)[0] for target in targets)
        answers = in_parallel(self._look_at, targets)
        outcomes: list[SliceOrError] = []
        for answer in answers:
            outcomes += [answer] if isinstance(answer, TpuctlError) else answer
        seen = Observation.of(outcomes, sorted(self._notes))
        check_distinct(worker.name for report in seen.slices for worker in report.tpu.hosts)
        return seen

    def name_of(self, target: Target) -> Name:
        """One that has its kind is not looked for."""
        if len(names := meanings(target.name)) > 1:
            self._look_at(target)
            return self._seen[target]
        return names[0]

    def full_name(self, tpu: Tpu) -> str:
        return str(self._names[tpu.name])

    def _look_at(self, target: Target) -> list[SliceReport]:
        known = self._seen.get(target)
        names = [known] if known else meanings(target.name)
        found, errors = self._search(names)
        if len(found) > 1:
            raise InputError(f"several have the name {target.name}: {', '.join(map(str, found))}", "Give one of these.")
        for name, answer in found.items():
            self._seen[target] = name
            if not isinstance(answer, Workload):
                return pool_reports(name, answer)
            self._notes.update(answer.notes)
            reports = answer.reports(name.parts)
            self._names |= {report.tpu.name: name for report in reports}
            return reports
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

    def _search(self, names: Sequence[Name]) -> tuple[dict[Name, _Found], list[TpuctlError]]:
        """Those that exist, and why the others were not found. What has no TPUs counts only if nothing else does."""
        found: dict[Name, _Found] = {}
        errors: list[TpuctlError] = []
        for turn in in_turns(names):
            for name, answer in zip(turn, in_parallel(self._fetch, turn), strict=True):
                if isinstance(answer, TpuctlError):
                    errors.append(answer)
                else:
                    found[name] = answer
            if with_tpus := {name: each for name, each in found.items() if _has_tpus(each)}:
                return with_tpus, errors
            if not all(isinstance(error, (NotFoundError, AccessError)) for error in errors):
                return {}, errors  # the one that is meant may be among those that did not answer
        return dict(list(found.items())[:1]), errors

    def _fetch(self, name: Name) -> _Found:
        if name.kind is not POOL:
            return fetch_workload(self._kubectl, name)
        objects = Objects()
        objects.take(self._kubectl.get(POOL.resource, selector=f"{POOL.label}={name.name}"))
        if not objects.nodes:
            raise NotFoundError(f"{name} has no nodes")
        return list(objects.nodes.values())


def _has_tpus(found: _Found) -> bool:
    return found.has_tpus if isinstance(found, Workload) else hardware_of(found) is not None
