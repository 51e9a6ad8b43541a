"""Keeping a job's processes in step while they time things, so that a failure on one never leaves the rest waiting.

After each piece of work, every process tells all the others how it went, and all decide from the same reports. Those
go through JAX's coordination service, and not the devices, which may still be inside a collective that will never end.
"""

import itertools
import json
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

import jax
import numpy

from tpuctl.core.base.errors import WorkerError, shortened

T = TypeVar("T")
# How long a step is waited for once another process has failed in it: this, and ten times the longest step so far.
GRACE_SECONDS = 45.0
_exchanges = itertools.count()  # every process makes the same ones, so the numbers agree


class FailedError(WorkerError):
    """Some work failed on some process. Every process raises this, and can go on."""


class _StuckError(Exception):
    """The devices still wait for a process that has failed."""


class Processes:
    """`timeout` is the most seconds that one waits for the others."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._longest_step = 0.0
        self._service = _coordination_service() if jax.process_count() > 1 else None
        self._key = ""

    def together(self, work: Callable[[], T], report: Callable[[T], Any] = lambda _: None) -> tuple[T, list[Any]]:
        """This process's result, and each process's `report` of its own, which must be plain JSON."""
        return self._together(work, report, timeout_if_failed=self._timeout)

    def times(self, step: Callable[[], Any], rounds: int) -> list[float]:
        """The slowest process's seconds in each round, after a first run that may compile."""

        def timed() -> float:
            start = time.perf_counter()
            self._wait_for(step())
            return time.perf_counter() - start

        self.together(timed)
        times = []
        for _ in range(rounds):
            _, seconds = self._together(timed, float, timeout_if_failed=min(self._timeout, 2 * self._grace_seconds))
            times.append(max(seconds))
            self._longest_step = max(self._longest_step, *seconds)
        return times

    @property
    def _grace_seconds(self) -> float:
        return GRACE_SECONDS + 10 * self._longest_step

    def _together(
        self, work: Callable[[], T], report: Callable[[T], Any], *, timeout_if_failed: float
    ) -> tuple[T, list[Any]]:
        self._key, failure = f"tpuctl/{next(_exchanges)}/", None
        try:
            result = work()
            own = {"value": report(result)}
        except _StuckError:
            own = {"stuck": True}
        except Exception as error:
            own, failure = {"error": shortened(f"{type(error).__name__}: {error}")}, error
        reports = self._exchange(own, timeout_if_failed if failure else self._timeout, failure)
        errors = [f"on process {number}: {each['error']}" for number, each in enumerate(reports) if "error" in each]
        if any("stuck" in each for each in reports):
            raise WorkerError(
                f"the other processes' devices still wait for a step that failed {errors[0]}",
                "Nothing can free them but a restart. A failure in `make_step` does no harm, so compile there.",
            ) from failure
        if errors:
            raise FailedError(errors[0], getattr(failure, "hint", "")) from failure
        return result, [each["value"] for each in reports]

    def _exchange(self, own: dict[str, Any], timeout: float, failure: Exception | None) -> list[dict[str, Any]]:
        text = json.dumps(own)
        if self._service is None:
            return list(map(json.loads, [text] if jax.process_count() == 1 else _through_devices(text)))
        try:
            self._service.key_value_set(f"{self._key}{jax.process_index()}", text)
            self._service.wait_at_barrier(self._key, int(min(timeout, 1e9) * 1000))
            return self._reports_so_far()
        except RuntimeError as error:
            cause = f"not every process answered within {timeout:g} s: {str(error).splitlines()[0]}"
            raise WorkerError(cause, "Make the same call on every process, or raise `timeout`.") from failure or error

    def _reports_so_far(self) -> list[dict[str, Any]]:
        found = self._service.key_value_dir_get(self._key) if self._service else []
        return [json.loads(text) for _, text in sorted(found, key=lambda each: int(each[0].rpartition("/")[2]))]

    def _wait_for(self, result: Any) -> None:
        """Only the wait is in another thread, since a step may depend on the settings that JAX keeps for this one."""
        if self._service is None:
            jax.block_until_ready(result)
            return
        ready: Future[None] = Future()

        def block() -> None:
            try:
                jax.block_until_ready(result)
                ready.set_result(None)
            except Exception as error:
                ready.set_exception(error)

        threading.Thread(target=block, daemon=True).start()
        while not wait([ready], timeout=1).done:
            if any("error" in each for each in self._reports_so_far()) and not wait([ready], self._grace_seconds).done:
                raise _StuckError
        ready.result()


def _coordination_service() -> Any:
    """None on a TPU whose job never called `jax.distributed.initialize`. JAX has no public name for it."""
    from jax._src import distributed

    return distributed.global_state.client


def _through_devices(text: str) -> list[str]:
    from jax.experimental.multihost_utils import process_allgather

    longest = int(process_allgather(numpy.int32(len(text))).max())
    rows = process_allgather(numpy.frombuffer(text.ljust(longest).encode(), numpy.uint8))
    return [row.tobytes().decode() for row in rows]
