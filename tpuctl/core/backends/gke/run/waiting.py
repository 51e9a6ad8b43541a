"""Saying why a workload's pods have not all started, and ending a wait that is too long."""

import math
import time
from contextlib import suppress

from tpuctl.core.backends.gke.pod_groups import SUSPENDED
from tpuctl.core.backends.gke.run.attempt import Attempt
from tpuctl.core.backends.gke.run.observer import Observer
from tpuctl.core.backends.gke.run.target import NamedWorkload
from tpuctl.core.backends.gke.waits import reason_for_waiting
from tpuctl.core.base.deadline import Backoff
from tpuctl.core.base.errors import NotReadyError, TpuctlError, counted
from tpuctl.core.base.messages import news, step, waiting
from tpuctl.core.base.threads import start_thread

_LOOKS = Backoff(first=3, growth=1.5, longest=30)
_QUIET_LOOKS = 3  # after which a wait is told of even with no reason
_SECONDS_TO_SETTLE = 0.5  # before a reason that the pods themselves show is looked into


class Wait:
    """It lasts for at most `seconds`, in which time in a queue counts only if the user has set them."""

    def __init__(self, target: NamedWorkload, seen: Observer, seconds: float = math.inf) -> None:
        self._target, self._seen, self._seconds = target, seen, seconds
        self._since = self._looked_at = time.monotonic()
        self._looks, self._is_looking = 1, False
        self._reason: str | None = None
        self._said: str | None = None
        self._has_bar = False

    def tick(self, attempt: Attempt) -> None:
        now, state = time.monotonic(), self._seen.state
        is_queued = state is not None and state.state == SUSPENDED
        started = attempt.started
        if started and self._has_bar:
            self._has_bar = False
            step()
        if started == len(attempt.traces) or attempt.is_stopping or attempt.taken or (state and not is_queued):
            return
        if is_queued and self._target.lookup.given_timeout is None:
            self._since = now
        is_plain = self._looks == 1 and (is_queued or any(pod.obstacle for pod in self._seen.workload.pods))
        pause = _SECONDS_TO_SETTLE if is_plain else _LOOKS.pause_after(self._looks)
        if now >= self._looked_at + pause and not self._is_looking:
            self._is_looking, self._looks, self._looked_at = True, self._looks + 1, now
            start_thread(self._look)
        is_late = now > self._since + self._seconds
        if is_late:
            self._look()
        condition = f"{self._seen.name} has {started} of {counted(len(attempt.traces), 'pod')} running"
        condition += f": {self._reason}" if self._reason else ""
        if is_late:
            raise NotReadyError(f"timed out after {self._seconds:g} s: {condition}", "Try again, or raise `timeout`.")
        if (reason := self._reason or ("" if self._looks > _QUIET_LOOKS else None)) not in (None, self._said):
            self._said, self._has_bar = reason, not started
            news(f"waiting: {condition}") if started else waiting(condition)

    def _look(self) -> None:
        try:
            with suppress(TpuctlError):
                self._reason = reason_for_waiting(self._target.kubectl(), self._seen.owner, self._seen.workload.pods)
        finally:
            self._is_looking = False
