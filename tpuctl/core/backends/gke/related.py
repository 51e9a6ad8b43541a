"""The objects around a workload, which say more about it: nodes, events, claims, a JobSet's Jobs and Kueue's Workloads.

A workload can be read without any of them, so those that are missing or forbidden are simply not found.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from tpuctl.core.backends.gke.kubectl import Kubectl
from tpuctl.core.backends.gke.names import POOL, is_object_name
from tpuctl.core.backends.gke.pools import Node
from tpuctl.core.base.errors import AccessError, NotFoundError
from tpuctl.core.hardware.gke import TOPOLOGY_LABEL
from tpuctl.core.inputs.fields import Field

EVENTS = "events"
ADMISSIONS = "workloads.kueue.x-k8s.io"
CLAIMS = "resourceclaims.resource.k8s.io"
CLAIM_TEMPLATES = "resourceclaimtemplates.resource.k8s.io"
RESOURCES = {"event": EVENTS, "workload": ADMISSIONS, "resourceclaim": CLAIMS, "resourceclaimtemplate": CLAIM_TEMPLATES}


class Related:
    """Those that are at hand, as in a file."""

    are_nodes_at_hand = True

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.records: dict[str, list[Field]] = defaultdict(list)  # by resource

    def node(self, name: str) -> Node | None:
        return self.nodes.get(name)

    def nodes_outside(self, node: Node) -> Mapping[str, Node]:
        """By name, at least those of its topology that are not in its pool."""
        return self.nodes

    def find(
        self, resource: str, namespace: str | None, *, selector: str | None = None, fields: str | None = None
    ) -> list[Field]:
        """The filters only make a question cheaper, so more may be found than they select."""
        found = self._all(resource, selector, fields)
        return [each for each in found if not namespace or each["metadata"]["namespace"].value in (namespace, None)]

    def _all(self, resource: str, selector: str | None, fields: str | None) -> Sequence[Field]:
        return self.records[resource]


class AskedRelated(Related):
    """Those of a live cluster, for one look at it. Each question is asked when its answer is needed, and once."""

    are_nodes_at_hand = False

    def __init__(self, kubectl: Kubectl, *, all_namespaces: bool = False) -> None:
        super().__init__()
        self._kubectl = kubectl
        self._all_namespaces = all_namespaces
        self._answers: dict[tuple[str, str | None, str | None], list[Field]] = {}
        self._names_asked: set[str] = set()
        self._may_read_nodes = True

    def node(self, name: str) -> Node | None:
        """It asks for one node, then for that one's pool, and then for all, since a cluster's nodes can be many."""
        if name in self.nodes or name in self._names_asked or not (self._may_read_nodes and is_object_name(name)):
            return self.nodes.get(name)
        self._names_asked.add(name)
        if len(self._names_asked) == 1:
            try:
                self.nodes[name] = Node(self._kubectl.get(POOL.resource, name=name))
            except (AccessError, NotFoundError) as error:
                self._may_read_nodes = not isinstance(error, AccessError)
            return self.nodes.get(name)
        pool = next((node.pool for node in self.nodes.values()), None)
        for selector in [f"{POOL.label}={pool}", None] if pool else [None]:
            if name not in self.nodes and (POOL.resource, selector, None) not in self._answers:
                self.nodes |= {node.name: node for node in map(Node, self._all(POOL.resource, selector, None))}
        return self.nodes.get(name)

    def nodes_outside(self, node: Node) -> Mapping[str, Node]:
        topology = node.hardware and node.hardware.topology
        selector = f"{POOL.label}!={node.pool},{TOPOLOGY_LABEL}{f'={topology}' if topology else ''}"
        self.nodes |= {each.name: each for each in map(Node, self._all(POOL.resource, selector, None))}
        return self.nodes

    def _all(self, resource: str, selector: str | None, fields: str | None) -> Sequence[Field]:
        question = resource, selector, fields
        if question not in self._answers:
            self._answers[question] = []  # so that one which fails is not asked again for each slice
            for is_wide in (True, False) if self._all_namespaces else (False,):
                try:
                    answer = self._kubectl.get(resource, selector=selector, fields=fields, all_namespaces=is_wide)
                except (AccessError, NotFoundError):
                    continue
                self._answers[question] = answer["items"].items()
                break
        return self._answers[question]
