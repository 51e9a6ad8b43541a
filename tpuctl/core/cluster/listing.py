"""A listing: the TPUs of a place, in any state, and the filters that narrow it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeVar

from tpuctl.core.cluster.model import Phase
from tpuctl.core.errors import InputError, quoted

Tier = Literal["on-demand", "spot", "reserved", "flex-start"]  # the kind of capacity


@dataclass(frozen=True)
class ListedTpu:
    """One row of a listing. `workers` is a count, since a TPU that is not ready has no addresses to rely on.

    One that is `dead` will never run again, and holds quota until it is deleted.
    """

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
    phase: Phase
    created: str | None = None
    chips: int | None = None
    tier: Tier = "on-demand"
    queued_resource: str | None = None  # the name of the one that it came from
    dead: bool = False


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

    `unreadable` has a line for whatever is left out because it could not be read, or made no sense.
    """

    tpus: tuple[ListedTpu, ...] = ()
    unreachable: tuple[str, ...] = ()
    unreadable: tuple[str, ...] = ()
    queued_resources: tuple[ListedQueuedResource, ...] = ()

    @property
    def notes(self) -> list[str]:
        zones = (f"the list may be incomplete: {zone} could not be reached" for zone in self.unreachable)
        return [*zones, *self.unreadable]


def dead_ones(listing: Listing) -> list[ListedTpu | ListedQueuedResource]:
    """What holds quota for nothing. A slice is counted in its request."""
    return [row for row in _rows(listing) if row.dead and not (isinstance(row, ListedTpu) and row.queued_resource)]


class Totals(NamedTuple):
    """`waiting` counts the requests that have no TPUs yet. Chips of a type that is not known count as none."""

    tpus: int
    chips: int
    ready_chips: int
    waiting: int
    waiting_chips: int
    dead: int
    dead_chips: int


def totals(listing: Listing) -> Totals:
    def chips(rows: Iterable[ListedTpu | ListedQueuedResource]) -> int:
        return sum(row.chips or 0 for row in rows)

    ready, dead = (tpu for tpu in listing.tpus if tpu.phase == "ready"), dead_ones(listing)
    waiting = [request for request in listing.queued_resources if request.phase == "pending"]
    return Totals(
        len(listing.tpus), chips(listing.tpus), chips(ready), len(waiting), chips(waiting), len(dead), chips(dead)
    )


def merged(listings: Sequence[Listing]) -> Listing:
    def in_order(rows: Iterable[Row]) -> tuple[Row, ...]:
        return tuple(sorted(rows, key=lambda row: (row.zone, row.name)))

    return Listing(
        tpus=in_order(tpu for listing in listings for tpu in listing.tpus),
        unreachable=tuple(sorted({zone for listing in listings for zone in listing.unreachable})),
        unreadable=tuple(line for listing in listings for line in listing.unreadable),
        queued_resources=in_order(request for listing in listings for request in listing.queued_resources),
    )


def in_states(listing: Listing, states: Iterable[str], known_states: Iterable[str]) -> Listing:
    """Those in any of `states`, or all with none. A mistyped state is an error, and not an empty list."""
    wanted = {state.strip().upper() for state in states}
    known = dict.fromkeys([*known_states, *(row.state for row in _rows(listing))])
    if unknown := sorted(wanted.difference(known)):
        raise InputError(f"{quoted(unknown[0])} is not a state of a TPU", f"Use one of: {', '.join(known)}.")
    return _only(listing, lambda row: not wanted or row.state in wanted)


def with_labels(listing: Listing, labels: Mapping[str, str | None]) -> Listing:
    """Those that have all of `labels`, where None matches any value."""
    return _only(
        listing,
        lambda row: all(key in row.labels and value in (None, row.labels[key]) for key, value in labels.items()),
    )


def _rows(listing: Listing) -> list[ListedTpu | ListedQueuedResource]:
    return [*listing.tpus, *listing.queued_resources]


def _only(listing: Listing, keeps: Callable[[ListedTpu | ListedQueuedResource], bool]) -> Listing:
    tpus, requests = filter(keeps, listing.tpus), filter(keeps, listing.queued_resources)
    return replace(listing, tpus=tuple(tpus), queued_resources=tuple(requests))
