"""The selector's values: a request for cores, what it demands of the policy, and the lease that answers it."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from tpuctl.core.base.arguments import (
    check_fields,
    flag,
    number,
    optional,
    positive_count,
    text,
    whole_number,
    wrong_argument,
)
from tpuctl.core.base.errors import InputError, NotFoundError, NotReadyError
from tpuctl.core.base.frozen import FrozenDict
from tpuctl.core.base.limits import MAX_LABEL_LENGTH, MAX_LEDGER_ENTRIES
from tpuctl.core.hardware.runtime_vars import LEASE_ORDINAL, LEASE_REQUEST
from tpuctl.core.selector import DEFERRED_ORDINAL

Key = str | int | bytes | tuple[object, ...]

NO_KEY = ""
_LONGEST_TTL = 10**9


class Demand(NamedTuple):
    """The part of a request that decides which cores it gets.

    `ordinal` is one that it asked for, and `key` is a digest. `withheld` are the chips that are not its to use, and
    `within` is the id of the lease that it divides.
    """

    cores: int
    shared: bool = False
    ordinal: int | None = None
    key: str = NO_KEY
    withheld: frozenset[int] = frozenset()
    within: int | None = None


class KeyHistory(NamedTuple):
    """The finished shared requests of one key: how many, their total time, and where the latest went."""

    runs: int = 0
    nanoseconds: int = 0
    last_ordinal: int | None = None


class History(NamedTuple):
    """What earlier shared requests did. `last_ordinal` is that of the latest of any key, for round robin."""

    keys: Mapping[str, KeyHistory]
    last_ordinal: int = -1


@dataclass(frozen=True, kw_only=True)
class CoreRequest:
    """The options of `tpuctl select-core`. A `timeout` of None waits without limit, and one of 0 does not wait.

    A `key` is text, bytes, a uint64 or a tuple. `within_lease` takes from this thread's innermost `lease()` block, or
    else from the job's lease.
    """

    cores_per_replica: int = 1
    key: Key | None = None
    shared: bool = False
    ordinal: int = DEFERRED_ORDINAL
    timeout: float | None = None
    owner: int | None = None
    ttl: float | None = None
    label: str | None = None
    chips: int | None = None
    within_lease: bool = False

    def __post_init__(self) -> None:
        check_fields(
            self,
            cores_per_replica=positive_count,
            key=optional(check_key),
            shared=flag,
            ordinal=check_ordinal,
            timeout=optional(number),
            owner=optional(whole_number),
            ttl=optional(number),
            label=optional(text),
            chips=optional(positive_count),
            within_lease=flag,
        )
        if self.chips and self.cores_per_replica != 1:
            raise InputError("`chips` cannot be combined with `cores_per_replica`", "Give one of them.")
        if self.timeout is not None and (math.isnan(self.timeout) or self.timeout < 0):
            raise wrong_argument("timeout", "a number of seconds from 0 up", self.timeout)
        if self.ttl is not None and not 0 < self.ttl <= _LONGEST_TTL:
            raise wrong_argument("ttl", f"a number of seconds above 0, up to {_LONGEST_TTL:,}", self.ttl)
        if self.label and len(self.label) > MAX_LABEL_LENGTH:
            raise InputError(f"`label` is past the limit of {MAX_LABEL_LENGTH} characters", "Shorten it.")

    @property
    def demand(self) -> Demand:
        ordinal = None if self.ordinal == DEFERRED_ORDINAL else self.ordinal
        return Demand(self.cores_per_replica, self.shared, ordinal, digest(self.key))


@dataclass(frozen=True)
class Lease:
    """Cores that were granted. `request_id` is None where nothing was taken. In `env`, None means unset."""

    ordinal: int
    request_id: int | None
    cores: tuple[int, ...]
    chips: tuple[int, ...]
    env: Mapping[str, str | None]

    def __post_init__(self) -> None:
        object.__setattr__(self, "env", FrozenDict(self.env))


DEFERRED_LEASE = Lease(
    ordinal=DEFERRED_ORDINAL,
    request_id=None,
    cores=(),
    chips=(),
    env={LEASE_ORDINAL: str(DEFERRED_ORDINAL), LEASE_REQUEST: None},
)


def check_ordinal(name: str, value: object) -> int:
    ordinal = whole_number(name, value)
    if ordinal < 0 and ordinal != DEFERRED_ORDINAL:
        raise wrong_argument(name, f"a core from 0 up, or {DEFERRED_ORDINAL}", ordinal)
    return ordinal


def check_key(name: str, value: object) -> Key:
    """A tuple is allowed because the shapes of a request's inputs are the usual name for its kind of work."""
    if isinstance(value, (str, bytes, tuple)):
        return value
    with suppress(InputError):
        if 0 <= (key := whole_number(name, value)) < 2**64:
            return key
    raise wrong_argument(name, "text, a uint64 or a tuple", value)


def digest(key: Key | None) -> str:
    """A key may be long or private, and other users read the ledger."""
    if key is None:
        return NO_KEY
    import hashlib

    return hashlib.sha256(str(key).encode(errors="backslashreplace")).hexdigest()[:24]


def too_many_requests() -> NotReadyError:
    cause = f"the limit of {MAX_LEDGER_ENTRIES:,} live requests has been reached"
    return NotReadyError(cause, "Release the requests that are done.")


def never_issued(request_id: int, hint: str = "Give an id that was granted.") -> NotFoundError:
    return NotFoundError(f"there never was a request {request_id}", hint)


def wrong_pair(request_id: int, ordinal: int) -> InputError:
    return InputError(
        f"`ordinal`: request {request_id} does not hold core {ordinal}", "Give the pair that was granted."
    )


def can_overlap(first: Demand, second: Demand) -> bool:
    """Whether two demands may hold the same cores at once."""
    return first.shared and second.shared


def overlap(first: range, second: range) -> bool:
    """Whether two runs of cores have one in common."""
    return first.start < second.stop and second.start < first.stop
