"""A project's TPUs, in any state."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tpuctl.core.cluster.lookup import Lookup
from tpuctl.core.cluster.model import with_topology
from tpuctl.core.cluster.sources.tpu_api.client import Client
from tpuctl.core.cluster.sources.tpu_api.nodes import NODE_STATES, count_workers, read_node
from tpuctl.core.cluster.targets import Target
from tpuctl.core.errors import InputError, quoted
from tpuctl.core.inputs.fields import Field


@dataclass(frozen=True)
class ListedTpu:
    name: str
    project: str
    zone: str
    state: str
    health: str | None
    accelerator_type: str | None
    topology: str | None
    workers: int
    spot: bool
    maintenance: str | None
    labels: Mapping[str, str]


@dataclass(frozen=True)
class Listing:
    """`unreachable` names the zones whose TPUs may be missing."""

    tpus: tuple[ListedTpu, ...]
    unreachable: tuple[str, ...]

    @property
    def notes(self) -> list[str]:
        return [f"the list may be incomplete: {zone} could not be reached" for zone in self.unreachable]


def list_nodes(lookup: Lookup, states: Sequence[str], labels: Mapping[str, str | None]) -> Listing:
    """Those in any of `states` that have all of `labels`, where None matches any value."""
    wanted = {state.strip().upper() for state in states}
    place = Target("", lookup.project(), lookup.zone())
    page = Client(lookup).list_all(place)
    listed = [_listed(node, place) for node in page.resources]
    known = dict.fromkeys([*NODE_STATES, *(tpu.state for tpu in listed)])
    if unknown := sorted(wanted.difference(known)):
        raise InputError(f"{quoted(unknown[0])} is not a state of a TPU", f"Use one of: {', '.join(known)}.")
    tpus = [
        tpu
        for tpu in listed
        if (not wanted or tpu.state in wanted)
        and all(key in tpu.labels and value in (None, tpu.labels[key]) for key, value in labels.items())
    ]
    return Listing(tuple(sorted(tpus, key=lambda tpu: (tpu.zone, tpu.name))), tuple(page.unreachable))


def _listed(node: Field, place: Target) -> ListedTpu:
    tpu = with_topology(read_node(node, addresses=False))
    return ListedTpu(
        tpu.title,
        str(place.project),
        str(tpu.zone or place.zone),
        str(tpu.state),
        tpu.health,
        tpu.accelerator_type,
        tpu.topology,
        count_workers(node),
        tpu.spot,
        tpu.maintenance,
        dict(sorted(tpu.labels.items())),
    )
