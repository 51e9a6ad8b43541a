"""A listing: the TPUs of a place, in any state, and the filters that narrow it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from tpuctl.core.cluster.model import Phase
from tpuctl.core.errors import InputError, quoted


@dataclass(frozen=True)
class ListedTpu:
    """One row of a listing. `workers` is a count, since a TPU that is not ready has no addresses to rely on."""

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


@dataclass(frozen=True)
class Listing:
    """TPUs by zone and name. `unreachable` names the zones whose TPUs may be missing.

    `unreadable` has a line for each TPU that is left out because its description made no sense.
    """

    tpus: tuple[ListedTpu, ...] = ()
    unreachable: tuple[str, ...] = ()
    unreadable: tuple[str, ...] = ()

    @property
    def notes(self) -> list[str]:
        zones = (f"the list may be incomplete: {zone} could not be reached" for zone in self.unreachable)
        return [*zones, *self.unreadable]


def merged(listings: Sequence[Listing]) -> Listing:
    tpus = sorted((tpu for listing in listings for tpu in listing.tpus), key=lambda tpu: (tpu.zone, tpu.name))
    unreachable = sorted({zone for listing in listings for zone in listing.unreachable})
    return Listing(tuple(tpus), tuple(unreachable), tuple(line for listing in listings for line in listing.unreadable))


def in_states(listing: Listing, states: Iterable[str], known_states: Iterable[str]) -> Listing:
    """Those in any of `states`, or all with none. A mistyped state is an error, and not an empty list."""
    wanted = {state.strip().upper() for state in states}
    known = dict.fromkeys([*known_states, *(tpu.state for tpu in listing.tpus)])
    if unknown := sorted(wanted.difference(known)):
        raise InputError(f"{quoted(unknown[0])} is not a state of a TPU", f"Use one of: {', '.join(known)}.")
    return replace(listing, tpus=tuple(tpu for tpu in listing.tpus if not wanted or tpu.state in wanted))


def with_labels(listing: Listing, labels: Mapping[str, str | None]) -> Listing:
    """Those that have all of `labels`, where None matches any value."""

    def matches(tpu: ListedTpu) -> bool:
        return all(key in tpu.labels and value in (None, tpu.labels[key]) for key, value in labels.items())

    return replace(listing, tpus=tuple(filter(matches, listing.tpus)))
