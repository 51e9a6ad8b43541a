"""Choosing among the workloads and node pools in what kubectl saved."""

from collections.abc import Iterator, Sequence
from functools import cache, partial

from tpuctl.core.backends.gke.names import Name, in_turns, meanings
from tpuctl.core.backends.gke.objects import Objects, Workload
from tpuctl.core.backends.gke.pod_groups import PENDING
from tpuctl.core.backends.gke.pools import hardware_of, pool_reports
from tpuctl.core.base.errors import InputError
from tpuctl.core.cluster import GKE
from tpuctl.core.cluster.model import Tpu, with_assumed_topology
from tpuctl.core.cluster.source import SavedTpu, SliceReport
from tpuctl.core.cluster.targets import Target


class SavedObjects(Objects):
    """`namespace` is the caller's own, and leaves out the workloads of any other."""

    def __init__(self, namespace: str | None) -> None:
        super().__init__()
        self._namespace = namespace and namespace.strip()
        self._read = cache(self._read_workload)  # one is read to choose it, and again for its slices

    def named(self, text: str) -> list[SavedTpu]:
        """All that a name may mean. What has no TPUs counts only if nothing else does."""
        without_tpus: list[SavedTpu] = []
        for turn in in_turns(meanings(text)):
            found = [each for name in turn for each in self._called(name)]
            if with_tpus := [tpu for tpu, has_tpus in found if has_tpus]:
                return with_tpus
            without_tpus += [tpu for tpu, _ in found]
        return without_tpus[:1]

    def with_tpus(self) -> list[SavedTpu]:
        """The workloads, or if there are none, the node pools: the same chips are in both."""
        workloads = [
            self._workload(name, namespace)
            for (name, namespace), owned in self.owned_pods.items()
            if self._is_wanted(namespace) and not owned.is_child and self._read(name, namespace).has_tpus
        ]
        return workloads or [self._pool(name) for name, nodes in self.pools.items() if hardware_of(nodes.values())]

    def _called(self, name: Name) -> Iterator[tuple[SavedTpu, bool]]:
        """Each with whether it has TPUs."""
        if name in self.pools:
            yield self._pool(name), hardware_of(self.pools[name].values()) is not None
        for each, namespace in self.owned_pods:
            if each == name._replace(parts=()) and self._is_wanted(namespace):
                yield self._workload(name, namespace), self._read(each, namespace).has_tpus

    def _is_wanted(self, namespace: str | None) -> bool:
        return not (self._namespace and namespace) or namespace == self._namespace

    def _read_workload(self, name: Name, namespace: str | None) -> Workload:
        return Workload(name, self.owned_pods[name, namespace], self.related)

    def _pool(self, name: Name) -> SavedTpu:
        return SavedTpu(Target(name.name), str(name), GKE, partial(pool_reports, name, list(self.pools[name].values())))

    def _workload(self, name: Name, namespace: str | None) -> SavedTpu:
        whole = name._replace(parts=())

        def reports() -> list[SliceReport]:
            return self._read(whole, namespace).reports(name.parts)

        def read() -> Sequence[SliceReport]:
            found = reports()
            lacks_pods = found[0].tpu.state == PENDING and not any(each.pods for each in self.owned_pods.values())
            if lacks_pods and not self._read(whole, namespace).waiting_reason:
                cause = f"{name} is described, but none of its pods, which have the addresses"
                raise InputError(cause, "Add the output of `kubectl get pods -o json` to `from_file`.")
            return found

        def plan() -> Sequence[Tpu]:
            if self.owned_pods[whole, namespace].pods:
                return []
            slices = [with_assumed_topology(report.tpu) for report in reports()]
            return [] if any(tpu.phase == "gone" for tpu in slices) else slices

        full_name = f"{name} in the namespace {namespace}" if namespace else str(name)
        return SavedTpu(Target(name.name), full_name, GKE, read, plan)
