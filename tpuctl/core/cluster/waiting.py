"""Polling until a cluster is ready."""

from collections.abc import Callable

from tpuctl.core.cluster.model import Cluster
from tpuctl.core.deadline import Deadline, TimedOutError
from tpuctl.core.errors import NotReadyError, TpuctlError
from tpuctl.core.gcp.faults import PassingApiError
from tpuctl.core.settings import Log

_FIRST_PAUSE = 0.5
_GROWTH = 1.5
_LONGEST_PAUSE = 10.0


def wait_for(poll: Callable[[], Cluster], deadline: Deadline, progress: Log) -> Cluster:
    """`progress` hears of each change. At the deadline, the last thing seen decides the error."""
    last: TpuctlError | None = None
    pause = _FIRST_PAUSE
    while deadline.remaining or last is None:
        try:
            return poll()
        except TimedOutError:
            if last is None:
                raise
        except (NotReadyError, PassingApiError) as error:
            if str(error) != str(last):
                progress(str(error))
            last = error
            deadline.sleep(max(pause, error.retry_after if isinstance(error, PassingApiError) else 0))
            pause = min(pause * _GROWTH, _LONGEST_PAUSE)
    hint = "Try again, or raise --timeout." if isinstance(last, NotReadyError) else last.hint
    raise type(last)(f"timed out after {deadline.seconds:g} s: {last}", hint)
