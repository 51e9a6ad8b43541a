"""Node pools, from their nodes. A pool whose topology takes several hosts is one slice, and any other is one a node."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from tpuctl.core.backends.gke import pod_groups
from tpuctl.core.backends.gke.names import POOL, WHAT_HAS_TPUS, Name
from tpuctl.core.backends.gke.pods import TPU_RESOURCE, Hardware, condition, tier_in
from tpuctl.core.base.errors import InputError, NotFoundError, counted
from tpuctl.core.base.limits import MAX_HOST_CHIPS
from tpuctl.core.cluster.addresses import read_address, read_worker
from tpuctl.core.cluster.model import Tpu, Worker
from tpuctl.core.cluster.source import SliceReport
from tpuctl.core.gcp.names import checked_project, checked_zone
from tpuctl.core.hardware.gke import ACCELERATOR_LABEL, TOPOLOGY_LABEL, chips_of_machine
from tpuctl.core.inputs.fields import Field

_GKE = "cloud.google.com/"


class Node:
    """`hardware` is None unless it has TPUs."""

    def __init__(self, record: Field) -> None:
        self._record = record
        self.labels = record["metadata"]["labels"]
        self.name = read_address(record["metadata"]["name"])
        self.created = record["metadata"]["creationTimestamp"].optional_text()
        self.hardware = self._hardware()

    @property
    def is_ready(self) -> bool:
        is_deleted = bool(self._record["metadata"]["deletionTimestamp"])
        return not is_deleted and condition(self._record["status"], "Ready") is not None

    @property
    def is_down(self) -> bool:
        """Known not to be Ready. One that was saved with no conditions is neither."""
        return not self.is_ready and bool(self._record["status"]["conditions"].items())

    @property
    def pool(self) -> str | None:
        return self.labels[POOL.label].optional_text()

    @property
    def is_connected_later(self) -> bool:
        """With PROVISION_ONLY, the chips are connected on request, into slices that may span pools."""
        return bool(self.labels[f"{_GKE}gke-accelerator-topology-mode"].value == "PROVISION_ONLY")

    @property
    def place(self) -> tuple[str | None, str | None]:
        """Its project and its zone."""
        provider = self._record["spec"]["providerID"].optional_text() or ""
        project, zone, *_ = [*provider.removeprefix("gce://").split("/"), ""] if "gce://" in provider else ("", "")
        zone = zone or self.labels["topology.kubernetes.io/zone"].optional_text() or ""
        return checked_project(project) if project else None, checked_zone(zone) if zone else None

    @property
    def maintenance(self) -> str | None:
        taints = [taint["key"].optional_text() for taint in self._record["spec"]["taints"].items()]
        stated = self.labels[f"{_GKE}active-node-maintenance"] or self.labels[f"{_GKE}scheduled-maintenance-time"]
        return stated.optional_text() or ("IMPENDING" if f"{_GKE}impending-node-termination" in taints else None)

    def worker(self, number: int) -> Worker:
        listed = self._record["status"]["addresses"]
        by_type = {each["type"].text(): each["address"] for each in reversed(listed.items())}
        absent = listed.with_value(None)
        internal, external = by_type.get("InternalIP", absent), by_type.get("ExternalIP", absent)
        return read_worker(number, internal=internal, external=external, port=absent, name=self.name)

    def _hardware(self) -> Hardware | None:
        """A new node has its labels before its device plugin has counted the chips."""
        machine_type = self.labels["node.kubernetes.io/instance-type"].optional_text() or ""
        counts = (self._record["status"]["capacity"][TPU_RESOURCE], self.labels[f"{_GKE}gke-accelerator-count"])
        family = self.labels[ACCELERATOR_LABEL].optional_text()
        counted_chips = (count.integer(0, MAX_HOST_CHIPS) for count in counts if count and family)
        chips = chips_of_machine(machine_type) or next(filter(None, counted_chips), None)
        topology = self.labels[TOPOLOGY_LABEL].optional_text()
        return Hardware(chips, family or machine_type, topology, tier_in(self.labels)) if chips else None


def hardware_of(nodes: Iterable[Node]) -> Hardware | None:
    """That of each node of a pool. None unless it has TPUs."""
    return next(filter(None, (node.hardware for node in nodes)), None)


def has_a_topology(nodes: Sequence[Node], hardware: Hardware) -> bool:
    return bool(hardware.topology) and not nodes[0].is_connected_later


def pool_reports(name: Name, nodes: Sequence[Node]) -> list[SliceReport]:
    """No node has a worker's number, since the order belongs to the workload. So they are sorted by name."""
    hardware = hardware_of(nodes)
    if hardware is None:
        raise NotFoundError(f"{name} has no TPUs", WHAT_HAS_TPUS)
    nodes = sorted(nodes, key=lambda node: node.name)
    if not has_a_topology(nodes, hardware):
        cause = f"{name} is not a slice by itself: it has no topology of its own"
        raise InputError(cause, "Name the workload that runs on it.")
    hosts = pod_groups.hosts_in(hardware) or 1
    if hosts > 1:
        return [_slice_report(pod_groups.bare_slice(name.name, hardware, pod_groups.PENDING), str(name), nodes, hosts)]
    alone = replace(pod_groups.bare_slice(name.name, hardware, pod_groups.PENDING), stands_alone=True)
    return [_slice_report(replace(alone, name=node.name), f"{node.name} of {name}", [node], 1) for node in nodes]


def _slice_report(tpu: Tpu, subject: str, nodes: Sequence[Node], hosts: int) -> SliceReport:
    project, zone = nodes[0].place
    maintenance = next(filter(None, (node.maintenance for node in nodes)), None)
    tpu = replace(tpu, project=project, zone=zone, maintenance=maintenance)
    ready = [node for node in nodes if node.is_ready]
    if len(ready) != hosts:  # there are more during an upgrade, and nothing says which of them belong together
        news = f"with {counted(len(ready), 'node')} ready, where a slice of {tpu.topology} takes {hosts}"
        return SliceReport(tpu, f"{subject} is {pod_groups.PENDING}, {news}")
    tpu = replace(
        tpu,
        workers=tuple(node.worker(number) for number, node in enumerate(ready)),
        state=pod_groups.RUNNING,
        phase="ready",
        worker_order="assumed" if hosts > 1 else "reported",
    )
    return SliceReport(tpu, f"{subject} is {pod_groups.RUNNING}")
