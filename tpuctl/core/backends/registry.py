"""The backends, what each offers, and the order in which sources are asked.

Most calls need only one backend, and start-up is most of a call's time. So their parts are loaded by name.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from tpuctl.core.backends.compute.names import parse_full_name
from tpuctl.core.backends.context import Context
from tpuctl.core.backends.gke.names import KINDS, kind_in
from tpuctl.core.backends.google import GoogleSource
from tpuctl.core.backends.grpc import GrpcSource
from tpuctl.core.backends.this_machine.source import ThisMachine
from tpuctl.core.base.deadline import Deadline
from tpuctl.core.base.errors import InputError, counted, quoted
from tpuctl.core.base.loading import load
from tpuctl.core.cluster import COMPUTE, GKE, TPU_API
from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.cluster.source import Inventory, Source
from tpuctl.core.cluster.targets import Target
from tpuctl.core.inputs.files import InputFile
from tpuctl.core.settings import Settings

if TYPE_CHECKING:
    from tpuctl.core.backends.connection import Connection
    from tpuctl.core.jobs.runner import Lookup, Runner
    from tpuctl.core.jobs.workloads import WorkloadRunner
    from tpuctl.core.provision.order import Order, Size
    from tpuctl.core.provision.provider import Provider
    from tpuctl.core.ssh.options import SshOptions

_SSH = "ssh.runner:over_ssh"


class Backend(NamedTuple):
    """Its parts, by their names under `tpuctl.core`. It has `workloads` if its targets are jobs by themselves."""

    source: str
    provider: str | None = None
    runner: str = _SSH
    workloads: str | None = None
    takes_key: bool = False  # a new TPU has the user's key from the start


BACKENDS = {
    TPU_API: Backend("backends.cloud_tpu.source:CloudTpuSource", "backends.cloud_tpu.provider:CloudTpuProvider"),
    COMPUTE: Backend(
        "backends.compute.source:ComputeSource", "backends.compute.provider:ComputeProvider", takes_key=True
    ),
    GKE: Backend(
        "backends.gke.source:GkeSource",
        runner="backends.gke.run.shells:in_pods",
        workloads="backends.gke.run.runner:GkeRunner",
    ),
}


def name_prefixes() -> list[str]:
    return [f"{kind.word}/" for kind in KINDS]


def known_states() -> list[str]:
    sources = (load(f"tpuctl.core.{backend.source}") for backend in BACKENDS.values())
    return list(dict.fromkeys(state for source in sources for state in source.known_states))


def runner_class(sources: Iterable[str | None]) -> "Callable[[Lookup, SshOptions], Runner]":
    """For slices of these sources. One that is no backend's, such as a `grpc://` list, gives addresses for ssh."""
    runners = (BACKENDS[name].runner for name in sources if name in BACKENDS)
    return load(f"tpuctl.core.{next((each for each in runners if each != _SSH), _SSH)}")  # type: ignore[no-any-return]


def workload_runner_class() -> "Callable[[Lookup, SshOptions], WorkloadRunner]":
    return load(f"tpuctl.core.{BACKENDS[GKE].workloads}")  # type: ignore[no-any-return]


def are_workloads(targets: Sequence[Target], source: str | None) -> bool:
    return source == GKE or (source is None and any(kind_in(target.name) for target in targets))


class Backends:
    """Those of one query. Making them reads and sends nothing."""

    def __init__(self, query: TpuQuery, settings: Settings, deadline: Deadline) -> None:
        self._context = context = Context(query, settings, deadline)
        self._source = cache(lambda name: load(f"tpuctl.core.{BACKENDS[name].source}")(context))
        self.default_place = context.default_place
        self.this_machine = ThisMachine(settings, context.metadata)

    def sources(self, targets: Sequence[Target], files: Sequence[InputFile]) -> list[Source]:
        """In the order in which they are asked. Files stand in for all the others."""
        if files:
            from tpuctl.core.backends.files.source import FileSource

            return [FileSource(files, self._context.query)]
        only = self._context.query.source
        google = GoogleSource(self._source(TPU_API), lambda: self._source(COMPUTE), only)
        sources = [GrpcSource(), google, self.this_machine]
        if are_workloads(targets, only):
            sources.append(self._source(GKE))
        for target in targets if only else ():
            if target.name and not any(source.handles(target) for source in sources):
                raise InputError(f"{quoted(target.name)} is not a name of the source {only}", "Leave out `source`.")
        return sources

    def inventory(self, name: str) -> Inventory:
        return cast(Inventory, self._source(name))

    @property
    def makers(self) -> list[str]:
        """The sources that make and delete TPUs, as far as the query allows. The first is preferred."""
        only, makers = self._context.query.source, [name for name, backend in BACKENDS.items() if backend.provider]
        if only not in (None, *makers):
            raise InputError(f"TPUs cannot be made or deleted with `source='{only}'`", "Leave it out.")
        return [only] if only else makers

    def makers_of(self, size: "Size") -> list[str]:
        return [name for name in self.makers if _provider_class(name).has(size)]

    def provider(self, name: str, orders: Sequence["Order"] = ()) -> "Provider":
        return cast("Provider", _provider_class(name)(self._context, orders))

    def may_ask_unbidden(self, name: str) -> bool:
        """Not if only another API has been given an endpoint, since a test's must never lead to Google."""
        return name != TPU_API or not self.connection.is_only_compute_redirected

    @property
    def connection(self) -> "Connection":
        return self._context.connection

    def unlisted(self, listed: Collection[str]) -> list[str]:
        """After a listing of these sources, a line for whatever one left to another that did not list it."""
        left_to_gke = self._source(COMPUTE).gke_nodes if COMPUTE in listed else set()
        count = len(left_to_gke - (self._source(GKE).nodes if GKE in listed else set()))
        line = f"GKE has {counted(count, 'TPU VM')} that only `source='gke'` lists, with its cluster's `context`"
        return [line] if count else []


def _provider_class(name: str) -> Any:
    return load(f"tpuctl.core.{BACKENDS[name].provider}")


def taken_apart(target: Target) -> tuple[Target, str | None]:
    """A full name of Compute Engine as a short one with its place, and the source that it stands for."""
    resource = parse_full_name(target.name)
    return (Target(resource.name, resource.project, resource.location), COMPUTE) if resource else (target, None)
