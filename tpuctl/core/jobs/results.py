"""Fetching a run's results, and whether its TPU may be deleted after that."""

import math
import os
from contextlib import suppress
from dataclasses import replace
from functools import partial

from tpuctl.core.base.deadline import Deadline
from tpuctl.core.base.errors import ApiError, GoneError, InputError, NotFoundError, TpuctlError, is_urgent, quoted
from tpuctl.core.base.messages import warn
from tpuctl.core.files import RESULTS
from tpuctl.core.files.entries import remove_parts
from tpuctl.core.jobs.model import JobResult, UnfetchedError
from tpuctl.core.jobs.runner import Fetcher, JobPlan, Runner

_SECONDS_UNDER_NOTICE = 30


class Results:
    """`folder` is where the latest are, if any came, and `error` says why not all did."""

    def __init__(self, plan: JobPlan) -> None:
        self.folder: str | None = None
        self.error: TpuctlError | None = None
        self._plan = plan
        self._request = request = plan.request
        self._has_run = False
        self._pending: tuple[JobPlan, JobResult] | None = None
        self._root = request.fetch_to or RESULTS
        if request.fetch or request.fetch_to:
            _check_is_writable(self._root)

    def note(self, plan: JobPlan, result: JobResult) -> None:
        """After each attempt. One that started no job leaves the results of the one before it."""
        if result.job:
            self._pending, self._has_run = (plan, result), True

    def forget(self) -> None:
        """They have gone with their TPU."""
        self._pending = None

    def fetch(self, runner: Fetcher, seconds: float = math.inf, *, is_last_chance: bool = False) -> None:
        """With a limit of `seconds`, it takes what it can and is never an error.

        A job that failed may not have written the paths that were asked for. Its other files then stand in.
        """
        if not self._pending:
            return
        (plan, result), self._pending = self._pending, None
        assert result.job
        folder, is_asked_for = os.path.join(self._root, result.job.id), bool(self._request.fetch)
        # Workers that went silent under their job may never answer, and would be paid for until somebody looked.
        should_answer = all(each.has_known_end for each in result.workers)
        fetch = partial(
            runner.fetch, destination=folder, seconds=seconds, needs_all=should_answer and result.state != "lost"
        )
        try:
            if missing := fetch(plan):
                cause = f"no worker has {' or '.join(map(quoted, missing))} to fetch"
                if result.state == "succeeded":
                    hint = "A path is relative to the working folder. `tpuctl cp NAME:PATH .` copies any other."
                    raise NotFoundError(cause, hint)
                warn(cause)
                if is_last_chance:
                    fetch(plan._replace(request=replace(plan.request, fetch=())))
        except TpuctlError as error:
            is_hopeless = isinstance(error, GoneError) or (isinstance(error, ApiError) and not should_answer)
            if seconds == math.inf and (is_asked_for or not is_hopeless):
                self.error = error
            else:
                warn(f"the job's files were not all fetched: {error}")
                remove_parts(folder)
        except KeyboardInterrupt as interrupt:
            if is_urgent(interrupt) and not is_asked_for:
                self._pending = plan, result
            elif seconds == math.inf:
                self.error = TpuctlError("the copy was interrupted")
            raise
        finally:
            self.folder = folder if os.path.isdir(folder) else self.folder

    def fetch_under_notice(self, runner: Runner) -> None:
        """A job that has saved and ended may leave its machines some seconds."""
        if self._request.fetches and self._pending and any(each.has_known_end for each in self._pending[1].workers):
            self.fetch(runner, _SECONDS_UNDER_NOTICE)

    def fetch_before_a_delete(self, runner: Runner, deadline: Deadline, *, is_hurried: bool) -> None:
        """What was asked for by name takes the time that it needs, even in a hurry."""
        if self._request.fetches:
            if not self._has_run:
                self._look_for_an_earlier_job(runner)
            seconds = deadline.remaining if is_hurried and not self._request.fetch else math.inf
            self.fetch(runner, seconds, is_last_chance=True)
        if self.error:
            raise UnfetchedError("its results were not all fetched, which `tpuctl cp NAME:PATH .` can still do")

    def _look_for_an_earlier_job(self, runner: Runner) -> None:
        """The run that this one took the TPU over from may have been lost before it could fetch."""
        with suppress(TpuctlError):
            runner.check_reached()
            for job, results in runner.jobs(self._request.workers).items():
                if job.is_of(self._request):
                    self.note(self._plan, JobResult(job, tuple(results)))


def _check_is_writable(folder: str) -> None:
    """Now, and not after days of work."""
    existing = os.path.abspath(folder)
    while not os.path.lexists(existing):
        existing = os.path.dirname(existing)
    if not (os.path.isdir(existing) and os.access(existing, os.W_OK | os.X_OK)):
        raise InputError(f"results cannot be written to {folder}", "Give `fetch_to` a folder that you can write.")
