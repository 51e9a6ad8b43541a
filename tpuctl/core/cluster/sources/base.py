"""What a source is, and the values that it returns.

A source says whether it handles a target, observes targets, and lists a place. It never judges or waits: a slice that
is not ready is a value like any other, with the source's own state and a neutral phase. Field names, states and the
hints that go with them stay inside each source.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from tpuctl.core.cluster.listing import Listing
from tpuctl.core.cluster.model import Membership, Tpu
from tpuctl.core.cluster.places import Place
from tpuctl.core.cluster.targets import Target
from tpuctl.core.errors import TpuctlError

API_OPTIONS = ("api_endpoint", "api_version", "discovery_url", "no_auth")  # fields of a query


class SliceReport(NamedTuple):
    """One slice as it is now. A request whose slices are not made yet is one report, with no workers."""

    tpu: Tpu
    condition: str = ""  # in the source's own words, such as "TPU train is CREATING"
    advice: str = ""  # what to do about it, where the source knows better than "wait" or "ask for a new one"
    exists: bool = True  # False for a slice that was promised, but cannot be seen yet
    was_accepted: bool = False  # it is from a cluster that was saved, so having too few workers is only a warning


class Observation(NamedTuple):
    """One look at some targets: their slices in order, and an error for each target that could not be seen."""

    slices: Sequence[SliceReport]
    failures: Sequence[TpuctlError] = ()
    notes: Sequence[str] = ()
    coordinator_port: int | None = None
    this_worker: int | None = None  # where the one slice is this machine's own
    member_of: Membership | None = None


class HostIdentity(NamedTuple):
    """What a worker has published of itself. Each key is a type and a key, and `instance` is its VM's name."""

    host_keys: tuple[str, ...] = ()
    instance: str | None = None


class Admission(NamedTuple):
    """What was done for a key. `user` is the name to log in with, where the source decides that."""

    user: str | None = None
    news: str | None = None  # what was changed, if anything was


class Gatekeeper(ABC):
    """The part of a source that knows how its workers are logged in to."""

    @abstractmethod
    def identities(self, tpu: Tpu) -> Sequence[HostIdentity]:
        """One for each worker, or none."""

    @abstractmethod
    def admit(self, tpu: Tpu, user: str, public_key: str, *, may_write: bool) -> Admission:
        """Make sure that the key is published for this TPU; or without `may_write`, only find the user's name."""


class Source(ABC):
    """One source, for the length of one query. It may remember what it saw at its last look."""

    takes: ClassVar[str]  # what it handles, for messages: "grpc:// lists"
    is_live: ClassVar[bool] = False  # whether a second look can differ from the first
    known_states: ClassVar[Sequence[str]] = ()  # those that its listings may have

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

    def gatekeeper(self) -> Gatekeeper | None:
        """None where the source has no API to ask."""
        return None

    def list_place(self, place: Place) -> Listing:
        """Its TPUs in a project and zone. Most sources know of no project, and have none."""
        return Listing()
