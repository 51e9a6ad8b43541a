"""A list of `grpc://` endpoints, which needs no API."""

from collections import Counter

from tpuctl.core.cluster import WORKER_PORT
from tpuctl.core.cluster.addresses import read_endpoint
from tpuctl.core.cluster.lookup import Lookup
from tpuctl.core.cluster.model import Cluster, Tpu, Worker, cluster_of
from tpuctl.core.errors import InputError
from tpuctl.core.inputs.fields import Field

_SCHEME = "grpc://"


def find(lookup: Lookup) -> Cluster | None:
    """Each name is a slice, and its comma-separated endpoints are the workers."""
    lists = [target.name for target in lookup.targets if target.name.lower().startswith(_SCHEME)]
    if not lists:
        return None
    if len(lists) < len(lookup.targets):
        raise InputError("grpc:// lists cannot be mixed with the names of TPUs", "Give only one kind.")
    cluster = cluster_of([Tpu(workers=_workers(text)) for text in lists])
    endpoints = Counter(worker.endpoint for worker in cluster.workers)
    if len(endpoints) < endpoints.total():
        raise InputError(f"{endpoints.most_common(1)[0][0]} is listed twice", "List each worker once.")
    return cluster


def _workers(text: str) -> tuple[Worker, ...]:
    workers = []
    for number, entry in enumerate(text.lower().split(",")):
        host, port = read_endpoint(Field(entry.strip().removeprefix(_SCHEME), "the grpc:// list", f"entry {number}"))
        workers.append(Worker(number, number, host, port=port or WORKER_PORT))
    return tuple(workers)
