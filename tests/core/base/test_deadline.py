"""The one retry loop, on a clock that only sleeping moves."""

import math

import pytest

from tests.support.clock import FakeClock
from tpuctl.core.base.deadline import Backoff, Deadline, TimedOutError
from tpuctl.core.base.errors import InputError, TransientApiError

DOUBLING = Backoff(first=1, growth=2, longest=5)


def attempts(*outcomes):
    """Each call gives or raises the next outcome, and the last one repeats."""
    remaining = list(outcomes)

    def attempt():
        outcome = remaining.pop(0) if len(remaining) > 1 else remaining[0]
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    return attempt


def while_transient(error, failures):
    return isinstance(error, TransientApiError)


def test_pauses_grow_to_the_longest_and_a_server_may_ask_for_more():
    clock, busy = FakeClock(), TransientApiError("busy")
    attempt = attempts(*[busy] * 5, TransientApiError("slow down", retry_after=30), busy, "done")
    assert Deadline(100, clock).retry(attempt, DOUBLING, while_transient) == "done"
    assert clock.pauses == [1, 2, 4, 5, 5, 30, 5]


def test_the_last_pause_ends_at_the_deadline_with_the_last_failure():
    clock = FakeClock()
    with pytest.raises(TransientApiError, match="second"):
        Deadline(10, clock).retry(attempts(*map(TransientApiError, ["first", "second"])), DOUBLING, while_transient)
    assert clock.pauses == [1, 2, 4, 3]


def test_an_error_that_will_not_pass_is_raised_at_once():
    clock = FakeClock()
    with pytest.raises(InputError):
        Deadline(10, clock).retry(attempts(InputError("wrong"), "done"), DOUBLING, while_transient)
    assert clock.pauses == []


@pytest.mark.parametrize(("before", "raised"), [([], "timed out"), ([TransientApiError("HTTP 503")], "HTTP 503")])
def test_a_real_failure_says_more_than_a_timeout(before, raised):
    attempt = attempts(*before, TimedOutError("timed out"))
    with pytest.raises((TimedOutError, TransientApiError), match=raised):
        Deadline(10, FakeClock()).retry(attempt, DOUBLING, while_transient)


def test_a_wait_of_weeks_does_not_overflow():
    clock = FakeClock()
    attempt = attempts(*[TransientApiError("busy")] * 2000, "done")
    assert Deadline(math.inf, clock).retry(attempt, Backoff(1, 2.0, 1000), while_transient) == "done"
    assert clock.now > 14 * 86_400


def test_jitter_only_shortens():
    pauses = {Backoff(8, 2, 8, jitter=0.25).pause_after(1) for _ in range(50)}
    assert len(pauses) > 1 and all(6 <= pause <= 8 for pause in pauses)
