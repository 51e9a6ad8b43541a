"""The judge with nothing but a source, on a clock that only sleeping moves. The supervisor's tests cover its side."""

from types import SimpleNamespace

import pytest

from tests.support.clock import FakeClock
from tpuctl.core import AccessError, GoneError, InputError, NotFoundError, NotReadyError, WorkerError, warnings_to
from tpuctl.core.jobs.judge import judging
from tpuctl.core.jobs.model import LostError

PREEMPTED, REPAIRING = GoneError("it is PREEMPTED"), NotReadyError("it is REPAIRING")


@pytest.mark.parametrize(
    ("error", "looks", "kind", "seconds", "warnings"),
    [
        (WorkerError, [None], WorkerError, 0, []),
        (WorkerError, [PREEMPTED], GoneError, 0, []),
        (WorkerError, [REPAIRING], WorkerError, 0, ["it is REPAIRING"]),
        (LostError, [None] * 5, LostError, 5, []),
        (LostError, [None, REPAIRING, NotFoundError("not found")], GoneError, 3, []),
        (LostError, [AccessError("denied")] * 5, LostError, 5, []),
        (InputError, [], InputError, 0, []),
    ],
)
def test_only_a_silent_worker_is_waited_on_and_only_the_apis_word_counts(error, looks, kind, seconds, warnings):
    clock, heard, unread = FakeClock(), [], list(looks)
    lookup = SimpleNamespace(source=SimpleNamespace(is_live=True), look_again=lambda: unread.pop(0))
    with pytest.raises(kind, match="the job ended"), warnings_to(heard.append), judging(lookup, clock):
        raise error("the job ended")
    assert (clock.now, heard, unread) == (seconds, warnings, [])


def test_a_source_with_no_api_is_not_asked():
    clock = FakeClock()
    with pytest.raises(LostError), judging(SimpleNamespace(source=SimpleNamespace(is_live=False)), clock):
        raise LostError("lost")
    assert clock.now == 0
