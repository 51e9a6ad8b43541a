"""Fetching a run's results, once, and whether its TPU may be deleted after that."""

import math
import os
from dataclasses import replace

from tpuctl.core.base.deadline import Deadline
from tpuctl.core.base.errors import ApiError, GoneError, InputError, NotFoundError, TpuctlError, is_urgent
from tpuctl.core.base.messages import warn
from tpuctl.core.files import RESULTS
from tpuctl.core.files.entries import remove_parts
from tpuctl.core.jobs.model import JobResult, UnfetchedError
from tpuctl.core.jobs.request import JobRequest
from tpuctl.core.jobs.runner import JobPlan, Runner


class Results:
    """`folder` is where they are, if any came, and `error` says why not all did."""

    def __init__(self, request: JobRequest) -> None:
        self.folder: str | None = None
        self.error: TpuctlError | None = None
        self._request = request
        self._pending: tuple[JobPlan, JobResult] | None = None
        self._root = request.fetch_to or RESULTS
        if request.fetch or request.fetch_to:
            _check_is_writable(self._root)

    def note(self, plan: JobPlan, result: JobResult) -> None:
        """After each attempt. One that started no job leaves the results of the one before it."""
        if result.job:
            self._pending = plan, result

    def forget(self) -> None:
        """They have gone with their TPU."""
        self._pending = None

    def fetch(self, runner: Runner, seconds: float = math.inf, *, is_last_chance: bool = False) -> None:
        """A job that failed may not have written the paths that were asked for. Its other files then stand in."""
        if not self._pending:
            return
        (plan, result), self._pending = self._pending, None
        assert result.job
        folder, has_succeeded = os.path.join(self._root, result.job.id), result.state == "succeeded"
        try:
            if missing := runner.fetch(plan, folder, seconds):
                cause = f"no worker has {', '.join(missing)}"
                if has_succeeded:
                    raise NotFoundError(
                        cause, "A path is relative to the working folder. `tpuctl cp` copies any other."
                    )
                warn(cause)
                if is_last_chance:
                    runner.fetch(plan._replace(request=replace(plan.request, fetch=())), folder, seconds)
        except TpuctlError as error:
            # Workers that went silent under their job may never answer, and would be paid for until somebody looked.
            has_ended = all(each.has_known_end for each in result.workers)
            is_hopeless = isinstance(error, GoneError) or (isinstance(error, ApiError) and not has_ended)
            if self._request.fetch or not (is_hopeless or seconds < math.inf):
                self.error = error
            else:
                warn(f"the job's files were not all fetched: {error}")
                remove_parts(folder)
        except KeyboardInterrupt as interrupt:
            if is_urgent(interrupt) and not self._request.fetch:
                self._pending = plan, result
            else:
                self.error = TpuctlError("the copy was interrupted")
            raise
        finally:
            self.folder = folder if os.path.isdir(folder) else None

    def fetch_before_a_delete(self, runner: Runner, deadline: Deadline, *, is_hurried: bool) -> None:
        """What was asked for by name takes the time that it needs, even in a hurry."""
        if not self._request.no_fetch:
            self.fetch(
                runner, deadline.remaining if is_hurried and not self._request.fetch else math.inf, is_last_chance=True
            )
        if self.error:
            raise UnfetchedError("its results were not all fetched, which `tpuctl cp` can still do")


def _check_is_writable(folder: str) -> None:
    """Now, and not after days of work."""
    existing = os.path.abspath(folder)
    while not os.path.lexists(existing):
        existing = os.path.dirname(existing)
    if not (os.path.isdir(existing) and os.access(existing, os.W_OK | os.X_OK)):
        raise InputError(f"results cannot be written to {folder}", "Give `fetch_to` a folder that you can write.")
