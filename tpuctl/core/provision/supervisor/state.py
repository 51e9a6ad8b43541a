"""What the supervisor wants, all that it remembers, and its actions and events besides the provider's."""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple

from tpuctl.core.base.errors import TpuctlError
from tpuctl.core.cluster.model import OVER
from tpuctl.core.cluster.targets import Target
from tpuctl.core.jobs.model import TakenError
from tpuctl.core.provision import MAX_PREEMPTIONS
from tpuctl.core.provision.provider import Allocation, Ask, Choice, Delete, Look, Refusal, Reply, Seen, Unread


class StartJob(NamedTuple):
    """Run the job, or only look at the TPU's jobs. Its `seconds`, if it has any, take the place of the timeout."""

    allocation: Allocation
    purpose: Literal[
        "run",
        "check-free",  # whether the run that made it has gone
        "check-idle",  # whether it can be deleted, once its results have been fetched
    ] = "run"
    seconds: float | None = None
    is_hurried: bool = False  # the process may be killed soon


class Finish(NamedTuple):
    """There is nothing more to do."""


class JobEnded(NamedTuple):
    error: TpuctlError | None = None


class Interrupted(NamedTuple):
    """A signal, a closed pipe or a bug cut the action short."""

    reason: BaseException


Action = Look | Ask | Delete | StartJob | Finish
Event = Seen | Unread | Reply | JobEnded | Interrupted


class Goal(NamedTuple):
    """`run_id` is random, and begins the token of all that this run makes. `timeout` bounds each wait by itself."""

    choices: tuple[Choice, ...]
    until: Literal["queued", "ready", "job-done", "deleted", "dead-deleted"]
    run_id: str
    timeout: float
    valid_for: float | None = None
    term: float | None = None  # the TPU is meant to be taken back after so many seconds, which is no preemption
    recovers_without_end: bool = False  # once the job has lost its TPU, `timeout` does not bound the wait for another
    max_preemptions: int = MAX_PREEMPTIONS
    retries: int = 0
    delete_after: str | None = None  # stands for the command, if what it makes is to be deleted at its end
    waiter: str | None = None  # stands for the lock that this run takes

    @property
    def target(self) -> Target:
        return self.choices[0].target

    @property
    def zones(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(choice.zone for choice in self.choices))

    @property
    def name(self) -> str:
        return self.target.name

    @property
    def waits(self) -> bool:
        return self.until in ("ready", "job-done")

    @property
    def only_deletes(self) -> bool:
        return self.until in ("deleted", "dead-deleted")


class Request(NamedTuple):
    """Our latest ask, until its TPU is ready or the next choice is asked for."""

    ask: Ask
    asked_at: float
    sends: int = 1
    repeat_at: float = math.inf  # finite while no reply has confirmed it, or its next write is due
    last_error: TpuctlError | None = None
    operation: str | None = None
    is_done: bool = False  # its operation ended well
    shows_by: float | None = None  # it was accepted, and has not been seen yet
    has_waited: bool = False  # it was seen in a queue
    unhealthy_since: float = math.inf
    refusal: Refusal | None = None

    def has_failed_to_show(self, now: float) -> bool:
        return self.shows_by is not None and not self.operation and now >= self.shows_by


class Removal(NamedTuple):
    """Our latest delete, until its 404."""

    allocation: Allocation
    sends: int = 1
    answers: int = 0
    repeat_at: float = math.inf
    operation: str | None = None
    error: TpuctlError | None = None  # of its last try


class PendingWrite(NamedTuple):
    """A write that nothing is known of may still take effect `until` then. An ask `may_make` a TPU."""

    until: float = -math.inf
    zone: str | None = None
    may_make: bool = False


