"""Crews: the pods that a controller numbers together, and the slices that those make.

A crew is a Job, one Job of a JobSet, a group of a LeaderWorkerSet, or a replica of a Ray group. Its size comes from its
owner or from labels, and never from counting pods. It is nearly always one slice. But eight pods that each ask for a
whole 2x2 are eight slices of one host, and a LeaderWorkerSet can cut a group into subgroups.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tpuctl.core.cluster import GKE
from tpuctl.core.cluster.model import Phase, Tpu
from tpuctl.core.cluster.sources.base import SliceReport
from tpuctl.core.cluster.sources.kubernetes.pods import Hardware, Pod, Template
from tpuctl.core.errors import InputError, coming_from, counted
from tpuctl.core.hardware.gke import type_of
from tpuctl.core.hardware.topology import parse_topology
from tpuctl.core.limits import MAX_SLICES

RUNNING, PENDING, SUSPENDED, FAILED, COMPLETED, DELETING = STATES = (
    "RUNNING",
    "PENDING",
    "SUSPENDED",
    "FAILED",
    "COMPLETED",
    "DELETING",
)
_PHASES: dict[str, Phase] = {RUNNING: "ready", PENDING: "pending", SUSPENDED: "pending"}


class Standing(NamedTuple):
    """What holds for all of a workload, whatever its pods are doing."""

    state: str
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class Crew:
    """`address` is the parts of the name that chooses just this crew, and `joint` of the one for its whole cluster."""

    name: str
    size: int | None  # None where only the topology tells
    template: Template
    pods: Sequence[tuple[int, Pod]]  # each with its number
    address: tuple[str, ...] = ()
    joint: tuple[str, ...] = ()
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
        phase=_PHASES.get(state, "gone"),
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


def pod_count(crew: Crew, hardware: Hardware) -> int:
    return crew.size or max(hosts_in(hardware) or 1, *(number + 1 for number, _ in crew.pods), 1)


def reports(crew: Crew, hardware: Hardware, subject: str, standing: Standing | None) -> list[SliceReport]:
    """One for each slice. `subject` is what messages call the workload."""
    whole = replace(bare_slice(crew.name, hardware, PENDING), is_in_multislice=crew.is_in_multislice)
    size = pod_count(crew, hardware)
    hosts = hosts_in(hardware) or crew.slice_size or size
    if size > hosts and hosts not in (1, crew.slice_size):
        cause = f"{subject} has {size} pods with TPUs in {crew.name}, but a slice of {hardware.topology} takes {hosts}"
        raise InputError(cause, "Give each slice a Job of its own, as a JobSet does.")
    count = -(-size // hosts)
    if count > MAX_SLICES:
        raise InputError(f"{subject} is past the limit of {MAX_SLICES:,} slices", "Name a part of it.")
    by_number: dict[int, list[Pod]] = defaultdict(list)
    for number, pod in crew.pods:
        by_number[number].append(pod)
    found = []
    for index in range(count):
        tpu = replace(whole, name=f"{crew.name}-{index}", stands_alone=crew.are_hosts_separate) if count > 1 else whole
        if standing:
            found.append(_unready(tpu, standing.state, f"{subject} is {standing.state}", standing.reason))
        else:
            seats = {number: by_number[number] for number in range(index * hosts, (index + 1) * hosts)}
            where = subject if tpu.name == subject.split("/")[1] else f"{tpu.name} of {subject}"
            found.append(_slice_report(tpu, seats, where, crew.first_port, size))
    return found


def _slice_report(tpu: Tpu, seats: Mapping[int, list[Pod]], subject: str, first_port: int, size: int) -> SliceReport:
    """It is ready when each number has exactly one live pod, and that one runs."""
    live = {number: [pod for pod in pods if pod.is_live] for number, pods in seats.items()}
    for number, pods in seats.items():
        finished = [pod.name for pod in pods if pod.phase == "SUCCEEDED" and not pod.is_terminating]
        if finished and not live[number]:  # a Job replaces only a pod that failed
            return _unready(tpu, COMPLETED, f"{subject} is {COMPLETED} in part", f"pod {finished[0]} has finished")
    running = [pods[0] for pods in live.values() if len(pods) == 1 and pods[0].is_running]
    if len(running) < len(seats):
        news = f"{subject} is {PENDING}, with {len(running)} of {counted(len(seats), 'pod')} running"
        if max(seats) >= size:
            return _unready(tpu, PENDING, news, f"it asks for only {size}, so it is a partial cluster")
        twice = (f"two pods have the index {number}" for number, pods in live.items() if len(pods) > 1)
        hindrances = (pod.hindrance for pods in live.values() for pod in pods if not pod.is_running)
        return _unready(tpu, PENDING, news, next(twice, None) or next(filter(None, hindrances), None))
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
    phase = _PHASES.get(state, "gone")
    advice = "Waiting will not help: `kubectl describe` says more, and it has to be submitted again."
    condition = f"{news}: {reason}" if reason else news
    return SliceReport(replace(tpu, state=state, phase=phase), condition, advice if phase == "gone" else "")
