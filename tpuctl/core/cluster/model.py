"""TPUs and their workers, in terms that belong to no one source."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from tpuctl.core.cluster import COORDINATOR_PORT, WORKER_PORT
from tpuctl.core.errors import InputError, counted
from tpuctl.core.hardware.catalog import Accelerator, find_accelerator


def host_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@dataclass(frozen=True)
class Worker:
    """`worker` counts within a slice, and `rank` across all of them."""

    worker: int
    rank: int
    internal_ip: str
    external_ip: str | None = None
    port: int = WORKER_PORT

    @property
    def endpoint(self) -> str:
        return host_port(self.internal_ip, self.port)


@dataclass(frozen=True, kw_only=True)
class Tpu:
    """One slice. What its source does not say is None."""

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
    labels: Mapping[str, str] = field(default_factory=dict)
    geometry: Mapping[str, str] = field(default_factory=dict)  # wrap and bounds, as the runtime's variables

    @property
    def title(self) -> str:
        return self.name or "the TPU"

    def accelerator(self) -> Accelerator:
        if not self.accelerator_type:
            raise InputError(
                f"nothing says which accelerator type {self.title} is",
                "Use the TPU's name, or a description that has its type.",
            )
        return find_accelerator(self.accelerator_type, self.topology, reported=True)


@dataclass(frozen=True)
class Membership:
    """What a worker knows of a multislice when it can see only its own slice."""

    slice_id: int
    slices: int
    coordinator: str
    port: int | None


@dataclass(frozen=True)
class Cluster:
    """`this_rank` is the worker that the caller runs on, where the source says so."""

    slices: tuple[Tpu, ...]
    coordinator_port: int = COORDINATOR_PORT
    this_rank: int | None = None
    member_of: Membership | None = None
    notes: tuple[str, ...] = ()

    @property
    def workers(self) -> list[Worker]:
        return [worker for tpu in self.slices for worker in tpu.workers]

    @property
    def master(self) -> str:
        return f"grpc://{self.slices[0].workers[0].endpoint}"

    @property
    def coordinator_host(self) -> str:
        return self.member_of.coordinator if self.member_of else self.slices[0].workers[0].internal_ip

    @property
    def coordinator(self) -> str:
        return host_port(self.coordinator_host, self.coordinator_port)

    def cluster_spec(self, job_name: str = "worker") -> dict[str, list[str]]:
        self.check_whole()
        return {job_name: [worker.endpoint for worker in self.workers]}

    def addresses(self, *, external: bool = False) -> list[str]:
        """An address for reaching each worker, in rank order."""
        for tpu in self.slices if external else ():
            if private := [worker.worker for worker in tpu.workers if not worker.external_ip]:
                raise InputError(
                    f"worker {private[0]} of {tpu.title} has no external address: the TPU is private",
                    "Drop --external, and reach it from inside its network or through a tunnel.",
                )
        return [(external and worker.external_ip) or worker.internal_ip for worker in self.workers]

    def locate(self, rank: int) -> tuple[int, Worker]:
        """A rank's slice index and worker."""
        for index, tpu in enumerate(self.slices):
            if 0 <= (number := rank - tpu.workers[0].rank) < len(tpu.workers):
                return index, tpu.workers[number]
        first, last = self.workers[0].rank, self.workers[-1].rank
        raise InputError(
            f"there is no rank {rank} among {counted(last - first + 1, 'worker')}",
            f"Give a --rank from {first} to {last}.",
        )

    def check_whole(self) -> None:
        if self.member_of:
            raise InputError(
                f"this machine is in slice {self.member_of.slice_id} of {self.member_of.slices}, "
                "and knows only that slice's workers",
                "Name all the slices or their queued resource; -o env and -o dotenv work without.",
            )

    def with_ports(self, *, worker: int | None = None, coordinator: int | None = None) -> "Cluster":
        slices = tuple(
            replace(tpu, workers=tuple(replace(each, port=worker) for each in tpu.workers)) if worker else tpu
            for tpu in self.slices
        )
        return replace(self, slices=slices, coordinator_port=coordinator or self.coordinator_port)


def cluster_of(tpus: Sequence[Tpu], first_rank: int = 0) -> Cluster:
    """Join slices in the order given, and fill in a missing topology with the type's default."""
    slices, rank = [], first_rank
    for tpu in tpus:
        workers = tuple(Worker(w.worker, rank + w.worker, w.internal_ip, w.external_ip, w.port) for w in tpu.workers)
        slices.append(with_topology(replace(tpu, workers=workers)))
        rank += len(workers)
    return Cluster(tuple(slices))


def with_topology(tpu: Tpu) -> Tpu:
    try:
        return tpu if tpu.topology else replace(tpu, topology=str(tpu.accelerator().topology))
    except InputError:
        return tpu  # a type from after the catalog passes through