class State(NamedTuple):
    goal: Goal
    now: float
    ends_at: float  # of the present wait
    action: Action = Finish()
    news: tuple[str, ...] = ()  # of this step alone
    waiting_for: str = ""
    polls: int = 0  # since that last changed

    known: tuple[Allocation, ...] = ()  # as each zone was last seen
    zones_read: frozenset[str] = frozenset()
    closed: Mapping[tuple[str, str], Refusal] = {}  # by source and zone
    looked_at: float | None = None  # when the last look that succeeded began
    vanished: Allocation | None = None  # what that look said of the held one's end
    has_lock: bool = True
    date: float = 0  # of that look, in seconds since 1970

    untried: tuple[Choice, ...] = ()  # in this round, with the present one first
    refusals: Mapping[Choice, Refusal] = {}  # the latest of each, until a TPU is ready
    goes_round_again: bool = False
    rounds: int = 0  # since the job lost its TPU
    next_round_at: float = -math.inf
    asks: int = 0
    request: Request | None = None
    removal: Removal | None = None
    pending: PendingWrite = PendingWrite()

    held: Allocation | None = None
    was_ready: bool = False
    term_ends: float | None = None  # as a date
    lost: str | None = None  # the identity of the one that was last held, and died
    lost_at: float = 0
    first_with: Mapping[str | None, str] = {}  # for each token, the identity that it was first seen on
    labels: Mapping[str, tuple[str, str | None]] = {}  # each queued resource's `token` and `delete_after`, by identity
    adopted: frozenset[str] = frozenset()  # identities
    is_in_use: bool | None = None  # whether another run's job is on the adopted one; None until that is checked
    failure: TpuctlError | None = None  # the job's own, until the next look
    taken: TakenError | None = None  # how the job last ended, while nothing has been done about that
    taken_at: float = 0
    was_preempted: bool = False  # a worker of the held TPU has said so
    has_run: bool = False
    is_recovering: bool = False  # the job has lost its TPU, and has not got one again
    preemptions: int = 0
    failures: int = 0
    repairs: int = 0

    is_ending: bool = False
    interrupts: int = 0
    is_idle: bool = False  # no job was found on what is to be deleted
    kept_because: str | None = None  # it is not deleted after all
    reason: BaseException | None = None  # for the end; None is success
    unfinished: TpuctlError | None = None  # why something could not be deleted

    def with_news(self, message: str) -> "State":
        return self._replace(news=(*self.news, message))

    def with_fresh_time(self) -> "State":
        has_no_end = self.goal.recovers_without_end and self.is_recovering and not self.is_ending
        return self._replace(ends_at=math.inf if has_no_end else self.now + self.goal.timeout)

    def made(self, allocation: Allocation) -> bool:
        """A later one with the same token has copied it, unless it is a part, or a slice following its request away."""
        is_first = self.first_with.get(allocation.token) == allocation.identity
        is_copy = not is_first and allocation.status not in ("partial", "deleting")
        return (allocation.token or "").startswith(f"{self.goal.run_id}-") and not is_copy

    def owns(self, allocation: Allocation) -> bool:
        """Whether it is this run's: made by it, left by an interrupted run of the same command, or named to delete."""
        if self.goal.until == "dead-deleted" and allocation.status not in OVER:
            return False
        return self.made(allocation) or (allocation.identity in self.adopted and not self.is_in_use)

    def clears(self, allocation: Allocation) -> bool:
        """Whether the end deletes it. Unasked, it takes only what could bill at any later time, and parts of no use."""
        if self.goal.delete_after or self.goal.only_deletes:
            return self.owns(allocation)
        is_cut_short = allocation.never_expires or (allocation.parts and self.removal_of(allocation))
        return (
            self.reason is not None and self.owns(allocation) and bool(is_cut_short or allocation.status == "partial")
        )

    def removal_of(self, allocation: Allocation) -> Removal | None:
        return self.removal if self.removal and self.removal.allocation.identity == allocation.identity else None

    @property
    def has_pending_write(self) -> bool:
        """Until a look has begun after the time in which an unconfirmed write may take effect."""
        return self.pending.until > (-math.inf if self.looked_at is None else self.looked_at)

    @property
    def unsettled_in(self) -> str | None:
        """The zone of a write that a crash would now leave pending."""
        if isinstance(self.action, Delete):
            return self.expected_in or self.action.allocation.zone
        return self.expected_in or (self.pending.zone if self.has_pending_write else None)

    @property
    def awaited_in(self) -> str | None:
        """Where the end has to see what comes of a write, in order to clear that."""
        has_parts = self.reason is not None and self.request and self.request.ask.choice.has_parts
        return self.expected_in if self.goal.delete_after or self.goal.only_deletes or has_parts else None

    @property
    def expected_in(self) -> str | None:
        """The zone in which something of ours may yet appear."""
        if isinstance(self.action, Ask):
            return self.action.zone
        if self.request and self.request.shows_by is not None:
            return self.request.ask.zone
        return self.pending.zone if self.has_pending_write and self.pending.may_make else None
