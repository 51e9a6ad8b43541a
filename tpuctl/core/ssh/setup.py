"""What a job waits for before it starts: the machine's start-up script, apt's lock, and a setup that has not run."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from tpuctl.core.base.deadline import Backoff, Deadline
from tpuctl.core.base.errors import NotReadyError, WorkerError
from tpuctl.core.base.messages import step, waiting, warn
from tpuctl.core.jobs.ranks import ranks_text
from tpuctl.core.ssh.calls import Call, Calls
from tpuctl.core.ssh.folders import key_of

_SECONDS_FOR_A_START = 1800  # a script that we did not give, and that has run for longer, is taken for a service
_PAUSES = Backoff(first=0.2, growth=1.5, longest=5)
_SEE_THE_LOG = "`tpuctl ssh NAME --worker {rank} -- sudo journalctl -u google-startup-scripts` shows its output."
# It stands on the script's first line, so that the lines keep their numbers.
_NAME_THE_LINE = """trap '[[ $- == *e* ]] && echo "tpuctl: line $LINENO of the setup failed" >&2' ERR; """


def wait_for_startup(calls: Calls, ranks: Sequence[int], timeout: float | None, *, is_ours: bool) -> None:
    """A script that `is_ours` has to succeed. A new login follows, since it may have changed groups or limits."""
    waited: set[int] = set()

    def still_starting(ranks: Sequence[int]) -> list[int]:
        words = {rank: ["tell_startup", "checks-failure" if is_ours or rank in waited else ""] for rank in ranks}
        answers = calls.make({rank: Call(words[rank]) for rank in ranks})
        if failed := {rank: texts[0] for rank, answer in answers.items() if (texts := answer.texts("failed"))}:
            cause = f"the start-up script failed on {ranks_text(failed)}: {failed[min(failed)]}"
            if is_ours:
                raise WorkerError(cause, _SEE_THE_LOG.format(rank=min(failed)))
            warn(f"{cause}. {_SEE_THE_LOG.format(rank=min(failed))}")
        ages = {rank: int(text) for rank, answer in answers.items() for text in answer.texts("starting")}
        starting = [rank for rank, age in ages.items() if is_ours or age < _SECONDS_FOR_A_START]
        waited.update(starting)
        return starting

    _wait(calls, still_starting, ranks, timeout, "the start-up script is still running")
    calls.reconnect(sorted(waited), logs_in=True)


def wait_for_apt(calls: Calls, ranks: Sequence[int], timeout: float | None) -> None:
    def still_busy(ranks: Sequence[int]) -> list[int]:
        answers = calls.make(dict.fromkeys(ranks, Call(["tell_if_apt_is_busy"])))
        return [rank for rank, answer in answers.items() if answer.texts("apt")]

    _wait(calls, still_busy, ranks, timeout, "apt or dpkg is at work and holds its lock")


def setup_key(calls: Calls, rank: int, script: str, *folder: str) -> str:
    """It has the TPU's identity in it, because a home may outlive its TPU on a disk of its own."""
    return key_of(calls.host(rank).key, script, *folder)


def not_set_up(calls: Calls, script: str, folders: Mapping[int, str]) -> list[int]:
    def words(rank: int) -> list[str]:
        return [
            "tell_if_set_up",
            setup_key(calls, rank, script, folders[rank]),
            folders[rank],
            setup_key(calls, rank, script),
        ]

    return [rank for rank, answer in calls.on_all(words).items() if not answer.texts("set-up")]


def as_it_is_run(script: str) -> str:
    return script if script.startswith("#!") else _NAME_THE_LINE + script


def _wait(
    calls: Calls, still: Callable[[Sequence[int]], list[int]], ranks: Sequence[int], timeout: float | None, what: str
) -> None:
    deadline = Deadline(timeout or _SECONDS_FOR_A_START)
    for rounds in itertools.count(1):
        if not (ranks := calls.until_done(partial(still, ranks))):
            break
        if deadline.has_passed:
            hint = "Raise `timeout`, or go on without it with `no_startup_wait=True`."
            raise NotReadyError(f"timed out: {what} on {ranks_text(ranks)}", hint)
        if rounds == 1:
            waiting(f"{what} on {ranks_text(ranks)}")
        deadline.sleep(_PAUSES.pause_after(rounds))
    step()
