"""What a provider is, and the values that pass between it and the supervisor. Times are on the driver's clock."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from tpuctl.core.base.errors import TpuctlError
from tpuctl.core.cluster.model import Status
from tpuctl.core.cluster.targets import Target


class Refusal(NamedTuple):
    """Why a write was not done. With an `error`, asking again or elsewhere would not help."""

    reason: str
    error: TpuctlError | None = None
    is_regional: bool = False  # it holds for the region's other zones too


class Allocation(NamedTuple):
    """All that was made under one name in one zone, as it was at one look."""

    target: Target
    status: Status
    state: str  # in the API's own words
    identity: str  # which tells it from an earlier one of its name
    removal: Literal["plain", "forced"] | None = None  # how it can be deleted in this state, if it can
    slices: tuple[Target, ...] = ()
    hardware: str = ""  # for people
    token: str | None = None  # from its ownership label, which only what tpuctl made has
    delete_after: str | None = None  # from the label that names the command which is to delete it
    ended_by: Literal["service", "person", "unknown"] = "service"  # if it has ended; only the first is replaced
    failure: Refusal | None = None  # why it could not be made
    has_survivors: bool = False  # it is dead as a whole, but some of its slices are not
    lacks_a_slice: bool = False  # it is degraded only because one is being deleted, or cannot be seen
    differences: tuple[str, ...] = ()  # from the order
    part_of: Target | None = None  # where it is one slice of another
    term_ends: float | None = None  # when it is due to be taken back, in seconds since 1970

    def __str__(self) -> str:
        return f"{self.target} in {self.target.zone}"

    @property
    def zone(self) -> str:
        return str(self.target.zone)

    @property
    def condition(self) -> str:
        return f"{self} is {self.state}"

    @property
    def deleting_command(self) -> str:
        return deleting_command(self.part_of or self.target)


def deleting_command(target: Target) -> str:
    name, project, zone = (shlex.quote(str(word)) for word in (target.name, target.project, target.zone))
    return f"`tpuctl delete {name} --project {project} --zone {zone}`"


class Resource(NamedTuple):
    """An allocation as the library shows it, by its full `name`. `state` is None where it was never seen."""

    name: str
    state: str | None
    description: str


class Look(NamedTuple):
    """Read what has the target's name in these zones, and these operations, no sooner than `at`."""

    target: Target
    zones: tuple[str, ...]
    at: float = 0
    operations: tuple[str, ...] = ()


class Ask(NamedTuple):
    """Request the TPU. It gets `token` and `delete_after` as labels, and may be queued for `valid_for` seconds."""

    zone: str
    token: str
    valid_for: float | None = None
    delete_after: str | None = None
    made: Allocation | None = None  # the parts that its earlier writes made


class Delete(NamedTuple):
    """`key` is the same for a delete that is sent again because nothing is known of the first."""

    allocation: Allocation
    key: str


class Write(NamedTuple):
    """One HTTP request that makes or deletes the resource of this full `name`."""

    name: str
    method: str
    path: str
    query: Mapping[str, Any]
    body: Mapping[str, Any] | None = None


class Seen(NamedTuple):
    """`finished` has the operations that have ended, each with its refusal if it failed."""

    allocations: tuple[Allocation, ...]
    finished: Mapping[str, Refusal | None] = {}
    has_lock: bool = True  # the driver clears it if another process on this machine has the name's lock
    date: float = 0  # in seconds since 1970, which the driver fills in


class Unread(NamedTuple):
    """A look failed, and so says nothing at all."""

    error: TpuctlError


class Accepted(NamedTuple):
    """The API took a write. It has an `operation` unless that is over already."""

    operation: str | None = None


class Refused(NamedTuple):
    """The API said that it did not do a write."""

    refusal: Refusal


class Unconfirmed(NamedTuple):
    """A write may or may not take effect."""

    error: TpuctlError
    retry_after: float = 0
    is_conflict: bool = False


Reply = Accepted | Refused | Unconfirmed


class Provider(Protocol):
    """The part of a backend that makes and deletes TPUs. It decides nothing, and never waits for a change.

    It is made for one order, or with none, only to find and delete. `seconds` bound all the requests of a call.
    """

    def check(self) -> Target:
        """Refuse an order that this backend cannot make, and else give what it would be called. It sends nothing."""

    def connect(self) -> None:
        """Get ready to send, so that missing credentials are reported before anything has begun."""

    def find(self, look: Look, seconds: float) -> Seen | Unread:
        """Absence is reported only on the API's own word."""

    def find_named(self, targets: Sequence[Target], seconds: float) -> list[Allocation | None]:
        """For each name as a user gave it, all that deleting it would delete."""

    def find_dead(self, seconds: float) -> list[Allocation]:
        """All that holds quota for nothing, where the query points."""

    def next_writes(self, action: Ask | Delete) -> Sequence[Write]:
        """All that are still to do, and at least one. It is pure, so a dry run shows the very requests."""

    def send(self, write: Write, seconds: float) -> Reply:
        """Once. Deleting what is gone already is accepted."""
