"""The actions that the supervisor asks for, and the events that answer them. Times are on the driver's clock."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from tpuctl.core.errors import TpuctlError
from tpuctl.core.lifecycle.model import Holding, Refusal


class Look(NamedTuple):
    """Read what has the name in these zones, and these operations, no sooner than `at`."""

    zones: tuple[str, ...]
    at: float
    operations: tuple[str, ...] = ()


class Ask(NamedTuple):
    """Request the TPU. It gets `token` and `give_back` as labels, and may wait in the queue for `valid_for` seconds."""

    zone: str
    token: str
    valid_for: float | None = None
    give_back: str | None = None


class Delete(NamedTuple):
    """`key` is the same for a delete that is sent again because nothing is known of the first."""

    holding: Holding
    key: str


class Work(NamedTuple):
    """Run the job; or if it `only_checks`, just see whether another is running."""

    holding: Holding
    only_checks: bool = False


class Finish(NamedTuple):
    """There is nothing more to do."""


class Seen(NamedTuple):
    """`finished` has the operations that have ended, each with its refusal if it failed.

    Without `has_turn`, another process on this machine is looking after the name.
    """

    holdings: tuple[Holding, ...]
    finished: Mapping[str, Refusal | None] = {}
    has_turn: bool = True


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


class Worked(NamedTuple):
    """How a `Work` ended. All but `succeeded` and `idle` have an `error`."""

    outcome: Literal[
        "succeeded",
        "died",  # by itself or with its TPU, which only the API can tell
        "timed-out",
        "unreached",  # so nothing was started
        "hopeless",  # cancelled, or refused: another try would be wrong or useless
        "idle",
        "busy",
    ]
    error: TpuctlError | None = None


class Interrupted(NamedTuple):
    """A signal, a closed pipe or a bug cut the action short."""

    reason: BaseException


Action = Look | Ask | Delete | Work | Finish
Reply = Accepted | Refused | Unconfirmed
Event = Seen | Unread | Reply | Worked | Interrupted
