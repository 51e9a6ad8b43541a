"""The slices that a pod group makes, and whether each is ready."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from tpuctl.core.backends.gke.pod_groups import (
    COMPLETED,
    FAILED,
    PENDING,
    RUNNING,
    STATES,
    PodGroup,
    WorkloadState,
    bare_slice,
    hosts_in,
    pod_count,
)
from tpuctl.core.backends.gke.pods import Hardware, Pod
from tpuctl.core.backends.gke.pools import Node
from tpuctl.core.backends.gke.reasons import Reasons
from tpuctl.core.backends.gke.related import Related
from tpuctl.core.base.errors import InputError, command, counted
from tpuctl.core.base.limits import MAX_SLICES
from tpuctl.core.cluster.model import Tpu, phase_of
from tpuctl.core.cluster.source import SliceReport

_MANY_HOSTS = 64  # from which a pool is likely to have more nodes than all the others of its topology
_KEEP_IN_ONE_POOL = (
    "Submit it again with a selector for one pool, a pod affinity over cloud.google.com/gke-nodepool, or JobSet's "
    "exclusive-topology annotation."
)


@dataclass(frozen=True)
class Judge:
    """For the groups of one workload. `subject` is what messages call that, and `overall` holds for all of it."""

    subject: str
    overall: WorkloadState | None
    related: Related
    reasons: Reasons

    def reports(self, group: PodGroup, hardware: Hardware) -> list[SliceReport]:
        """One for each slice."""
        whole = bare_slice(group.name, hardware, PENDING)
        whole = replace(whole, is_in_multislice=group.is_in_multislice, stands_alone=group.stands_alone)
        count, hosts = self._shape(group, hardware)
        by_number: dict[int, list[Pod]] = defaultdict(list)
        for number, pod in group.pods:
            by_number[number].append(pod)
        found = []
        for index in range(count):
            tpu = whole
            if count > 1:
                tpu = replace(whole, name=f"{group.name}-{index}", stands_alone=group.are_hosts_separate)
            if overall := self.overall:
                found.append(self._unready(tpu, overall.state, f"{self.subject} is {overall.state}", overall.reason))
            else:
                by_index = {number: by_number[number] for number in range(index * hosts, (index + 1) * hosts)}
                found.append(self._report(tpu, group, by_index))
        return found

    def _shape(self, group: PodGroup, hardware: Hardware) -> tuple[int, int]:
        """How many slices it makes, and the hosts of each."""
        size = pod_count(group, hardware)
        hosts = hosts_in(hardware) or group.slice_size or size
        are_too_many = size > hosts and hosts not in (1, group.slice_size)
        if are_too_many or (group.size and hardware.topology and size % hosts):
            where = "" if self._is_all(group.name) else f" in {group.name}"
            cause = f"{self.subject} has {counted(size, 'pod')} with TPUs{where}"
            hint = "Give each slice a Job of its own, as a JobSet does."
            if not are_too_many:
                hint = f"Name or submit a workload with {hosts} numbered pods for each slice, or a smaller topology."
            raise InputError(f"{cause}, but a slice of {hardware.topology} takes {hosts}", hint)
        count = -(-size // hosts)
        if count > MAX_SLICES:
            raise InputError(f"{self.subject} is past the limit of {MAX_SLICES:,} slices", "Name a part of it.")
        return count, hosts

    def _is_all(self, name: str | None) -> bool:
        return name == self.subject.split("/")[1]

    def _report(self, tpu: Tpu, group: PodGroup, by_index: Mapping[int, list[Pod]]) -> SliceReport:
        """It is ready when each number has exactly one live pod, and that one runs on a node that answers."""
        subject = self.subject if self._is_all(tpu.name) else f"{tpu.name} of {self.subject}"
        live = {number: [pod for pod in pods if pod.is_live] for number, pods in by_index.items()}
        running = [pods[0] for pods in live.values() if len(pods) == 1 and pods[0].is_running]
        if len(running) < len(by_index):
            if ending := None if group.are_pods_replaced else _ending(group, by_index):
                return self._unready(tpu, ending.state, f"{subject} is {ending.state} in part", ending.reason)
            news = f"{subject} is {PENDING}, with {len(running)} of {counted(len(by_index), 'pod')} running"
            twice = (f"two pods have the index {number}" for number, pods in live.items() if len(pods) > 1)
            pods = [pod for each in by_index.values() for pod in each]
            reason = next(twice, None) or self.reasons.for_pods(pods, group.makers, are_too_few=not all(live.values()))
            return self._unready(tpu, PENDING, news, reason)
        nodes = self._nodes(running)
        for pod, node in zip(running, nodes, strict=True):
            if node.is_down if node else not pod.is_ready and pod.seems_stranded:
                lost = f"the node {pod.node_name} of pod {pod.name}" if pod.node_name else f"the node of pod {pod.name}"
                return self._unready(tpu, PENDING, f"{subject} is {PENDING}", f"{lost} is not Ready")
        pools = {node.pool for node in nodes if node and not node.is_connected_later} - {None}
        if len(pools) > 1 and not running[0].may_span_pools:
            cause = f"the pods of {subject} are in {len(pools)} node pools, and so are no slice"
            raise InputError(f"{cause}: {', '.join(sorted(map(str, pools)))}", _KEEP_IN_ONE_POOL)
        return _ready(tpu, subject, running, group.first_port)

    def _unready(self, tpu: Tpu, state: str, news: str, reason: str | None) -> SliceReport:
        phase = phase_of(STATES[state])
        describe = command("kubectl", "describe", "/".join(self.subject.split("/")[:2]))
        advice = f"Waiting will not help: {describe} says more, and it has to be submitted again."
        condition = f"{news}: {reason}" if reason else news
        return SliceReport(replace(tpu, state=state, phase=phase), condition, advice if phase == "gone" else "")

    def _nodes(self, pods: Sequence[Pod]) -> list[Node | None]:
        """That of each pod, or None. Pods that are Ready show that their nodes answer, which leaves only the pools."""
        first = pods[0]
        if not self.related.are_nodes_at_hand and all(pod.is_ready for pod in pods):
            if len(pods) == 1 or first.is_kept_in_one_pool or first.may_span_pools:
                return [None] * len(pods)
            if len(pods) >= _MANY_HOSTS and len(self.related.nodes) <= 1 and first.node_name:
                node = self.related.node(first.node_name)
                known = self.related.nodes_outside(node) if node and node.pool else {}
                return [known.get(pod.node_name or "") for pod in pods]
        return [self.related.node(name) if (name := pod.node_name) else None for pod in pods]


def _ending(group: PodGroup, by_index: Mapping[int, list[Pod]]) -> WorkloadState | None:
    """A Job replaces only a pod that has failed as a whole, and another container may keep one from that."""
    for pods in by_index.values():
        live = [pod for pod in pods if pod.is_live]
        if len(live) == 1 and live[0].phase == "RUNNING" and (final := live[0].final_exit):
            return WorkloadState(FAILED if final[0] else COMPLETED, f"{final[1]}, and will not be started again")
        if live:
            continue
        if finished := [pod.name for pod in pods if pod.phase == "SUCCEEDED" and not pod.is_terminating]:
            return WorkloadState(COMPLETED, f"pod {finished[0]} has finished")
    missing = [number for number, pods in by_index.items() if not any(pod.is_live for pod in pods)]
    for done in group.completed() if missing else ():
        if (first := next((number for number in missing if number in done), None)) is not None:
            return WorkloadState(COMPLETED, f"the pod of index {first} has finished, and nothing will replace it")
    return None


def _ready(tpu: Tpu, subject: str, pods: Sequence[Pod], first_port: int) -> SliceReport:
    symptoms = tuple(filter(None, (pod.disruption for pod in pods)))
    tpu = replace(
        tpu,
        workers=tuple(worker for host, pod in enumerate(pods) for worker in pod.workers(host, first_port)),
        processes_per_host=len(pods[0].containers),
        state=RUNNING,
        phase="ready",
        health="DISRUPTED" if symptoms else None,
        symptoms=symptoms,
    )
    if len(tpu.workers) != len(pods) * tpu.processes_per_host:
        raise InputError(f"the pods of {subject} differ in how many containers have TPUs", "Give each pod as many.")
    return SliceReport(tpu, ": ".join([f"{subject} is {RUNNING}", *symptoms[:1]]))
