"""What a provider is, and the values that pass between it and the supervisor. Times are on the driver's clock."""

import hashlib
import math
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from tpuctl.core.base.errors import TpuctlError, command
from tpuctl.core.cluster import TPU_API
from tpuctl.core.cluster.listing import Tier
from tpuctl.core.cluster.model import Status
from tpuctl.core.cluster.targets import Target
from tpuctl.core.gcp.names import region_of
from tpuctl.core.gcp.quotas import Quota
from tpuctl.core.provision.order import Order, Size


class HeldError(TpuctlError):
    """Something keeps a resource from being deleted: another that uses it, or its own protection."""


class Refusal(NamedTuple):
    """Why a write was not done. With an `error`, asking again would not help, nor elsewhere unless it `is_local`."""

    reason: str
    error: TpuctlError | None = None
    is_local: bool = False  # the error is about this zone, or this type
    is_regional: bool = False  # it holds for the region's other zones too
    is_worth_repeating: bool = False  # the same zone may well do better at once


class Choice(NamedTuple):
    """One type in one zone. `target` is what the TPU would be called there."""

    accelerator_type: str
    target: Target
    longest_wait: float = math.inf  # that its request can be given
    has_parts: bool = False  # it takes several writes

    @property
    def zone(self) -> str:
        return str(self.target.zone)

    @property
    def region(self) -> str:
        return region_of(self.zone)


class Allocation(NamedTuple):
    """All that was made under one name in one zone, as it was at one look.

    A part that is there without its TPU, because the writes were cut short, is a `partial` allocation of its own.
    """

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
    failure: Refusal | None = None  # why it could not be made; or while it waits, why waiting will not help
    has_survivors: bool = False  # it is dead as a whole, but some of its slices are not
    lacks_a_slice: bool = False  # it is degraded only because one is being deleted, or cannot be seen
    differences: tuple[str, ...] = ()  # from the nearest order
    part_of: Target | None = None  # where it is one slice of another, or one part
    term_ends: float | None = None  # when it is due to be taken back, in seconds since 1970
    parts: tuple["Allocation", ...] = ()  # that were made with it, and are deleted after it
    never_expires: bool = False  # it has not been granted, and the API will go on trying until it is deleted
    waiter: str | None = None  # as in its ask
    machines: frozenset[str] = frozenset()  # their ids, from when it was ready

    def __str__(self) -> str:
        return f"{self.target} in {self.target.zone}"

    @property
    def zone(self) -> str:
        return str(self.target.zone)

    @property
    def condition(self) -> str:
        return f"{self} is {self.state}"

    @property
    def whole(self) -> Target:
        """What a part was made for, or else its own."""
        return self.part_of if self.part_of and self.status == "partial" else self.target

    @property
    def with_its_parts(self) -> str:
        """For the end of a sentence."""
        return f", with {' and '.join(str(each.target) for each in self.parts)}" if self.parts else ""

    @property
    def identities(self) -> set[str]:
        """Its own, and its parts'."""
        return {each.identity for each in (self, *self.parts)}

    @property
    def deleting_command(self) -> str:
        return deleting_command(self.part_of or self.target)


def deleting_command(target: Target) -> str:
    return command("tpuctl", "delete", target.name, *_place_options(target))


def listing_command(target: Target) -> str:
    return command("tpuctl", "list", *_place_options(target))


def zones_command(choice: Choice) -> str:
    return command("tpuctl", "zones", choice.accelerator_type, "--project", choice.target.project)


def _place_options(target: Target) -> list[str | None]:
    source = [] if target.source == TPU_API else ["--source", target.source]
    return ["--project", target.project, "--zone", target.zone, *source]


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
    held: Allocation | None = None  # as it was last seen, so that its end can be looked up


class Ask(NamedTuple):
    """Request the TPU. It gets `token` and `delete_after` as labels, and may be queued for `valid_for` seconds."""

    choice: Choice
    token: str
    valid_for: float | None = None
    delete_after: str | None = None
    waiter: str | None = None  # stands for the lock of a run that waits, and is to cancel what never expires
    made: tuple[Allocation, ...] = ()  # the parts that its earlier writes made

    @property
    def target(self) -> Target:
        return self.choice.target

    @property
    def zone(self) -> str:
        return self.choice.zone


class Delete(NamedTuple):
    """`key` is the same for a delete that is sent again because nothing is known of the first."""

    allocation: Allocation
    key: str

    @property
    def target(self) -> Target:
        return self.allocation.target


class Write(NamedTuple):
    """One HTTP request that makes or deletes the resource of this full `name`."""

    name: str
    method: str
    path: str
    query: Mapping[str, Any]
    body: Mapping[str, Any] | None = None


def request_id(key: str) -> dict[str, str]:
    """It is the same for the same `key`, so that the API does a write once however often it arrives."""
    return {"requestId": str(uuid.UUID(bytes=hashlib.sha256(key.encode()).digest()[:16], version=4))}


class Seen(NamedTuple):
    """`finished` has the operations that have ended, each with its refusal if it failed."""

    allocations: tuple[Allocation, ...]
    finished: Mapping[str, Refusal | None] = {}
    closed: Mapping[tuple[str, str], Refusal] = {}  # by source and zone, where the project may not use that zone
    vanished: Allocation | None = None  # the look's `held` if it has gone, and the API keeps a record of such ends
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

    It is made for all of a command's orders, whichever backend is to make each; or with none, only to find and delete.
    `seconds` bound all the requests of a call.
    """

    @staticmethod
    def has(size: Size) -> bool:
        """Whether it makes TPUs of that generation."""

    def check(self, order: Order, *, waits: bool) -> Choice:
        """Refuse an order that it cannot make, and else give its choice, with no zone. It sends nothing."""

    def connect(self) -> None:
        """Get ready to send, so that missing credentials are reported before anything has begun."""

    def zones_offering(self, sizes: Sequence[Size], places: Sequence[str], seconds: float) -> list[list[str]]:
        """For each size, the zones among these places that list it. That promises no capacity."""

    def quota_for(self, size: Size, tier: Tier) -> Quota | None:
        """None where its name is not known."""

    def find(self, look: Look, seconds: float) -> Seen | Unread:
        """Absence is reported only on the API's own word."""

    def takes(self, target: Target) -> bool:
        """Whether a name as a user gave it could be one of its TPUs'."""

    def find_named(self, targets: Sequence[Target], seconds: float) -> list[list[Allocation]]:
        """For each such name, all that deleting it would delete."""

    def find_everywhere(self, targets: Sequence[Target], seconds: float) -> list[Allocation]:
        """What has one of these short names, in any zone."""

    def find_dead(self, seconds: float) -> list[Allocation]:
        """All that holds quota for nothing, where the query points."""

    def next_writes(self, action: Ask | Delete) -> Sequence[Write]:
        """All that are still to do, and at least one. It is pure, so a dry run shows the very requests."""

    def send(self, action: Ask | Delete, seconds: float) -> Reply:
        """The first of those, once. Deleting what is gone already is accepted."""
