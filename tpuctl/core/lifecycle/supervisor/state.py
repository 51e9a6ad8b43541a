"""What the supervisor wants, and all that it remembers."""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple

from tpuctl.core.errors import TpuctlError
from tpuctl.core.lifecycle import MAX_PREEMPTIONS
from tpuctl.core.lifecycle.model import OVER, Holding, Refusal
from tpuctl.core.lifecycle.supervisor.signals import Action, Ask, Delete, Finish


class Goal(NamedTuple):
    """`run_id` is random, and begins the token of all that this run makes. `timeout` bounds each wait by itself."""

    name: str
    project: str
    zones: tuple[str, ...]
    until: Literal["queued", "ready", "job-done", "deleted", "dead-deleted"]
    run_id: str
    timeout: float
    is_queued: bool = True
    valid_for: float | None = None
    is_for_a_term: bool = False  # the TPU is meant to be taken back at a set time, which is no preemption
    max_preemptions: int = MAX_PREEMPTIONS
    retries: int = 0
    give_back: str | None = None  # stands for the command, if what it makes is to be deleted at its end

    @property
    def waits(self) -> bool:
        return self.until in ("ready", "job-done")

    @property
    def only_deletes(self) -> bool:
        return self.until in ("deleted", "dead-deleted")


class Request(NamedTuple):
    """Our latest ask, until its TPU is ready or the next zone's turn has come."""

    ask: Ask
    asked_at: float
    sends: int = 1
    repeat_at: float = math.inf  # finite while no reply has confirmed it
    last_error: TpuctlError | None = None
    operation: str | None = None
    is_done: bool = False  # its operation ended well
    shows_by: float | None = None  # it was accepted, and has not been seen yet
    refusal: Refusal | None = None

    def has_failed_to_show(self, now: float) -> bool:
        return self.shows_by is not None and not self.operation and now >= self.shows_by


class Removal(NamedTuple):
    """Our latest delete, until its 404."""

    holding: Holding
    sends: int = 1
    answers: int = 0
    repeat_at: float = math.inf
    operation: str | None = None
    error: TpuctlError | None = None  # of its last try


class Doubt(NamedTuple):
    """A write that nothing is known of may still take effect `until` then. An ask `may_make` a TPU."""

    until: float = -math.inf
    zone: str | None = None
    may_make: bool = False


class Death(NamedTuple):
    """A job has died, and unless the API says otherwise `by` then, that was its own doing."""

    error: TpuctlError
    by: float


class State(NamedTuple):
    goal: Goal
    now: float
    ends_at: float  # of the present wait
    action: Action = Finish()
    news: tuple[str, ...] = ()  # of this step alone
    waiting_for: str = ""
    polls: int = 0  # since that last changed

    known: tuple[Holding, ...] = ()  # as each zone was last seen
    zones_read: frozenset[str] = frozenset()
    looked_at: float | None = None  # when the last look that succeeded began
    has_turn: bool = True

    untried: tuple[str, ...] = ()  # the zones of this round, with the present one first
    refusals: tuple[str, ...] = ()  # of the others
    goes_round_again: bool = False
    asks: int = 0
    request: Request | None = None
    removal: Removal | None = None
    doubt: Doubt = Doubt()

    held: Holding | None = None
    was_ready: bool = False
    lost: str | None = None  # the identity of the one that was last held, and died
    first_with: Mapping[str | None, str] = {}  # for each token, the identity that it was first seen on
    adopted: frozenset[str] = frozenset()  # identities
    is_in_use: bool | None = None  # whether another run's job is on the adopted one; None until that is checked
    death: Death | None = None
    preemptions: int = 0
    failures: int = 0
    repairs: int = 0

    is_ending: bool = False
    interrupts: int = 0
    reason: BaseException | None = None  # for the end; None is success
    unfinished: TpuctlError | None = None  # why something could not be given back

    def saying(self, message: str) -> "State":
        return self._replace(news=(*self.news, message))

    def with_fresh_time(self) -> "State":
        return self._replace(ends_at=self.now + self.goal.timeout)

    def made(self, holding: Holding) -> bool:
        """A later one with the same token has copied it, unless it is a slice that is following its request away."""
        is_copy = self.first_with.get(holding.token) != holding.identity and holding.standing != "going"
        return (holding.token or "").startswith(f"{self.goal.run_id}-") and not is_copy

    def owns(self, holding: Holding) -> bool:
        """Whether it is this run's: made by it, left by an interrupted run of the same command, or named to delete."""
        if self.goal.until == "dead-deleted" and holding.standing not in OVER:
            return False
        return self.made(holding) or (holding.identity in self.adopted and not self.is_in_use)

    def removal_of(self, holding: Holding) -> Removal | None:
        return self.removal if self.removal and self.removal.holding.identity == holding.identity else None

    @property
    def is_in_doubt(self) -> bool:
        """Until a look has begun after the time in which an unconfirmed write may take effect."""
        return self.doubt.until > (-math.inf if self.looked_at is None else self.looked_at)

    @property
    def unsettled_in(self) -> str | None:
        """The zone of a write that a crash would now leave in doubt."""
        if isinstance(self.action, Delete):
            return self.expected_in or self.action.holding.zone
        return self.expected_in or (self.doubt.zone if self.is_in_doubt else None)

    @property
    def expected_in(self) -> str | None:
        """The zone in which something of ours may yet turn up."""
        if isinstance(self.action, Ask):
            return self.action.zone
        if self.request and self.request.shows_by is not None:
            return self.request.ask.zone
        return self.doubt.zone if self.is_in_doubt and self.doubt.may_make else None
