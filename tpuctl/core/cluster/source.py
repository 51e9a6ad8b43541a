"""What a source is, and the values that it returns.

A source says whether it handles a target, and observes targets; those that are inventories also list what they have.
It never judges or waits: a slice that is not ready is a value like any other, with the source's own state and a neutral
phase. Field names, states and the hints that go with them stay inside each source.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import ClassVar, NamedTuple

from tpuctl.core.base.errors import InputError, TpuctlError, TransientApiError, command
from tpuctl.core.cluster.listing import Listing
from tpuctl.core.cluster.model import Membership, Tpu
from tpuctl.core.cluster.targets import Target

# Fields of a query.
API_OPTIONS = ("api_endpoint", "api_version", "discovery_url", "no_auth", "compute_endpoint")
KUBECTL_OPTIONS = ("context", "namespace")


class SliceReport(NamedTuple):
    """One slice as it is now. A request whose slices are not made yet is one report, with no workers."""

    tpu: Tpu
    condition: str = ""  # in the source's own words, such as "TPU train is CREATING"
    advice: str = ""  # what to do about it, where the source knows better than "wait" or "ask for a new one"
    exists: bool = True  # False for a slice that was promised, but cannot be seen yet
    was_accepted: bool = False  # it is from a cluster that was saved, so having too few workers is only a warning


SliceOrError = SliceReport | TpuctlError


class Observation(NamedTuple):
    """One look at some targets: their slices in order, and an error for each target that could not be seen."""

    slices: Sequence[SliceReport]
    failures: Sequence[TpuctlError] = ()
    notes: Sequence[str] = ()
    coordinator_port: int | None = None
    this_worker: int | None = None  # where the one slice is this machine's own
    member_of: Membership | None = None

    @classmethod
    def of(cls, outcomes: Sequence[SliceOrError], notes: Sequence[str] = ()) -> "Observation":
        slices = [each for each in outcomes if isinstance(each, SliceReport)]
        return cls(slices, [each for each in outcomes if isinstance(each, TpuctlError)], notes)


class SavedTpu(NamedTuple):
    """What goes by one name in a file. It is read in full only if it is chosen."""

    target: Target
    full_name: str
    source: str | None
    read: Callable[[], Sequence[SliceOrError]]
    plan: Callable[[], Sequence[Tpu]] = tuple  # the slices that it asks for, where it says no more than that
    is_by_name: bool = False  # it is left out when all that the file has is taken


class HostIdentity(NamedTuple):
    """What a worker has published of itself. Each key is a type and a key, and `instance` is its VM's name."""

    host_keys: tuple[str, ...] = ()
    instance: str | None = None


class PublishedKey(NamedTuple):
    """What was done for a key. `user` is the name to log in with, where the source decides that."""

    user: str | None = None
    news: str | None = None  # what was changed, if anything was
    is_in_doubt: bool = False  # OS Login may be on, and the key would then have no effect


class LoginKeys(ABC):
    """The part of a source that reads its workers' host keys, and publishes a user's key to them."""

    @abstractmethod
    def identities(self, tpu: Tpu) -> Sequence[HostIdentity]:
        """One for each worker, or none."""

    @abstractmethod
    def publish(self, tpu: Tpu, user: str, public_key: str, *, may_write: bool) -> PublishedKey:
        """Make sure that the key is published for this TPU; or without `may_write`, only find the user's name."""


class Source(ABC):
    """One source, for the length of one query. It may remember what it saw at its last look."""

    takes: ClassVar[str]  # what it handles, for messages: "grpc:// lists"
    is_live: ClassVar[bool] = False  # whether a second look can differ from the first
    name: ClassVar[str | None] = None  # where all of its slices have one `source`

    @abstractmethod
    def handles(self, target: Target) -> bool:
        """Whether this is its kind of target. It need not exist."""

    @abstractmethod
    def observe(self, targets: Sequence[Target]) -> Observation:
        """Look once at targets that it handles."""

    def ignored_options(self, targets: Sequence[Target]) -> Sequence[str]:
        """The fields of a query that have no effect on these targets."""
        return ()

    def planned_slices(self, targets: Sequence[Target]) -> Sequence[Tpu]:
        """Where the targets are all requests, the slices that they ask for. Those have hardware but no workers."""
        return ()

    def full_name(self, tpu: Tpu) -> str:
        """A name by which just this slice, which it has seen, is found again. A source with a runner needs one."""
        raise NotImplementedError

    def login_keys(self, tpu: Tpu) -> LoginKeys | None:
        """For one of the slices that it has seen. None where the source has no API to ask."""
        return None


class Inventory(ABC):
    """The part of a source that lists its TPUs."""

    known_states: ClassVar[Collection[str]]  # those that its listings may have

    @abstractmethod
    def listing(self) -> Listing:
        """All that it has where the query and the settings point."""

    def brief_listing(self, seconds: float) -> Listing:
        """One try at all zones, for saying what a listing does not show. A source with no zones has none."""
        return Listing()

    def listing_of_all_namespaces(self) -> Listing:
        """The same, for a source that has no namespaces."""
        return self.listing()


class NotConfiguredError(InputError):
    """A source has not been set up here at all, so a listing of every source passes over it."""


def deleted_report(tpu: Tpu, subject: object) -> SliceReport:
    """For what was seen at an earlier look, and is not there now."""
    return SliceReport(replace(tpu, phase="gone"), f"{subject} was deleted during the wait", "Request a new one.")


def listing_hint(target: Target) -> str:
    """For one that was not found. Its project may come from its full name, and so be no setting."""
    return f"{command('tpuctl', 'list', '--all', '--project', target.project)} shows every TPU within reach."


def ambiguous_name_error(name: str, full_names: Iterable[str]) -> InputError:
    cause = f"several have the name {name}: {', '.join(full_names)}"
    return InputError(cause, "Give one of these full names, or `zone`.")


def incomplete_search_error(subject: object, unreachable: Iterable[str]) -> TransientApiError:
    cause = f"{subject} was not found, but some zones could not be searched: {', '.join(unreachable)}"
    return TransientApiError(cause, "Try again, or give `zone`.")


def check_distinct(subjects: Iterable[Hashable]) -> None:
    for subject, count in Counter(subjects).items():
        if count > 1:
            raise InputError(f"{subject} is named twice", "Name each slice once.")
