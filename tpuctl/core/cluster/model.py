"""A cluster, its TPUs and their workers, in terms that belong to no one source."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from tpuctl.core.base import arguments
from tpuctl.core.base.errors import InputError, coming_from, counted
from tpuctl.core.base.frozen import FrozenDict
from tpuctl.core.cluster import COORDINATOR_PORT, WORKER_PORT
from tpuctl.core.hardware import runtime_vars
from tpuctl.core.hardware.catalog import Accelerator, find_accelerator
from tpuctl.core.hardware.generations import Shape
from tpuctl.core.hardware.topology import usual_topology

# What a backend's own state comes to. Each backend has one table that says so.
Status = Literal[
    "new",  # the API has not said yet whether it will be granted
    "waiting",  # it is in a queue
    "provisioning",  # it was granted, and is being made
    "partial",  # it takes several writes to make or delete, and only some of its parts exist
    "ready",
    "degraded",  # it was made, and may come back by itself: repair, maintenance, or a slice that cannot be seen
    "stopped",  # it stays as it is until somebody starts it
    "unknown",  # its state is new to us or says too little, and so is a reason for nothing
    "terminating",  # its machines are being taken away
    "dead",  # it will never run again, and holds quota
    "deleting",
]
LIVE: tuple[Status, ...] = ("new", "waiting", "provisioning", "ready", "degraded")
OVER: tuple[Status, ...] = ("partial", "terminating", "dead", "deleting")
Phase = Literal["ready", "pending", "stopped", "gone"]  # the public summary of a status
# What the metadata of a slice's hosts is worth to a framework, which asks it before any variable unless told not to:
#   complete    it has all that any framework asks
#   incomplete  it lacks what torch_xla asks, as in a pod or on Compute Engine
#   contrary    it lists other workers than the job's, or the same in another order
VmMetadata = Literal["complete", "incomplete", "contrary"]
WorkerOrder = Literal["reported", "assumed"]  # which is by name, where a source gives none


def phase_of(status: Status) -> Phase:
    """What is pending may become ready by itself, and what is gone never will."""
    return (
        "gone" if status in OVER else "ready" if status == "ready" else "stopped" if status == "stopped" else "pending"
    )


def check_ranks(ranks: Iterable[int], count: int, *, first: int = 0, is_a_bound: bool = False) -> None:
    """Among `count` workers; or if that `is_a_bound`, among at most so many."""
    for rank in sorted(ranks, reverse=True):
        if not 0 <= rank - first < count:
            cause = f"there is no rank {rank} among {'at most ' if is_a_bound else ''}{counted(count, 'worker')}"
            raise InputError(cause, f"The ranks are {first} to {first + count - 1}, counted across all the slices.")


def host_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_healthy(health: str | None) -> bool:
    """Many sources say nothing about health, and that is no fault."""
    return health in (None, "HEALTHY")


@dataclass(frozen=True)
class Worker:
    """A process of a job, which nearly always has a host to itself.

    `worker` counts within a slice, and `rank` across all of them. `process_port` is the runtime's and
    `megascale_port` the one between slices, if a pod sets them. `name` is that of its VM, pod or node, and `hostname`
    is a pod's name in its cluster's DNS.
    """

    worker: int
    rank: int
    internal_ip: str
    external_ip: str | None = None
    port: int = WORKER_PORT
    process_port: int | None = None
    name: str | None = None
    hostname: str | None = None
    megascale_port: int | None = None

    @property
    def endpoint(self) -> str:
        return host_port(self.internal_ip, self.port)


@dataclass(frozen=True, kw_only=True)
class Tpu:
    """One slice, as a source describes it. What the source does not say is None.

    `state` is the source's own word, and `phase` what that means. The type and topology are kept as text because a
    TPU may be newer than the catalog; `accelerator()` gives the hardware that they stand for.
    """

    workers: tuple[Worker, ...]
    name: str | None = None
    project: str | None = None
    zone: str | None = None
    state: str | None = None
    health: str | None = None
    accelerator_type: str | None = None
    topology: str | None = None
    symptoms: tuple[str, ...] = ()
    spot: bool = False
    maintenance: str | None = None
    labels: Mapping[str, str] = field(default_factory=FrozenDict)
    geometry: Mapping[str, str] = field(default_factory=FrozenDict)  # the runtime's variables, to be passed on
    phase: Phase = "ready"
    is_topology_assumed: bool = False  # the source gave none, so it is the type's default
    reported_wrap: tuple[bool, ...] | None = None
    processes_per_host: int = 1  # a host's workers stand side by side
    narrowed_to: Shape | None = None  # the chips in use, where bounds keep a job to part of its slice
    is_in_multislice: bool = False  # it was made as one slice of several
    vm_metadata: VmMetadata = "complete"
    hardware_origin: str | None = field(default=None, compare=False)  # the variables that gave the type and topology
    id: str | None = None  # which tells it from an earlier TPU of the same name
    symptom_workers: tuple[int | None, ...] = ()  # for each symptom, the worker that it is about
    source: str | None = None  # what described it
    worker_order: WorkerOrder = "reported"
    stands_alone: bool = False  # it is one of a group's separate slices, which make no multislice
    chips_per_host: int | None = None  # where that is known before there are hosts to count
    reported_twist: bool | None = None
    is_under_maintenance: bool = field(default=False, compare=False)
    last_maintenance: float | None = field(default=None, compare=False)  # when, in seconds since 1970

    def __post_init__(self) -> None:
        object.__setattr__(self, "labels", FrozenDict(self.labels))
        object.__setattr__(self, "geometry", FrozenDict(self.geometry))

    @property
    def title(self) -> str:
        """What messages call it."""
        return self.name or "the TPU"

    @property
    def hosts(self) -> tuple[Worker, ...]:
        """The first worker of each host."""
        return self.workers[:: self.processes_per_host]

    @property
    def hosts_needed(self) -> int:
        """The fewest hosts that make the slice whole, as far as its type and its own bounds tell."""
        bounds = None if self.narrowed_to else runtime_vars.parse_bounds(self.geometry.get(runtime_vars.HOST_BOUNDS))
        by_bounds = math.prod(bounds or ()) // self.processes_per_host  # which may count processes
        try:
            return max(by_bounds, self.accelerator().fewest_hosts)
        except InputError:
            return by_bounds

    def accelerator(self) -> Accelerator:
        """The generation and topology, with any wraparound and twist that the runtime reports."""
        if not self.accelerator_type:
            raise InputError(
                f"nothing says which accelerator type {self.title} is",
                "Use the TPU's name, or a description that has its type.",
            )
        with coming_from(self.hardware_origin):
            usual = find_accelerator(self.accelerator_type, self.topology, reported=True)
        if self.narrowed_to:
            return Accelerator(usual.generation, usual_topology(self.narrowed_to, usual.generation))
        if usual.topology.is_twist_assumed and self.reported_twist is not None:
            stated = usual_topology(usual.topology.shape, usual.generation, twisted=self.reported_twist)
            usual = replace(usual, topology=stated)
        return replace(usual, topology=usual.topology.with_wrap(self.reported_wrap)) if self.reported_wrap else usual


@dataclass(frozen=True)
class Membership:
    """What a worker knows of a multislice when it can see only its own slice.

    That slice has the index `slice_id` among a count of `slices`. `port` is the one on which this worker talks to
    other slices, and `coordinator_port` is the coordinator's, if its address has one.
    """

    slice_id: int
    slices: int
    coordinator: str
    port: int | None
    coordinator_port: int | None = None


@dataclass(frozen=True)
class Cluster:
    """The slices of one job, all of them ready. `this_rank` is the worker that the caller runs on, where known."""

    slices: tuple[Tpu, ...]
    coordinator_port: int = COORDINATOR_PORT
    this_rank: int | None = None
    member_of: Membership | None = None
    notes: tuple[str, ...] = ()

    @property
    def workers(self) -> list[Worker]:
        return [worker for tpu in self.slices for worker in tpu.workers]

    @property
    def has_separate_slices(self) -> bool:
        """Whether each slice runs a job of its own."""
        return len(self.slices) > 1 and all(tpu.stands_alone for tpu in self.slices)

    @property
    def master(self) -> str:
        """TensorFlow's name for the first worker."""
        return f"grpc://{self.slices[0].workers[0].endpoint}"

    @property
    def coordinator_host(self) -> str:
        return self.member_of.coordinator if self.member_of else self.slices[0].workers[0].internal_ip

    @property
    def coordinator(self) -> str:
        """Where JAX's processes meet."""
        return host_port(self.coordinator_host, self.coordinator_port)

    def cluster_spec(self, job_name: str = "worker") -> dict[str, list[str]]:
        """What `tf.train.ClusterSpec` takes."""
        self.check_whole()
        self.check_one_process_per_host("TensorFlow")
        return {arguments.text("job_name", job_name): [worker.endpoint for worker in self.workers]}

    def addresses(self, *, external: bool = False) -> list[str]:
        """An address for reaching each worker, in rank order."""
        if not arguments.flag("external", external):
            return [worker.internal_ip for worker in self.workers]
        addresses = []
        for tpu in self.slices:
            for worker in tpu.workers:
                if not worker.external_ip:
                    raise InputError(
                        f"worker {worker.worker} of {tpu.title} has no external address: the TPU is private",
                        "Drop `external`, and reach it from inside its network or through a tunnel.",
                    )
                addresses.append(worker.external_ip)
        return addresses

    def locate(self, rank: int) -> tuple[int, Worker]:
        """The index of a rank's slice, and its worker."""
        rank = arguments.whole_number("rank", rank)
        check_ranks([rank], sum(len(tpu.workers) for tpu in self.slices), first=self.slices[0].workers[0].rank)
        slice_index, tpu = next(each for each in enumerate(self.slices) if rank <= each[1].workers[-1].rank)
        return slice_index, tpu.workers[rank - tpu.workers[0].rank]

    def check_whole(self) -> None:
        """Refuse a cluster that is only this machine's slice of a multislice."""
        if self.member_of:
            raise InputError(
                f"this machine is in slice {self.member_of.slice_id} of {self.member_of.slices}, "
                "and knows only that slice's workers",
                "Name all the slices or their queued resource; `launch_environment` can do without.",
            )

    def check_one_process_per_host(self, framework: str) -> None:
        if (most := max(tpu.processes_per_host for tpu in self.slices)) > 1:
            raise InputError(
                f"each host runs {most} processes, but {framework} expects to have a host to itself",
                "Give each pod one container with TPUs, or use JAX.",
            )

    def with_ports(self, *, worker: int | None = None, coordinator: int | None = None) -> "Cluster":
        """A copy with another port for every worker, or for the coordinator."""
        worker_port = arguments.optional(arguments.port)("worker", worker)
        coordinator_port = arguments.optional(arguments.port)("coordinator", coordinator) or self.coordinator_port
        slices = self.slices
        if worker_port:
            slices = tuple(
                replace(tpu, workers=tuple(replace(each, port=worker_port) for each in tpu.workers)) for tpu in slices
            )
        return replace(self, slices=slices, coordinator_port=coordinator_port)


def ranked(tpus: Sequence[Tpu], first_rank: int = 0) -> tuple[Tpu, ...]:
    """The slices with their workers ranked in the order given."""
    slices = []
    for tpu in tpus:
        workers = tuple(replace(each, rank=first_rank + each.worker) for each in tpu.workers)
        slices.append(replace(tpu, workers=workers))
        first_rank += len(workers)
    return tuple(slices)


def with_assumed_topology(tpu: Tpu) -> Tpu:
    """Fill in a missing topology with the type's default, and say so."""
    if tpu.topology:
        return tpu
    try:
        return replace(tpu, topology=str(tpu.accelerator().topology), is_topology_assumed=True)
    except InputError:
        return tpu  # a type from after the catalog passes through
