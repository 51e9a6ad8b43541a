"""The table of each command's output formats. The first format in a table is its default.

The command line reads these tables at start-up, so the modules that write the formats are imported only when one is
used. Type checkers see the real modules, and check each call.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from tpuctl.core.base.loading import load

V = TypeVar("V")


class _LazyModule:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return load(f"tpuctl.render.{self._name}:{attribute}")


if TYPE_CHECKING:
    from tpuctl.core.cluster.listing import Listing
    from tpuctl.core.jobs.model import JobResult
    from tpuctl.core.placement.verify.rules import Report
    from tpuctl.core.planning.plans import Planning
    from tpuctl.core.selector.model import Lease
    from tpuctl.core.selector.status import HostStatus
    from tpuctl.core.ssh.doctor import Diagnosis
    from tpuctl.core.usecases.zones import Offer
    from tpuctl.render import catalog, cores, diagnosis, documents, job_list, leases, listing, offers, workers
    from tpuctl.render.placement import assignment, comparison, exports, grid, report, svg
    from tpuctl.render.placement.view import AssignmentView
    from tpuctl.render.planning import explanation, next_steps, plans, plot
    from tpuctl.render.screen import Screen
    from tpuctl.render.workers import ClusterView
else:
    catalog, cores, diagnosis, documents = map(_LazyModule, ["catalog", "cores", "diagnosis", "documents"])
    job_list, leases, listing, offers, workers = map(
        _LazyModule, ["job_list", "leases", "listing", "offers", "workers"]
    )
    assignment, comparison, exports, grid, report, svg = (
        _LazyModule(f"placement.{name}") for name in ["assignment", "comparison", "exports", "grid", "report", "svg"]
    )
    explanation, next_steps, plans, plot = (
        _LazyModule(f"planning.{name}") for name in ["explanation", "next_steps", "plans", "plot"]
    )


class Format(Generic[V]):
    """One way to show a value of the type V. `write` takes the value, and where it will go."""

    def __init__(
        self,
        write: "Callable[[V, Screen], str | bytes]",
        *,
        is_binary: bool = False,
        is_for_launch: bool = False,  # workers read it, so it has internal addresses
        is_for_one_worker: bool = False,
        needs_whole: bool = False,  # it cannot show part of an assignment
    ) -> None:
        self.write = write
        self.is_binary = is_binary
        self.is_for_launch = is_for_launch
        self.is_for_one_worker = is_for_one_worker
        self.needs_whole = needs_whole


def _for_people(write: "Callable[[V, Screen], str]", *, needs_whole: bool = False) -> Format[V]:
    def fitted(value: V, screen: "Screen") -> str:
        from tpuctl.render.screen import wrapped

        return wrapped(write(value, screen), screen)

    return Format(fitted, needs_whole=needs_whole)


def _json(document: Callable[[V], object], *, needs_whole: bool = False) -> Format[V]:
    return Format(lambda value, _: documents.to_json(document(value)), needs_whole=needs_whole)


def _yaml(document: Callable[[V], object]) -> Format[V]:
    return Format(lambda value, _: documents.to_yaml(document(value)))


RESOLVE_FORMATS: "dict[str, Format[ClusterView]]" = {
    "table": _for_people(lambda view, screen: workers.table(view, screen)),
    "json": _json(lambda view: workers.document(view)),
    "yaml": _yaml(lambda view: workers.document(view)),
    "hosts": Format(lambda view, _: workers.hosts(view)),
    "cluster-spec": Format(lambda view, _: workers.cluster_spec(view), is_for_launch=True),
    "tf-config": Format(lambda view, _: workers.tf_config_json(view), is_for_launch=True, is_for_one_worker=True),
    "env": Format(lambda view, _: workers.env(view), is_for_launch=True, is_for_one_worker=True),
    "dotenv": Format(lambda view, _: workers.dotenv(view), is_for_launch=True, is_for_one_worker=True),
    "ssh-config": Format(lambda view, _: workers.ssh_config(view)),
    "ansible": Format(lambda view, _: workers.ansible(view)),
}
LIST_FORMATS: "dict[str, Format[Listing]]" = {
    "table": _for_people(lambda tpus, screen: listing.table(tpus, screen)),
    "json": _json(lambda tpus: listing.document(tpus)),
    "yaml": _yaml(lambda tpus: listing.document(tpus)),
    "csv": Format(lambda tpus, _: listing.csv(tpus)),
    "names": Format(lambda tpus, _: listing.names(tpus)),
}
ASSIGN_FORMATS: "dict[str, Format[AssignmentView]]" = {
    "table": _for_people(lambda view, screen: assignment.table(view, screen)),
    "summary": _for_people(lambda view, screen: assignment.costs_alone(view, screen), needs_whole=True),
    "json": _json(lambda view: assignment.document(view)),
    "yaml": _yaml(lambda view: assignment.document(view)),
    "grid": _for_people(lambda view, screen: grid.grid(view, screen)),
    "svg": Format(lambda view, _: svg.svg(view)),
    "csv": Format(lambda view, _: assignment.csv(view)),
    "ids": Format(lambda view, _: assignment.ids(view)),
    "inputs": _json(lambda view: exports.inputs(view)),
    "tpu-replicate": _json(lambda view: exports.tpu_replicate(view, layout_2017=False), needs_whole=True),
    "tpu-replicate-2017": _json(lambda view: exports.tpu_replicate(view, layout_2017=True), needs_whole=True),
    "xla-text": Format(lambda view, _: exports.xla_as_text(view), needs_whole=True),
    "xla-proto": Format(lambda view, _: exports.xla_as_proto(view), is_binary=True, needs_whole=True),
    "topology-proto": Format(lambda view, _: exports.topology_as_proto(view), is_binary=True, needs_whole=True),
}
COMPARE_FORMATS: "dict[str, Format[comparison.Results]]" = {
    "table": _for_people(lambda results, screen: comparison.table(results, screen)),
    "summary": _for_people(lambda results, screen: comparison.table(results, screen)),
    "json": _json(lambda results: comparison.document(results)),
    "yaml": _yaml(lambda results: comparison.document(results)),
}
VERIFY_FORMATS: "dict[str, Format[Report]]" = {
    "table": _for_people(lambda found, screen: report.table(found, screen)),
    "json": _json(lambda found: report.document(found)),
    "yaml": _yaml(lambda found: report.document(found)),
}
PLAN_FORMATS: "dict[str, Format[Planning]]" = {
    "table": _for_people(lambda planning, screen: plans.table(planning, screen)),
    "json": _json(lambda planning: plans.document(planning)),
    "yaml": _yaml(lambda planning: plans.document(planning)),
    "explain": _for_people(lambda planning, screen: explanation.explanation(planning, screen)),
    "maxtext": Format(lambda planning, _: next_steps.maxtext(planning)),
    "vllm": Format(lambda planning, _: next_steps.vllm(planning)),
    "svg": Format(lambda planning, _: plot.svg(planning)),
}
TYPES_FORMATS: "dict[str, Format[dict[str, Any]]]" = {
    "table": _for_people(lambda document, screen: catalog.table(document, screen)),
    "json": _json(lambda document: document),
    "yaml": _yaml(lambda document: document),
}
LEASE_FORMATS: "dict[str, Format[Lease]]" = {
    "ordinal": Format(lambda lease, _: f"{lease.ordinal}\n"),
    "json": _json(lambda lease: leases.document(lease)),
    "env": Format(lambda lease, _: leases.env(lease)),
    "dotenv": Format(lambda lease, _: leases.dotenv(lease)),
}
CORES_FORMATS: "dict[str, Format[HostStatus]]" = {
    "table": _for_people(lambda status, screen: cores.table(status, screen)),
    "json": _json(lambda status: cores.document(status)),
    "yaml": _yaml(lambda status: cores.document(status)),
}
JOBS_FORMATS: "dict[str, Format[tuple[JobResult, ...]]]" = {
    "table": _for_people(lambda found, screen: job_list.table(found, screen)),
    "json": _json(lambda found: job_list.document(found)),
    "yaml": _yaml(lambda found: job_list.document(found)),
}
ZONES_FORMATS: "dict[str, Format[tuple[Offer, ...]]]" = {
    "table": _for_people(lambda found, screen: offers.table(found, screen)),
    "json": _json(lambda found: offers.document(found)),
    "yaml": _yaml(lambda found: offers.document(found)),
}
DOCTOR_FORMATS: "dict[str, Format[Diagnosis]]" = {
    "table": _for_people(lambda found, screen: diagnosis.table(found, screen)),
    "json": _json(lambda found: diagnosis.document(found)),
    "yaml": _yaml(lambda found: diagnosis.document(found)),
}
