"""Some of a cluster's objects, from kubectl or from files, by the workload or node pool that each belongs to."""

from collections import defaultdict
from dataclasses import dataclass, field

from tpuctl.core.cluster.sources.kubernetes.names import JOB, JOBSET, POOL, WORKLOADS, Name, is_object_name
from tpuctl.core.cluster.sources.kubernetes.pools import Node
from tpuctl.core.inputs.fields import Field

_OWNERS = {kind.title.lower(): kind for kind in WORKLOADS}


@dataclass
class Family:
    """A workload's owner, and its pods by name. `is_child` is for a Job of a JobSet."""

    owner: Field | None = None
    pods: dict[str, Field] = field(default_factory=dict)
    is_child: bool = False


class Objects:
    """`is_partial` is for a page that has others after it. An object that is given twice counts once."""

    def __init__(self) -> None:
        self.is_partial = False
        self.families: dict[tuple[Name, str | None], Family] = defaultdict(Family)  # by name and namespace
        self.pools: dict[Name, dict[str, Node]] = defaultdict(dict)
        self.nodes: dict[str, Node] = {}

    def take(self, document: Field, kind: str = "") -> None:
        """Other kinds are passed over. A raw list gives the `kind` of its items, which have none of their own."""
        kind = (document["kind"].optional_text() or kind).lower()
        if not (kind.isascii() and kind.isalnum()):
            raise document["kind"].expected("a kind such as Pod")
        if kind.endswith("list"):
            self.is_partial |= bool(document["metadata"]["continue"])
            for item in document["items"].items():
                self.take(item, kind.removesuffix("list"))
        elif kind == "node":
            self._take_node(document)
        elif kind == "pod":
            self._take_pod(document)
        elif kind in _OWNERS:
            self._family(document, Name(_OWNERS[kind], _name_in(document["metadata"]["name"]))).owner = document

    def _take_node(self, record: Field) -> None:
        node = Node(record)
        self.nodes[node.name] = node
        if pool := node.labels[POOL.label]:
            self.pools[Name(POOL, _name_in(pool))][node.name] = node

    def _take_pod(self, record: Field) -> None:
        labels, name = record["metadata"]["labels"], record["metadata"]["name"].text()
        for kind in WORKLOADS:
            if owner := labels[kind.label] or (labels["job-name"] if kind is JOB else None):  # as before version 1.27
                self._family(record, Name(kind, _name_in(owner))).pods[name] = record

    def _family(self, record: Field, name: Name) -> Family:
        metadata = record["metadata"]
        family = self.families[name, _name_in(metadata["namespace"]) if metadata["namespace"] else None]
        family.is_child |= name.kind is JOB and bool(metadata["labels"][JOBSET.label])
        return family


def _name_in(field: Field) -> str:
    """It reaches launch settings and other tools' files."""
    if not is_object_name(name := field.text()):
        raise field.expected("a name of Kubernetes")
    return name
