"""The judge of a job that is being followed: when to stop its other ranks, when it is over, and why it ended.

A status alone says little, since a preempted program may exit 0, crash, or never be heard of again. The evidence is
each worker's notice, a TERM that we did not send, a new boot id, and the API:

    every worker answers, and none has had a notice    the statuses count, at once
    a notice stands                                    nobody is signalled, and the job was taken
    a TERM came from elsewhere                         the job was taken if that worker goes down within a minute
    a worker is silent, and nothing else is wrong      the job runs on, for as long as the API says that the TPU lives
    a worker is silent, and another rank has failed    the API gets three minutes to say that the TPU was taken
"""

import math
from collections.abc import Mapping, Sequence

from tpuctl.core.base.deadline import Clock
from tpuctl.core.base.errors import ApiError, TpuctlError
from tpuctl.core.base.messages import news, warn
from tpuctl.core.cluster.query import DEFAULT_SECONDS
from tpuctl.core.jobs.endings import SIGNS, failure_of
from tpuctl.core.jobs.model import (
    NOTICES,
    CancelledError,
    Interruption,
    RankResult,
    TakenError,
    UnfollowedError,
    first_failure,
    running_ranks,
)
from tpuctl.core.jobs.ranks import ranks_text
from tpuctl.core.jobs.runner import Contact, Sighter, Watch
from tpuctl.core.jobs.sightings import Sightings, went_away

SECONDS_FOR_THE_API = 180
_SECONDS_OF_NOTICE = 30  # that a preempted machine lives on
_SECONDS_TO_GO_DOWN = 60  # after a shutdown's TERM
_SECONDS_TO_ANSWER, _SECONDS_TO_RECONNECT = 5, 2
SECONDS_TO_KILL = 15  # past the grace period
_TOLD_TO_STOP = ("cancelled", "timed-out", "stopped")
_SURE_SIGNS: tuple[Interruption, ...] = (*NOTICES, "reboot")


