"""The driver: it does what a supervisor says, and tells it what came of that. It decides nothing."""

import hashlib
import os
import platform
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from tpuctl.core.base.deadline import Clock
from tpuctl.core.base.errors import TpuctlError
from tpuctl.core.base.messages import news, step, waiting, warn
from tpuctl.core.provision.provider import Ask, Delete, Look, Seen
from tpuctl.core.provision.providers import Providers
from tpuctl.core.provision.supervisor import machine
from tpuctl.core.provision.supervisor.cleanup import leftovers
from tpuctl.core.provision.supervisor.state import Event, Finish, Interrupted, JobEnded, StartJob, State
from tpuctl.core.settings import Settings

_MOST_INTERRUPTS = 4  # which only a bug in the cleanup itself could reach
_LEAST_SECONDS, _MOST_SECONDS = 5.0, 60.0

RunJob = Callable[[StartJob, float], None]  # it also gets the seconds in which to reach the TPU, and raises on failure


def seconds_for_an_action(seconds_left: float) -> float:
    """For all its requests. There are always a few, so that the look at a timeout still says what the TPU is doing."""
    return min(max(seconds_left, _LEAST_SECONDS), _MOST_SECONDS)


class NameLock:
    """Of this user's processes on this machine, only the one that has it may make or clear TPUs of a name.

    It is a lock on a file, which is empty or has the zone of a write with no clear answer. A run that follows a crash
    then waits until that write can no longer take effect.
    """

    def __init__(self, project: str, name: str, settings: Settings) -> None:
        folder = Path(settings.state_home, "tpuctl", "turns", "v1")  # the last is the format's version
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._descriptor = os.open(folder / f"{project.replace(':', '_')}.{name}", os.O_RDWR | os.O_CREAT, 0o600)

    @staticmethod
    def mark(settings: Settings) -> str:
        """The same for all the processes that share these locks. Whoever has one knows that no other of them has."""
        return hashlib.sha256(repr((platform.node(), settings.state_home)).encode()).hexdigest()[:16]

    def take(self) -> bool:
        """Whether it is ours, as it then stays."""
        if sys.platform == "win32":
            return True
        import fcntl

        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def pending_zone(self) -> str | None:
        os.lseek(self._descriptor, 0, os.SEEK_SET)
        return os.read(self._descriptor, 256).decode(errors="replace") or None

    def note(self, pending_zone: str | None) -> None:
        if pending_zone != self.pending_zone():
            os.ftruncate(self._descriptor, 0)
            os.lseek(self._descriptor, 0, os.SEEK_SET)
            os.write(self._descriptor, (pending_zone or "").encode())

    def close(self) -> None:
        os.close(self._descriptor)


class Driver:
    """`state` is always up to date, whatever cuts an action short. With no `lock`, it acts as if it had one."""

    def __init__(
        self,
        state: State,
        providers: Providers,
        clock: Clock = time,
        *,
        lock: NameLock | None = None,
        run_job: RunJob | None = None,
    ) -> None:
        self.state = state
        self._providers = providers
        self._clock = clock
        self._lock = lock
        self._run_job = run_job

    @property
    def due(self) -> float:
        return self.state.action.at if isinstance(self.state.action, Look) else self.state.now

    def advance(self) -> None:
        if (pause := self.due - self._clock.monotonic()) > 0:
            self._clock.sleep(pause)
        self.handle(self._perform())

    def handle(self, event: Event) -> None:
        before = self.state
        self.state = state = machine.step(before, event, self._clock.monotonic())
        if self._lock and state.has_lock and state.looked_at is not None:
            self._lock.note(state.unsettled_in)
        for line in state.news:
            news(line)
        if state.waiting_for and state.waiting_for != before.waiting_for:
            waiting(state.waiting_for)

    def _perform(self) -> Event:
        action, seconds_left = self.state.action, self.state.ends_at - self._clock.monotonic()
        seconds = seconds_for_an_action(seconds_left)
        if isinstance(action, (Ask, Delete)):  # any further write is decided from the next look
            return self._providers.send(action, seconds)
        if isinstance(action, Look):
            has_lock = self._lock is None or self._lock.take()  # first, since what is seen without it may change
            event = self._providers.find(action, seconds)
            return event._replace(has_lock=has_lock, date=self._clock.time()) if isinstance(event, Seen) else event
        assert isinstance(action, StartJob) and self._run_job
        step()
        try:
            self._run_job(action, action.seconds or max(seconds_left, _LEAST_SECONDS))
        except TpuctlError as error:
            return JobEnded(error)
        return JobEnded()


def drive(drivers: Sequence[Driver]) -> None:
    """Until all have finished, with their waits side by side. On every way out, it says what still exists."""
    try:
        _until_finished(drivers)
    finally:
        step()
        for driver in drivers:
            for leftover in leftovers(driver.state):
                news(leftover.description)
    reasons = [driver.state.reason for driver in drivers] + [driver.state.unfinished for driver in drivers]
    if found := [reason for reason in reasons if reason is not None]:
        warn(*(str(other) for other in found if other is not found[0]))
        raise found[0]


def _until_finished(drivers: Sequence[Driver]) -> None:
    def unfinished() -> list[Driver]:
        return [driver for driver in drivers if not isinstance(driver.state.action, Finish)]

    reason: BaseException | None = None
    for _ in range(_MOST_INTERRUPTS):
        try:
            if reason:
                for driver in unfinished():
                    driver.handle(Interrupted(reason))
            while active := unfinished():
                min(active, key=lambda driver: driver.due).advance()
            return
        except (Exception, KeyboardInterrupt) as caught:
            reason = caught
    assert reason
    raise reason
