"""What workers say of jobs: the record that each keeps so that any machine can find a job, and how its ranks ended."""

import json
import time
from collections.abc import Iterable
from contextlib import suppress

from tpuctl.core.jobs.model import Job, Outcome, RankResult
from tpuctl.core.jobs.runner import STDERR, STDOUT, Cursor, Output
from tpuctl.core.ssh.client import SshHost
from tpuctl.core.ssh.shell import Answer, Shell

_STORED: dict[str, type] = {"id": str, "started": float, "workers": int, "command": str}
_STORED |= {"is_detached": bool, "keeps_going": bool, "grace": float}
# By the reason that a worker gives for having stopped a job.
_OUTCOMES: dict[str, Outcome] = {"time-limit": "timed-out", "cancelled": "cancelled", "stopped": "stopped"}


def result_on(host: SshHost, outcome: Outcome = "not-started") -> RankResult:
    return RankResult(host.rank, host.name, host.address, outcome)


def listed_jobs(shells: Iterable[Shell]) -> dict[Job, list[RankResult]]:
    """From each shell's answer to `begin` or `list_jobs`, with the latest job last."""
    found: dict[Job, list[RankResult]] = {}
    for shell in shells:
        for text in shell.answer.texts("job"):
            state, brace, about = text.partition("{")
            if job := _read_job(brace + about):
                found.setdefault(job, []).append(_in_state(result_on(shell.host), state))
    return dict(sorted(found.items(), key=lambda item: item[0].started))


def job_text(job: Job) -> str:
    return json.dumps({name: getattr(job, name) for name in _STORED})


def _read_job(text: str) -> Job | None:
    """None for a record that a full disk has cut short."""
    with suppress(ValueError, LookupError, TypeError):
        about = json.loads(text)
        return Job(**{name: kind(about[name]) for name, kind in _STORED.items()})
    return None


def _in_state(result: RankResult, state: str) -> RankResult:
    """A worker says "running", "lost", or STATUS TIME [REASON]. A full disk may have cut the last short."""
    outcome: Outcome = "running" if state.strip() == "running" else "lost"
    with suppress(ValueError):
        status, ended, *reason = state.split()
        result = result._replace(status=int(status), ended=float(ended.replace(",", ".")))
        outcome = _OUTCOMES.get(reason[0], "lost") if reason else "failed" if result.status else "succeeded"
    return result._replace(outcome=outcome, heard=time.monotonic())


class JobAnswer(Answer):
    """The answer to a call that runs or shows a job. It keeps its rank's entry of `results` up to date."""

    def __init__(self, rank: int, results: dict[int, RankResult], output: list[Output], after: Cursor) -> None:
        super().__init__()
        self.positions = {stream: after.get((rank, stream), 0) for stream in (STDOUT, STDERR)}
        self._rank = rank
        self._results = results
        self._output = output

    def on_output(self, stream: int, content: bytes) -> None:
        self.positions[stream] += len(content)
        self._output.append(Output(self._rank, stream, content, self.positions[stream]))

    def on_message(self, kind: str, text: str) -> None:
        super().on_message(kind, text)
        if kind in ("started", "exited"):
            self._note(text if kind == "exited" else "running")

    def conclude(self) -> None:
        """The call has finished, or its shell is lost."""
        result = self._results[self._rank]
        if result.status is None and not self.texts("running"):
            # With a status and no start, it had been done before, or could not be.
            self._note("lost" if self.status is None or result.outcome != "not-started" else f"{self.status} inf")
        for stream in self.positions:
            self.on_output(stream, b"")

    def _note(self, state: str) -> None:
        self._results[self._rank] = _in_state(self._results[self._rank], state)
