"""A cluster's node pools, and the workloads of one namespace, as the rows of a listing."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from tpuctl.core.backends.gke import pod_groups
from tpuctl.core.backends.gke.kubectl import Kubectl
from tpuctl.core.backends.gke.names import KINDS, Name
from tpuctl.core.backends.gke.objects import Objects, OwnedPods, Workload
from tpuctl.core.backends.gke.pools import Node, hardware_of, has_a_topology, pool_reports
from tpuctl.core.base.errors import AccessError, NotFoundError, TpuctlError
from tpuctl.core.base.threads import in_parallel
from tpuctl.core.cluster.listing import ListedTpu, Listing, row_for

_RESOURCES = ("pods", *(kind.resource for kind in KINDS))


def listing_of(kubectl: Kubectl) -> tuple[Listing, set[str]]:
    """The listing, and the names of all the nodes. A kind that the cluster lacks has no rows, and that is no fault."""
    objects, unreadable = Objects(), []
    answers = dict(zip(_RESOURCES, in_parallel(kubectl.get, _RESOURCES), strict=True))
    may_read_pods, may_read_nodes = (not isinstance(answers[each], TpuctlError) for each in ("pods", "nodes"))
    for resource, answer in answers.items():
        if not isinstance(answer, TpuctlError):
            objects.take(answer)
        elif isinstance(answer, AccessError) and (may_read_pods or may_read_nodes):
            unreadable.append(f"the cluster's {resource} are left out: {answer}")
        elif not isinstance(answer, NotFoundError) or resource == "pods":
            raise answer
    readers: dict[Name, Callable[[], Iterator[ListedTpu]]] = {
        name: partial(_pool_rows, name, list(nodes.values())) for name, nodes in objects.pools.items()
    }
    for (name, _), owned in objects.owned_pods.items():
        # Pods outlive their owner for a while, so they stand for a workload only where it may not be read.
        exists = owned.owner or isinstance(answers[name.kind.resource], AccessError)
        if may_read_pods and exists and not owned.is_child:
            readers[name] = partial(_workload_rows, name, owned, objects)
    rows: list[ListedTpu] = []
    for name, read in readers.items():
        try:
            rows += read()
        except TpuctlError as error:
            unreadable.append(f"{name} is left out: {error}")
    return Listing(tuple(rows), unreadable=tuple(unreadable)), set(objects.nodes)


def _pool_rows(name: Name, nodes: Sequence[Node]) -> Iterator[ListedTpu]:
    """A pool that is no slice by itself has no type, but its chips count."""
    hardware = hardware_of(nodes)
    if hardware is None:
        return
    if has_a_topology(nodes, hardware):
        slices = [report.tpu for report in pool_reports(name, nodes)]
    else:
        state = pod_groups.RUNNING if all(node.is_ready for node in nodes) else pod_groups.PENDING
        project, zone = nodes[0].place
        slices = [
            replace(
                pod_groups.bare_slice(name.name, hardware._replace(topology=None), state), project=project, zone=zone
            )
        ]
    created = min(filter(None, (node.created for node in nodes)), default=None)
    row = row_for(str(name), slices, workers=len(nodes), created=created, tier=hardware.tier)
    yield replace(row, chips=row.chips or len(nodes) * hardware.chips)


def _workload_rows(whole: Name, owned: OwnedPods, objects: Objects) -> Iterator[ListedTpu]:
    workload = Workload(whole, owned, objects.nodes.get)
    metadata = workload.owner["metadata"] if workload.owner else None
    labels = metadata["labels"].texts() if metadata else {}
    created = metadata["creationTimestamp"].optional_text() if metadata else None
    for name, its_groups in workload.clusters.items():
        node, hardware = workload.node(its_groups[0]), workload.hardware(its_groups[0])
        project, zone = node.place if node else (None, None)
        reports = workload.reports(name.parts)
        slices = [replace(report.tpu, project=project, zone=zone, labels=labels) for report in reports]
        workers = sum(pod_groups.pod_count(group, workload.hardware(group)) for group in its_groups)
        tier = (node.hardware if node and node.hardware else hardware).tier
        yield replace(row_for(str(name), slices, workers=workers, created=created, tier=tier), is_workload=True)
