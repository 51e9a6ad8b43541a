"""The driver: it does what a supervisor says, and tells it what came of that. It decides nothing."""

import time
from collections.abc import Callable, Sequence

from tpuctl.core.deadline import Clock
from tpuctl.core.lifecycle.supervisor import machine
from tpuctl.core.lifecycle.supervisor.ending import leftovers
from tpuctl.core.lifecycle.supervisor.signals import Ask, Delete, Event, Finish, Interrupted, Look, Seen, Work, Worked
from tpuctl.core.lifecycle.supervisor.state import State
from tpuctl.core.lifecycle.tpu_api.provider import LEAST_SECONDS, Provider
from tpuctl.core.lifecycle.turn import Turn
from tpuctl.core.messages import warn
from tpuctl.core.remote.listener import JobListener

_MOST_INTERRUPTS = 4  # which only a bug in the ending itself could reach

Worker = Callable[[Work, float], Worked]  # it also gets the seconds in which to reach the TPU


class Driver:
    """`state` is always whole and up to date, whatever cuts an action short. Without a `turn` it always has one."""

    def __init__(
        self,
        state: State,
        provider: Provider,
        listener: JobListener,
        clock: Clock = time,
        *,
        turn: Turn | None = None,
        worker: Worker | None = None,
    ) -> None:
        self.state = state
        self._provider = provider
        self._listener = listener
        self._clock = clock
        self._turn = turn
        self._worker = worker

    @property
    def due(self) -> float:
        return self.state.action.at if isinstance(self.state.action, Look) else self.state.now

    def advance(self) -> None:
        if (pause := self.due - self._clock.monotonic()) > 0:
            self._clock.sleep(pause)
        self.hear(self._perform())

    def hear(self, event: Event) -> None:
        before = self.state
        self.state = state = machine.step(before, event, self._clock.monotonic())
        if self._turn and state.has_turn and state.looked_at is not None:
            self._turn.note(state.unsettled_in)
        for line in state.news:
            self._listener.news(line)
        if state.waiting_for and state.waiting_for != before.waiting_for:
            self._listener.waiting(state.waiting_for)

    def _perform(self) -> Event:
        action, seconds_left = self.state.action, self.state.ends_at - self._clock.monotonic()
        if isinstance(action, Work):
            assert self._worker
            self._listener.settled()
            return self._worker(action, max(seconds_left, LEAST_SECONDS))
        self._provider.allow(seconds_left)
        if isinstance(action, Ask):
            return self._provider.ask(action)
        if isinstance(action, Delete):
            return self._provider.delete(action)
        assert isinstance(action, Look)
        has_turn = self._turn is None or self._turn.take()  # first, since what is seen before one's turn may change
        event = self._provider.look(action)
        return event._replace(has_turn=has_turn) if isinstance(event, Seen) else event


def drive(drivers: Sequence[Driver], listener: JobListener) -> None:
    """Until all have finished, with their waits side by side. On every way out, it says what still exists."""
    try:
        _until_finished(drivers)
    finally:
        listener.settled()
        for driver in drivers:
            for leftover in leftovers(driver.state):
                listener.news(leftover.message)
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
                    driver.hear(Interrupted(reason))
            while active := unfinished():
                min(active, key=lambda driver: driver.due).advance()
            return
        except (Exception, KeyboardInterrupt) as caught:
            reason = caught
    assert reason
    raise reason
