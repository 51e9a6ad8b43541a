"""Workers that fail while no job is followed, on a clock that only sleeping moves."""

from types import SimpleNamespace

import pytest

from tests.support.clock import FakeClock
from tpuctl.core import AccessError, GoneError, InputError, NotReadyError, WorkerError, warnings_to
from tpuctl.core.jobs.model import OutOfReachError
from tpuctl.core.jobs.runner import Sighting
from tpuctl.core.jobs.sightings import judging

READY, GONE = Sighting("ready"), Sighting("gone", GoneError("it is PREEMPTED"))
REPAIRING = Sighting("pending", NotReadyError("it is REPAIRING"))


@pytest.mark.parametrize(
    ("error", "looks", "kind", "seconds", "warnings"),
    [
        (WorkerError, [READY], WorkerError, 0, []),
        (WorkerError, [GONE], GoneError, 0, []),
        (WorkerError, [REPAIRING], WorkerError, 0, ["it is REPAIRING"]),
        (OutOfReachError, [READY] * 6, OutOfReachError, 5, []),
        (OutOfReachError, [READY, REPAIRING, GONE], GoneError, 2, []),
        (OutOfReachError, [Sighting(None, AccessError("denied"))] * 6, OutOfReachError, 5, []),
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
    with pytest.raises(OutOfReachError), judging(SimpleNamespace(source=SimpleNamespace(is_live=False)), clock):
        raise OutOfReachError("lost")
    assert clock.now == 0
