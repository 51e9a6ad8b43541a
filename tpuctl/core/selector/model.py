"""A request for cores, and the lease that answers it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from tpuctl.core.errors import InputError, quoted
from tpuctl.core.limits import MAX_LABEL_LENGTH
from tpuctl.core.selector import DEFERRED_ORDINAL
from tpuctl.core.selector.policy import NO_KEY, Demand

_LONGEST_TTL = 10**9


@dataclass(frozen=True, kw_only=True)
class CoreRequest:
    """The options of `tpuctl select-core`. A `timeout` of None waits without limit, and one of 0 does not wait."""

    cores_per_replica: int = 1
    key: str | int | None = None
    shared: bool = False
    ordinal: int = DEFERRED_ORDINAL
    timeout: float | None = None
    owner: int | None = None
    ttl: float | None = None
    label: str | None = None

    def __post_init__(self) -> None:
        if self.cores_per_replica < 1:
            raise InputError(f"{self.cores_per_replica} cores a replica is not a positive count", "Ask for at least 1.")
        if self.ordinal < 0 and self.ordinal != DEFERRED_ORDINAL:
            raise InputError(f"{self.ordinal} is not an ordinal", f"Give a core from 0 up, or {DEFERRED_ORDINAL}.")
        if isinstance(self.key, int) and not 0 <= self.key < 2**64:
            raise InputError(f"the key {quoted(self.key)} is not a uint64", "Give a number in that range, or text.")
        if self.timeout is not None and (math.isnan(self.timeout) or self.timeout < 0):
            raise InputError(f"{self.timeout} is not a timeout", "Give a number of seconds, from 0 up.")
        if self.ttl is not None and not 0 < self.ttl <= _LONGEST_TTL:
            raise InputError(f"{self.ttl:g} is not a time to live", f"Give seconds above 0, up to {_LONGEST_TTL:,}.")
        if self.label and len(self.label) > MAX_LABEL_LENGTH:
            raise InputError(f"the label is past the limit of {MAX_LABEL_LENGTH} characters", "Shorten it.")

    @property
    def demand(self) -> Demand:
        ordinal = None if self.ordinal == DEFERRED_ORDINAL else self.ordinal
        return Demand(self.cores_per_replica, self.shared, ordinal, NO_KEY if self.key is None else _digest(self.key))


@dataclass(frozen=True)
class Lease:
    """`request_id` is None where nothing was taken. In `env`, None means unset."""

    ordinal: int
    request_id: int | None
    cores: tuple[int, ...]
    chips: tuple[int, ...]
    env: Mapping[str, str | None]


DEFERRED_LEASE = Lease(
    DEFERRED_ORDINAL, None, (), (), {"TPUCTL_ORDINAL": str(DEFERRED_ORDINAL), "TPUCTL_REQUEST_ID": None}
)


def _digest(key: str | int) -> str:
    """A key may be long or private, and other users read the ledger."""
    import hashlib

    return hashlib.sha256(str(key).encode(errors="backslashreplace")).hexdigest()[:24]
