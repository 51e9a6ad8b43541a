"""Pod groups: the pods that a controller numbers together, and the slices that those make.

A pod group is a Job, one Job of a JobSet, a group of a LeaderWorkerSet, or a replica of a Ray group. Its size comes
from its owner or from labels, and never from counting pods. It is nearly always one slice. But eight pods that each ask
for a whole 2x2 are eight slices of one host, and a LeaderWorkerSet can cut a group into subgroups.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tpuctl.core.backends.gke.pods import Hardware, Pod, Template
from tpuctl.core.base.errors import InputError, coming_from, counted
from tpuctl.core.base.limits import MAX_SLICES
from tpuctl.core.cluster import GKE
from tpuctl.core.cluster.model import Status, Tpu, phase_of
from tpuctl.core.cluster.source import SliceReport
from tpuctl.core.hardware.gke import type_of
from tpuctl.core.hardware.topology import parse_topology

STATES: dict[str, Status] = {
    "RUNNING": "ready",
    "PENDING": "provisioning",
    "SUSPENDED": "waiting",
    "FAILED": "dead",
    "COMPLETED": "dead",
    "DELETING": "deleting",
}
RUNNING, PENDING, SUSPENDED, FAILED, COMPLETED, DELETING = STATES


class WorkloadState(NamedTuple):
    """What holds for all of a workload, whatever its pods are doing."""

    state: str
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class PodGroup:
    """`own_parts` follow a workload's name to choose just this group, and `cluster_parts` to choose its cluster."""

    name: str
    size: int | None  # None where only the topology tells
    template: Template
    pods: Sequence[tuple[int, Pod]]  # each with its number
    own_parts: tuple[str, ...] = ()
    cluster_parts: tuple[str, ...] = ()
    slice_size: int | None = None  # where it is cut into several
    is_in_multislice: bool = False
    are_hosts_separate: bool = False  # so pods that are each a whole slice do not work together
    first_port: int = 8471


def bare_slice(name: str, hardware: Hardware, state: str) -> Tpu:
    """With no workers."""
    with coming_from(name):
        chips = parse_topology(hardware.topology, None).chips if hardware.topology else None
    return Tpu(
        workers=(),
        name=name,
        state=state,
        phase=phase_of(STATES[state]),
        accelerator_type=type_of((hardware.family or "").lower(), chips),
        topology=hardware.topology and hardware.topology.lower(),
        spot=hardware.tier == "spot",
        vm_metadata="incomplete",
        source=GKE,
        chips_per_host=hardware.chips,
    )


def hosts_in(hardware: Hardware) -> int | None:
    """Those of one slice, if its topology is known."""
    return max(1, parse_topology(hardware.topology, None).chips // hardware.chips) if hardware.topology else None


def pod_count(group: PodGroup, hardware: Hardware) -> int:
    return group.size or max(hosts_in(hardware) or 1, *(number + 1 for number, _ in group.pods), 1)


def reports(group: PodGroup, hardware: Hardware, subject: str, overall: WorkloadState | None) -> list[SliceReport]:
    """One for each slice. `subject` is what messages call the workload."""
    whole = replace(bare_slice(group.name, hardware, PENDING), is_in_multislice=group.is_in_multislice)
    size = pod_count(group, hardware)
    hosts = hosts_in(hardware) or group.slice_size or size
    if size > hosts and hosts not in (1, group.slice_size):
        cause = f"{subject} has {size} pods with TPUs in {group.name}, but a slice of {hardware.topology} takes {hosts}"
        raise InputError(cause, "Give each slice a Job of its own, as a JobSet does.")
    count = -(-size // hosts)
    if count > MAX_SLICES:
        raise InputError(f"{subject} is past the limit of {MAX_SLICES:,} slices", "Name a part of it.")
    by_number: dict[int, list[Pod]] = defaultdict(list)
    for number, pod in group.pods:
        by_number[number].append(pod)
    found = []
    for index in range(count):
        tpu = (
            replace(whole, name=f"{group.name}-{index}", stands_alone=group.are_hosts_separate) if count > 1 else whole
        )
        if overall:
            found.append(_unready(tpu, overall.state, f"{subject} is {overall.state}", overall.reason))
        else:
            by_index = {number: by_number[number] for number in range(index * hosts, (index + 1) * hosts)}
            where = subject if tpu.name == subject.split("/")[1] else f"{tpu.name} of {subject}"
            found.append(_slice_report(tpu, by_index, where, group.first_port, size))
    return found


def _slice_report(tpu: Tpu, by_index: Mapping[int, list[Pod]], subject: str, first_port: int, size: int) -> SliceReport:
    """It is ready when each number has exactly one live pod, and that one runs."""
    live = {number: [pod for pod in pods if pod.is_live] for number, pods in by_index.items()}
    for number, pods in by_index.items():
        finished = [pod.name for pod in pods if pod.phase == "SUCCEEDED" and not pod.is_terminating]
        if finished and not live[number]:  # a Job replaces only a pod that failed
            return _unready(tpu, COMPLETED, f"{subject} is {COMPLETED} in part", f"pod {finished[0]} has finished")
    running = [pods[0] for pods in live.values() if len(pods) == 1 and pods[0].is_running]
    if len(running) < len(by_index):
        news = f"{subject} is {PENDING}, with {len(running)} of {counted(len(by_index), 'pod')} running"
        if max(by_index) >= size:
            return _unready(tpu, PENDING, news, f"it asks for only {size}, so it is a partial cluster")
        twice = (f"two pods have the index {number}" for number, pods in live.items() if len(pods) > 1)
        reasons = (pod.waiting_reason for pods in live.values() for pod in pods if not pod.is_running)
        return _unready(tpu, PENDING, news, next(twice, None) or next(filter(None, reasons), None))
    symptoms = tuple(filter(None, (pod.disruption for pod in running)))
    tpu = replace(
        tpu,
        workers=tuple(worker for host, pod in enumerate(running) for worker in pod.workers(host, first_port)),
        processes_per_host=len(running[0].containers),
        state=RUNNING,
        phase="ready",
        health="DISRUPTED" if symptoms else None,
        symptoms=symptoms,
    )
    if len(tpu.workers) != len(running) * tpu.processes_per_host:
        raise InputError(f"the pods of {subject} differ in how many containers have TPUs", "Give each pod as many.")
    return SliceReport(tpu, ": ".join([f"{subject} is {RUNNING}", *symptoms[:1]]))


def _unready(tpu: Tpu, state: str, news: str, reason: str | None) -> SliceReport:
    phase = phase_of(STATES[state])
    advice = "Waiting will not help: `kubectl describe` says more, and it has to be submitted again."
    condition = f"{news}: {reason}" if reason else news
    return SliceReport(replace(tpu, state=state, phase=phase), condition, advice if phase == "gone" else "")
