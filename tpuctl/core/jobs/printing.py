"""Where a run's output goes: the ranks that are shown, and the folder of logs."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

from tpuctl.core.base.messages import listener_for, listening, warn
from tpuctl.core.jobs.request import JobRequest


class Printer:
    def __init__(self, request: JobRequest) -> None:
        self._shown, self._folder = request.show, request.log_dir
        self._logged: set[int] = set()

    def start_logs(self, ranks: Iterable[int], *, has_begun: bool = False) -> None:
        """Empty those of an earlier job. Those of an earlier attempt at this one are added to.

        A bad folder is an error only before anything has begun.
        """
        if (folder := self._folder) is not None:
            with self._logging(is_optional=has_begun):
                os.makedirs(folder, exist_ok=True)
                for rank in set(ranks) - self._logged:
                    Path(folder, f"{rank}.log").write_bytes(b"")
                    self._logged.add(rank)

    def listening(self) -> AbstractContextManager[None]:
        output, unfinished = listener_for("output"), listener_for("unfinished")
        return listening(output=partial(self._pass_on, output), unfinished=partial(self._show, unfinished))

    def _pass_on(self, listener: Callable[[int, int, bytes], None], rank: int, stream: int, lines: bytes) -> None:
        if self._folder is not None:
            # Opened for each write, since open files are what a large TPU runs out of.
            with self._logging(is_optional=True), Path(self._folder, f"{rank}.log").open("ab") as log:
                log.write(lines)
        self._show(listener, rank, stream, lines)

    def _show(self, listener: Callable[[int, int, bytes], None], rank: int, stream: int, lines: bytes) -> None:
        if self._shown is None or rank in self._shown:
            listener(rank, stream, lines)

    @contextmanager
    def _logging(self, *, is_optional: bool) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not is_optional:
                raise
            folder, self._folder = self._folder, None
            warn(
                f"nothing more is written to {folder}: {error}. The job runs on, and `tpuctl logs NAME` has its output"
            )
