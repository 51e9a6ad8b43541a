"""Following a workload through its attempts. The cluster starts them; this counts them, and knows when to stop."""

import math
import time
from collections.abc import Callable

from tpuctl.core.base.errors import TpuctlError, WorkerError, counted
from tpuctl.core.base.messages import news
from tpuctl.core.jobs.follow import Follower
from tpuctl.core.jobs.lines import Transcript
from tpuctl.core.jobs.model import CancelledError, JobResult, LostError, TakenError
from tpuctl.core.jobs.runner import Watch
from tpuctl.core.jobs.workloads import WorkloadRunner


class Restarts:
    """`result` is that of the latest attempt, whatever ended it. With no limits, it goes on while the cluster does."""

    def __init__(
        self, runner: WorkloadRunner, max_preemptions: float = math.inf, max_retries: float = math.inf
    ) -> None:
        self.result = JobResult()
        self.attempts = self.preemptions = self.retries = 0
        self.seconds_run = 0.0
        self.is_left_running = False
        self._runner, self._max_preemptions, self._max_retries = runner, max_preemptions, max_retries

    def follow(self, watch: Watch, follow: Callable[[Follower], object], *, with_times: bool = False) -> JobResult:
        """It raises unless an attempt succeeds."""
        while True:
            try:
                self._follow_one(Follower(watch, self._runner, Transcript(with_times=with_times)), follow)
                return self.result
            except CancelledError:
                raise
            except (TakenError, WorkerError, LostError) as error:
                watch = self._next(error)

    def _follow_one(self, follower: Follower, follow: Callable[[Follower], object]) -> None:
        self.attempts += 1
        try:
            follow(follower)
        finally:
            self.result, self.is_left_running = follower.result, follower.is_left_running
            self.seconds_run += time.time() - (follower.began or time.time())

    def _next(self, error: TpuctlError) -> Watch:
        was_taken = isinstance(error, TakenError)
        if was_taken:
            self._runner.check_is_wanted()
            self.preemptions += 1
            error.hint = "Submit it again. Kubernetes starts a JobSet again, and an attached tpuctl run a Job too."
            if self.preemptions > self._max_preemptions:
                error.args = (f"{error}; that is {counted(self.preemptions, 'preemption')}, and past the limit",)
                error.hint = "Raise `max_preemptions`, or ask for another kind of capacity."
                raise error
        elif self.retries >= self._max_retries:
            raise error
        if (watch := self._runner.start_again(was_taken=was_taken)) is None:
            raise error
        self.retries += not was_taken
        news(f"{error}. {self._runner.name} starts again")
        return watch
