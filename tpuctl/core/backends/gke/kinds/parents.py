"""RayJobs, RayServices and PathwaysJobs. Each is the parent of a RayCluster or a JobSet, which has the pods."""

from tpuctl.core.backends.gke.names import CHILD_KINDS, PATHWAYS, RAY, RAYJOB, Name, is_object_name
from tpuctl.core.backends.gke.pods import TPU_RESOURCE
from tpuctl.core.base.errors import coming_from
from tpuctl.core.base.limits import MAX_SLICES
from tpuctl.core.hardware.gke import ACCELERATOR_LABEL, TOPOLOGY_LABEL, chips_of_machine
from tpuctl.core.hardware.topology import parse_topology
from tpuctl.core.inputs.fields import Field


def child_of(name: Name, parent: Field) -> Name | None:
    """None until it has named one. A RayService that is being upgraded has two, and the one that serves counts."""
    status = parent["status"]
    if name.kind is PATHWAYS:
        child: str | None = name.name
    elif name.kind is RAYJOB:
        child = (status["rayClusterName"] or borrowed_cluster(parent)).optional_text()
    else:
        active, pending = (status[f"{each}ServiceStatus"]["rayClusterName"] for each in ("active", "pending"))
        child = (active or pending).optional_text()
    return Name(CHILD_KINDS[name.kind], child) if child and is_object_name(child) else None


def borrowed_cluster(parent: Field) -> Field:
    """A RayJob may run on a cluster that is not its own."""
    return parent["spec"]["clusterSelector"][RAY.label]


def planned_child(name: Name, parent: Field) -> Field | None:
    """As much of the child as says which TPUs it will ask for."""
    spec = parent["spec"]
    if name.kind is PATHWAYS:
        # Its controller makes Jobs of the first kind of worker only.
        jobs = [_pathways_job(str(name), each) for each in spec["workers"].items()[:1]]
        return parent.with_value({"spec": {"replicatedJobs": jobs}})
    cluster = spec["rayClusterSpec" if name.kind is RAYJOB else "rayClusterConfig"]
    return parent.with_value({"spec": cluster.value}) if cluster else None


def _pathways_job(subject: str, workers: Field) -> dict[str, object]:
    machine, topology = workers["type"].text().lower(), workers["topology"].text()
    if not (per_host := chips_of_machine(machine)):
        raise workers["type"].expected("a machine type with TPUs, such as ct6e-standard-4t")
    with coming_from(subject):
        chips = parse_topology(topology, None).chips
    pod = {
        "nodeSelector": {ACCELERATOR_LABEL: machine, TOPOLOGY_LABEL: topology},
        "containers": [{"resources": {"limits": {TPU_RESOURCE: min(chips, per_host)}}}],
    }
    return {
        "name": "worker",
        "replicas": workers["numSlices"].integer(1, MAX_SLICES) if workers["numSlices"] else 1,
        "template": {"spec": {"parallelism": max(1, chips // per_host), "template": {"spec": pod}}},
    }
