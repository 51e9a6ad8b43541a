"""A cluster's node pools, and the workloads of one namespace or of all, as the rows of a listing."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from tpuctl.core.backends.gke import pod_groups
from tpuctl.core.backends.gke.kubectl import Kubectl
from tpuctl.core.backends.gke.names import KINDS, POD, POOL, Name
from tpuctl.core.backends.gke.objects import Objects, Workload
from tpuctl.core.backends.gke.ownership import OwnedPods
from tpuctl.core.backends.gke.pools import Node, hardware_of, has_a_topology, pool_reports
from tpuctl.core.backends.gke.related import CLAIM_TEMPLATES, CLAIMS, AskedRelated, Related
from tpuctl.core.base.errors import AccessError, NotFoundError, TpuctlError
from tpuctl.core.base.threads import in_parallel
from tpuctl.core.cluster.listing import ListedTpu, Listing, row_for
from tpuctl.core.inputs.fields import Field

_RESOURCES = tuple(kind.resource for kind in KINDS)
_Answers = dict[str, Field | TpuctlError]


class _Listed(Related):
    """A row does not say why it waits, so only claims are worth another question."""

    def __init__(self, asked: Related) -> None:
        super().__init__()
        self._asked = asked

    def _all(self, resource: str, selector: str | None, fields: str | None) -> Sequence[Field]:
        return self._asked.find(resource, None) if resource in (CLAIMS, CLAIM_TEMPLATES) else self.records[resource]


def listing_of(kubectl: Kubectl, *, all_namespaces: bool = False) -> tuple[Listing, set[str]]:
    """The listing, and the names of all the nodes. A kind that the cluster lacks has no rows, and that is no fault."""
    answers, unreadable = _ask(kubectl, _RESOURCES, all_namespaces), []
    if all_namespaces and isinstance(refusal := answers[POD.resource], AccessError):
        # Without their pods, the workloads of other namespaces would all seem to be pending.
        unreadable.append(f"only one namespace is listed, since not all may be: {refusal}")
        answers |= _ask(kubectl, [each for each in _RESOURCES if each != POOL.resource], False)
        all_namespaces = False
    objects = Objects(_Listed(AskedRelated(kubectl, all_namespaces=all_namespaces)))
    unreadable += _take(kubectl, answers, objects, all_namespaces)
    readers: dict[str, Callable[[], Iterator[ListedTpu]]] = {
        str(name): partial(_pool_rows, name, list(nodes.values())) for name, nodes in objects.pools.items()
    }
    for (name, namespace), owned in objects.owned_pods.items():
        # Pods outlive their owner for a while, so they stand for a workload only where it may not be read.
        exists = owned.owner or owned.parent or isinstance(answers[name.kind.resource], AccessError)
        if isinstance(answers[POD.resource], Field) and exists and not owned.is_child:
            title = f"{name} in the namespace {namespace}" if all_namespaces else str(name)
            readers[title] = partial(_workload_rows, name, owned, objects)
    rows: list[ListedTpu] = []
    for title, read in readers.items():
        try:
            rows += read()
        except TpuctlError as error:
            unreadable.append(f"{title} is left out: {error}")
    return Listing(tuple(rows), unreadable=tuple(unreadable)), set(objects.nodes)


def _ask(kubectl: Kubectl, resources: Sequence[str], all_namespaces: bool) -> _Answers:
    def get(resource: str) -> Field:
        return kubectl.get(resource, all_namespaces=all_namespaces and resource != POOL.resource)

    return dict(zip(resources, in_parallel(get, resources), strict=True))


def _take(kubectl: Kubectl, answers: _Answers, objects: Objects, all_namespaces: bool) -> list[str]:
    """Returns a line for each kind that is forbidden. One that is forbidden only elsewhere is read in one namespace."""
    may_read_some = any(isinstance(answers[kind.resource], Field) for kind in (POD, POOL))
    forbidden = []
    for resource in (POD.resource, *(each for each in answers if each != POD.resource)):
        answer = answers[resource]
        if isinstance(answer, Field):
            objects.take(answer)
        elif isinstance(answer, AccessError) and may_read_some:
            forbidden.append(resource)
        elif not isinstance(answer, NotFoundError) or resource == POD.resource:
            raise answer
    here = _ask(kubectl, [each for each in forbidden if all_namespaces and each != POOL.resource], False)
    lines = []
    for resource in forbidden:
        if isinstance(own := here.get(resource), Field):
            objects.take(own)
            lines.append(f"the {resource} of other namespaces are left out: {answers[resource]}")
        else:
            lines.append(f"the cluster's {resource} are left out: {answers[resource]}")
    return lines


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
    workload = Workload(whole, owned, objects.related)
    named = workload.parent or workload.owner
    metadata = named["metadata"] if named else None
    labels = metadata["labels"].texts() if metadata else {}
    created = metadata["creationTimestamp"].optional_text() if metadata else None
    for name, its_groups in workload.clusters.items():
        node, hardware = workload.node(its_groups[0]), workload.hardware(its_groups[0])
        project, zone = node.place if node else (None, None)
        reports = workload.reports(name.parts)
        slices = [replace(report.tpu, project=project, zone=zone, labels=labels) for report in reports]
        workers = sum(pod_groups.pod_count(group, workload.hardware(group)) for group in its_groups)
        tier = (node.hardware if node and node.hardware else hardware).tier
        row = row_for(str(name), slices, workers=workers, created=created, tier=tier)
        yield replace(row, is_workload=True, namespace=workload.namespace)
