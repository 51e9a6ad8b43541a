"""A listing: the TPUs of a place, in any state, and the filters that narrow it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeVar, get_args

from tpuctl.core.base.errors import InputError, quoted
from tpuctl.core.base.frozen import FrozenDict
from tpuctl.core.cluster import TPU_API
from tpuctl.core.cluster.model import Phase, Tpu, with_assumed_topology

Tier = Literal["on-demand", "spot", "reserved", "flex-start"]  # the kind of capacity
_READY = "READY"


@dataclass(frozen=True)
class ListedTpu:
    """One row of a listing. `workers` is a count, since a TPU that is not ready has no addresses to rely on.

    One that is `dead` will never run again, and holds quota until it is deleted. A Kubernetes workload may have
    several `slices`, and runs on the chips of other rows; its project and zone are None unless its nodes can be read.
    """

    name: str
    project: str | None
    zone: str | None
    state: str
    health: str | None
    accelerator_type: str | None
    topology: str | None
    workers: int
    spot: bool
    maintenance: str | None
    labels: Mapping[str, str]
    phase: Phase
    created: str | None = None
    chips: int | None = None
    tier: Tier = "on-demand"
    queued_resource: str | None = None  # the name of the one that it came from
    dead: bool = False
    source: str = TPU_API
    slices: int = 1
    is_workload: bool = False
    namespace: str | None = None  # a workload's


@dataclass(frozen=True, kw_only=True)
class ListedQueuedResource:
    """A request for TPUs, in any state. `nodes` are the names of its slices, and `chips` are those of them all."""

    name: str
    project: str
    zone: str
    state: str
    reason: str | None
    accelerator_type: str | None
    topology: str | None
    nodes: tuple[str, ...]
    labels: Mapping[str, str]
    phase: Phase
    created: str | None
    chips: int | None
    tier: Tier
    dead: bool


Row = TypeVar("Row", ListedTpu, ListedQueuedResource)


@dataclass(frozen=True)
class Listing:
    """TPUs and queued resources, each by zone and name. `unreachable` names the zones whose TPUs may be missing.

    `unreadable` has a line for whatever is left out because it could not be read, or made no sense. `sources` are those
    that were asked, and `all_namespaces` is whether they were asked for the workloads of every namespace.
    """

    tpus: tuple[ListedTpu, ...] = ()
    unreachable: tuple[str, ...] = ()
    unreadable: tuple[str, ...] = ()
    queued_resources: tuple[ListedQueuedResource, ...] = ()
    sources: tuple[str, ...] = (TPU_API,)
    all_namespaces: bool = False

    @property
    def notes(self) -> list[str]:
        zones = (f"the list may be incomplete: {zone} could not be reached" for zone in self.unreachable)
        return [*zones, *self.unreadable]


def row_for(name: str, slices: Sequence[Tpu], *, workers: int, created: str | None, tier: Tier) -> ListedTpu:
    """One row for all that goes by one name. The slice that is furthest from ready gives the state."""
    worst = with_assumed_topology(max(slices, key=lambda tpu: get_args(Phase).index(tpu.phase)))
    return ListedTpu(
        name=name,
        project=worst.project,
        zone=worst.zone,
        state=str(worst.state),
        health=next((tpu.health for tpu in slices if tpu.health), None),
        accelerator_type=worst.accelerator_type,
        topology=worst.topology,
        workers=workers,
        spot=tier == "spot",
        maintenance=next((tpu.maintenance for tpu in slices if tpu.maintenance), None),
        labels=FrozenDict(sorted(worst.labels.items())),
        phase=worst.phase,
        created=created,
        chips=chips_of(slices),
        tier=tier,
        source=str(worst.source),
        slices=len(slices),
    )


def chips_of(slices: Iterable[Tpu]) -> int | None:
    """None if a type is not known."""
    try:
        return sum(tpu.accelerator().topology.chips for tpu in slices)
    except InputError:
        return None


def dead_ones(listing: Listing) -> list[ListedTpu | ListedQueuedResource]:
    """What holds quota for nothing. A slice is counted in its request."""
    return [row for row in _rows(listing) if row.dead and not (isinstance(row, ListedTpu) and row.queued_resource)]


class Totals(NamedTuple):
    """`waiting` counts the requests that have no TPUs yet. Chips of a type that is not known count as none.

    A workload's chips are those of a node pool, so it counts only among the `workloads`.
    """

    tpus: int
    chips: int
    ready_chips: int
    waiting: int
    waiting_chips: int
    dead: int
    dead_chips: int
    workloads: int


def totals(listing: Listing) -> Totals:
    def chips(rows: Iterable[ListedTpu | ListedQueuedResource]) -> int:
        return sum(row.chips or 0 for row in rows)

    tpus = [tpu for tpu in listing.tpus if not tpu.is_workload]
    ready, dead = (tpu for tpu in tpus if tpu.phase == "ready"), dead_ones(listing)
    waiting = [request for request in listing.queued_resources if request.phase == "pending"]
    workloads = len(listing.tpus) - len(tpus)
    return Totals(len(tpus), chips(tpus), chips(ready), len(waiting), chips(waiting), len(dead), chips(dead), workloads)


def merged(listings: Sequence[Listing]) -> Listing:
    def in_order(rows: Iterable[Row]) -> tuple[Row, ...]:
        return tuple(sorted(rows, key=lambda row: (row.zone or "", row.name, getattr(row, "namespace", None) or "")))

    return Listing(
        tpus=in_order(tpu for listing in listings for tpu in listing.tpus),
        unreachable=tuple(sorted({zone for listing in listings for zone in listing.unreachable})),
        unreadable=tuple(line for listing in listings for line in listing.unreadable),
        queued_resources=in_order(request for listing in listings for request in listing.queued_resources),
    )


def in_states(listing: Listing, states: Iterable[str], known_states: Iterable[str]) -> Listing:
    """Those in any of `states`, or all with none. A mistyped state is an error, and not an empty list.

    Each source has its own word for a TPU that is ready, so READY stands for all of them.
    """
    wanted = {state.strip().upper() for state in states}
    known = dict.fromkeys([_READY, *known_states, *(row.state for row in _rows(listing))])
    if unknown := sorted(wanted.difference(known)):
        raise InputError(f"{quoted(unknown[0])} is not a state of a TPU", f"Use one of: {', '.join(known)}.")

    def keeps(row: ListedTpu | ListedQueuedResource) -> bool:
        return row.state in wanted or (_READY in wanted and isinstance(row, ListedTpu) and row.phase == "ready")

    return _only(listing, keeps) if wanted else listing


def with_labels(listing: Listing, labels: Mapping[str, str | None]) -> Listing:
    """Those that have all of `labels`, where None matches any value."""
    return _only(
        listing,
        lambda row: all(key in row.labels and value in (None, row.labels[key]) for key, value in labels.items()),
    )


def in_zones(listing: Listing, covers: Callable[[str], bool]) -> Listing:
    return _only(listing, lambda row: covers(str(row.zone)))


def _rows(listing: Listing) -> list[ListedTpu | ListedQueuedResource]:
    return [*listing.tpus, *listing.queued_resources]


def _only(listing: Listing, keeps: Callable[[ListedTpu | ListedQueuedResource], bool]) -> Listing:
    tpus, requests = filter(keeps, listing.tpus), filter(keeps, listing.queued_resources)
    return replace(listing, tpus=tuple(tpus), queued_resources=tuple(requests))
