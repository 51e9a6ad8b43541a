"""The source for lists of `grpc://` endpoints, which need no API. Each list is a slice, and is taken to be ready."""

from collections import Counter
from collections.abc import Sequence

from tpuctl.core.base.errors import InputError, advising
from tpuctl.core.cluster import WORKER_PORT
from tpuctl.core.cluster.addresses import read_endpoint
from tpuctl.core.cluster.model import Tpu, Worker
from tpuctl.core.cluster.source import API_OPTIONS, KUBECTL_OPTIONS, Observation, SliceReport, Source
from tpuctl.core.cluster.targets import Target
from tpuctl.core.inputs.fields import Field

_SCHEME = "grpc://"


class GrpcSource(Source):
    takes = "grpc:// lists"
    name = "grpc"

    def handles(self, target: Target) -> bool:
        return target.name.lower().startswith(_SCHEME)

    def ignored_options(self, targets: Sequence[Target]) -> Sequence[str]:
        return (
            *API_OPTIONS,
            *KUBECTL_OPTIONS,
            "source",
            "project",
            "zone",
            "queued_resource",
            "require_healthy",
            "wait",
        )

    def observe(self, targets: Sequence[Target]) -> Observation:
        tpus = [Tpu(workers=_workers(target), source=self.name) for target in targets]
        endpoint, count = Counter(worker.endpoint for tpu in tpus for worker in tpu.workers).most_common(1)[0]
        if count > 1:
            raise InputError(f"{endpoint} is listed twice", "List each worker once.")
        return Observation([SliceReport(tpu) for tpu in tpus])


@advising("Write it as grpc://HOST:PORT,HOST:PORT.")
def _workers(target: Target) -> tuple[Worker, ...]:
    workers = []
    for number, entry in enumerate(target.name.lower().split(",")):
        endpoint = Field(entry.strip().removeprefix(_SCHEME), target.origin or "the grpc:// list", f"entry {number}")
        host, port = read_endpoint(endpoint)
        workers.append(Worker(worker=number, rank=number, internal_ip=host, port=port or WORKER_PORT))
    return tuple(workers)