class Judge:
    """`is_over` is called again and again while the watch is read, and then `verdict`."""

    def __init__(self, watch: Watch, lookup: Sighter, clock: Clock, silence_limit: float = math.inf) -> None:
        self._watch = watch
        self._api = Sightings(lookup, clock)
        self._clock = clock
        self._timeout = timeout = lookup.given_timeout
        self._silence_limit = silence_limit
        self._seconds_for_the_api = min(SECONDS_FOR_THE_API, timeout or math.inf)
        self._asked_at = self._stopped_at = self._failed_at = math.inf
        self._saving_until, self._is_sparing = -math.inf, False
        self._silent_since: dict[int, float] = {}
        self._signalled_at: dict[int, float] = {}
        self._given_up: dict[int, RankResult] = {}
        self._noticed: set[tuple[int, str]] = set()

    def ranks(self) -> list[RankResult]:
        """The watch's, with what has been concluded of those that will not answer."""
        return [self._given_up.get(each.rank, each) for each in self._watch.ranks()]

    def note_output(self) -> None:
        """The news of a rank's end may be queued behind it."""
        if self._stopped_at < math.inf:
            self._stopped_at = self._clock.monotonic()

    def is_over(self) -> bool:
        now, contacts = self._clock.monotonic(), self._watch.contacts()
        self._note_notices(contacts, now)
        unsettled = [each for each in self.ranks() if self._is_unsettled(each, contacts[each.rank], now)]
        silent = [each for each in unsettled if contacts[each.rank].is_silent]
        self._silent_since = {each.rank: self._silent_since.get(each.rank, now) for each in silent}
        if silent or now < self._saving_until:
            self._api.look_if_due(now, is_silent=bool(silent))
        for each in silent:
            self._consider_silent(each, contacts[each.rank], now)
        ranks, is_asking = self.ranks(), False
        if self._api.is_gone or first_failure(ranks):
            self._failed_at = min(self._failed_at, now)
            is_asking = self._stop_the_rest(ranks, contacts, now)
        elif not silent and now >= self._saving_until:
            self._api.note_all_is_well()
        for each in unsettled if self._stopped_at < math.inf else ():
            contact = contacts[each.rank]
            is_spared = self._is_sparing and contact.notice in NOTICES and self._api.is_gone
            is_stuck = now > self._stopped_at + self._watch.job.grace + SECONDS_TO_KILL
            if each.outcome == "running" and not contact.is_silent and (is_spared or is_stuck):
                self._give_up(each, contact)
        return not is_asking and all(each.rank in self._given_up for each in unsettled)

    def verdict(self, what: str) -> TpuctlError | None:
        ranks = self.ranks()
        first, failure = first_failure(ranks), failure_of(ranks, what)
        if failure and any(each.outcome == "cancelled" for each in ranks):
            cancelled = CancelledError(str(failure), failure.hint)
            cancelled.rank = first
            return cancelled
        if first and first.outcome == "timed-out":
            return failure
        if not failure and all(each.notice == "none" for each in ranks):
            return None
        contacts = self._watch.contacts()
        for sign in _SURE_SIGNS:
            if signed := [each for each in ranks if sign in (each.interruption, contacts[each.rank].notice)]:
                return self._taken(f"{signed[0]} {SIGNS[sign]} while {what} ran", sign)
        self._api.look(self._clock.monotonic())
        return self._with_the_apis_word(ranks, failure, what)

    def _with_the_apis_word(
        self, ranks: Sequence[RankResult], failure: TpuctlError | None, what: str
    ) -> TpuctlError | None:
        seen = self._api.latest
        # Workers that have just answered were not replaced under the job.
        if seen.phase == "gone" and (failure or not seen.is_replaced):
            return self._taken(str(failure or f"{what} exited 0, perhaps only because it was told to shut down"))
        if not failure:
            return None
        if went_down := [each for each in ranks if each.interruption and each.rank in self._given_up]:
            return self._taken(f"{went_down[0]} {SIGNS['signal']} while {what} ran, and went down", "signal")
        if self._api.had_maintenance(self._watch.job.started):
            return self._taken(f"the TPU had maintenance while {what} ran; {failure}", "maintenance")
        if seen.phase == "stopped" and self._given_up:
            return self._taken(f"{seen.obstacle}; {failure}")
        if seen.phase in ("pending", "stopped"):
            warn(str(seen.obstacle))
        return failure

    def _taken(self, cause: str, sign: Interruption | None = None) -> TakenError:
        said = f"{self._api.latest.obstacle}; " if self._api.is_gone else ""
        is_final = said or sign == "preemption"
        error = went_away(said + cause) if is_final else TakenError(cause, "Run the job again once the TPU is back.")
        error.sign = sign
        return error

    def _is_unsettled(self, result: RankResult, contact: Contact, now: float) -> bool:
        if result.rank in self._given_up:
            return False
        if result.interruption != "signal" or self._api.is_gone:
            return result.is_pending
        if contact.notice in NOTICES:
            self._give_up(result, contact)
            return False
        until = self._signalled_at.setdefault(result.rank, now) + min(_SECONDS_TO_GO_DOWN, self._timeout or math.inf)
        self._saving_until = max(self._saving_until, until)
        return contact.is_silent or now < until

    def _note_notices(self, contacts: Mapping[int, Contact], now: float) -> None:
        for notice in NOTICES:
            ranks = [rank for rank, each in contacts.items() if each.notice == notice and not each.is_silent]
            if ranks:
                self._saving_until = max(self._saving_until, now + _SECONDS_OF_NOTICE)
                if self._is_sparing and not self._api.is_gone:  # so they are told again if the notice is lifted
                    self._stopped_at = math.inf
            if new := [rank for rank in ranks if (rank, notice) not in self._noticed]:
                self._noticed.update((rank, notice) for rank in new)
                news(f"a {notice} notice has come for {ranks_text(new)}; the job is left to save its work")

    def _consider_silent(self, result: RankResult, contact: Contact, now: float) -> None:
        since, seen = self._silent_since[result.rank], self._api.latest
        is_stopped = seen.phase == "stopped" and self._api.looked_at >= since
        if self._api.is_gone or is_stopped or contact.notice == "preemption":
            if now >= since + _SECONDS_TO_RECONNECT:  # a shutdown's TERM ends our shell, while the rank still saves
                self._give_up(result, contact)
            return
        # An API that is out of reach too says only that we are offline.
        is_offline = isinstance(seen.obstacle, ApiError)
        limit = self._timeout or (math.inf if is_offline else DEFAULT_SECONDS)
        is_unheard = seen.phase is None and now >= max(since, self._api.heard_at) + limit
        doomed_at = max(since, min(self._failed_at, since + self._silence_limit))
        if doomed_at <= now:
            is_late = now >= doomed_at + self._seconds_for_the_api and self._api.looked_at >= now
            if is_unheard or (is_late and not is_offline):
                self._give_up(result, contact)
        elif is_unheard:
            raise self._unfollowed(f"{result} has been out of reach for {now - since:.0f} s")
        elif seen.phase == "pending" and now >= since + (self._timeout or math.inf):
            raise self._unfollowed(f"timed out: {seen.obstacle}")
        elif (
            self._api.had_maintenance(self._watch.job.started)
            and now >= max(since, self._api.under_repair_at) + self._seconds_for_the_api
        ):
            raise self._unfollowed(f"{result} has not come back after the TPU's maintenance")

    def _give_up(self, result: RankResult, contact: Contact) -> None:
        sign = next((each for each in NOTICES if each == contact.notice), result.interruption)
        heard = min(result.heard, self._clock.monotonic())
        self._given_up[result.rank] = result._replace(outcome="lost", interruption=sign, heard=heard)

    def _unfollowed(self, cause: str) -> UnfollowedError:
        job = self._watch.job
        hint = f"{job.command_for('logs', '--follow')} follows it, and the command that started it takes it up."
        return UnfollowedError(f"{cause}, and job {job.id} may still be running", hint)

    def _stop_the_rest(self, ranks: Sequence[RankResult], contacts: Mapping[int, Contact], now: float) -> bool:
        """Only once every worker has had the chance to tell of a notice, since a rank may have failed of another's.

        It is true while answers are awaited. A worker that has lost track of the job may still have its processes.
        """
        goes_on = self._watch.job.keeps_going and running_ranks(ranks) and not self._api.is_gone
        if self._stopped_at < math.inf or goes_on or all(each.has_known_end for each in ranks):
            return False
        first = first_failure(ranks)
        is_users_word = (first and first.outcome in _TOLD_TO_STOP) or any(each.outcome == "cancelled" for each in ranks)
        if not is_users_word:
            if self._asked_at == math.inf:
                self._asked_at = now
                self._watch.ask()
                return True
            has_heard_all = all(each.has_answered or rank in self._given_up for rank, each in contacts.items())
            if not has_heard_all and now < self._asked_at + _SECONDS_TO_ANSWER:
                return True
            if now < min(self._saving_until, self._api.gone_at + _SECONDS_OF_NOTICE):
                return False
        self._stopped_at = now
        self._watch.stop("gracefully" if is_users_word else "spare-saving")
        self._is_sparing = not is_users_word
        return False
