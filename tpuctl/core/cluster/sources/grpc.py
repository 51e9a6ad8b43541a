"""The source for lists of `grpc://` endpoints, which need no API. Each list is a slice, and is taken to be ready."""

from collections import Counter
from collections.abc import Sequence

from tpuctl.core.cluster import WORKER_PORT
from tpuctl.core.cluster.addresses import read_endpoint
from tpuctl.core.cluster.model import Tpu, Worker
from tpuctl.core.cluster.sources.base import Observation, SliceReport, Source
from tpuctl.core.cluster.targets import Target
from tpuctl.core.errors import InputError
from tpuctl.core.inputs.fields import Field

_SCHEME = "grpc://"


class GrpcSource(Source):
    takes = "grpc:// lists"

    def handles(self, target: Target) -> bool:
        return target.name.lower().startswith(_SCHEME)

    def observe(self, targets: Sequence[Target]) -> Observation:
        tpus = [Tpu(workers=_workers(target.name)) for target in targets]
        endpoint, count = Counter(worker.endpoint for tpu in tpus for worker in tpu.workers).most_common(1)[0]
        if count > 1:
            raise InputError(f"{endpoint} is listed twice", "List each worker once.")
        return Observation([SliceReport(tpu) for tpu in tpus])


def _workers(text: str) -> tuple[Worker, ...]:
    workers = []
    for number, entry in enumerate(text.lower().split(",")):
        host, port = read_endpoint(Field(entry.strip().removeprefix(_SCHEME), "the grpc:// list", f"entry {number}"))
        workers.append(Worker(worker=number, rank=number, internal_ip=host, port=port or WORKER_PORT))
    return tuple(workers)
