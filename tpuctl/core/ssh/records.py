"""What workers say of jobs: the record that each keeps so that any machine can find a job, and how its ranks ended."""

import json
import shlex
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import cast, get_args

from tpuctl.core.base.errors import command
from tpuctl.core.base.messages import warn
from tpuctl.core.jobs.model import NOTICES, Interruption, Job, Notice, Outcome, RankResult
from tpuctl.core.jobs.ranks import ranks_text
from tpuctl.core.ssh.shell import Host, Shell

_SINCE_FORMAT_1: dict[str, type] = {"id": str, "started": float, "workers": int}
_SINCE_FORMAT_1 |= {"is_detached": bool, "keeps_going": bool, "grace": float}
_SINCE_FORMAT_2: dict[str, type] = {"attempt": int, "mark": str, "is_setup": bool, "is_independent": bool}
# By the reason that a worker gives for a job's end.
_OUTCOMES: dict[str, Outcome] = {"time-limit": "timed-out", "cancelled": "cancelled", "stopped": "stopped"}
_OUTCOMES["signal"] = "failed"
_NO_REASON = "-"
# By what a worker says that a job has left.
_WARNINGS = {
    "killed": "the command ended, and what it had left running on {ranks} was stopped: {text}. To leave a program "
    "running, make it the command and add `detach=True`",
    "container": "a container that the job started may still be running on {ranks}, and hold the chips. "
    "{command} stops it, and `docker ps` there shows its name",
    "survivors": "some of the job's processes outlived KILL on {ranks}: they are another user's, or stuck",
    "unplaced": "`place` had no effect on {ranks}, where no Python with our PYTHONPATH imported JAX. A command must "
    "add to that variable and not replace it, and cannot be in a container or `python -I`",
    "pruned": "the job's output on {ranks} has been deleted, to make room for that of later jobs",
}


def result_on(host: Host, outcome: Outcome = "not-started") -> RankResult:
    return RankResult(host.rank, host.name, host.address, outcome)


def listed_jobs(shells: Iterable[Shell]) -> dict[Job, list[RankResult]]:
    """From each shell's answer to `begin` or `list_jobs`, with the latest job last."""
    found: dict[str, list[RankResult]] = {}
    for shell in shells:
        for text in shell.answer.texts("job"):
            ending, brace, about = text.partition("{")
            found.setdefault(brace + about, []).append(with_ending(shell, ending))
    jobs = ((job, results) for text, results in found.items() if (job := read_job(text)))
    return dict(sorted(jobs, key=lambda item: item[0].started))


def job_text(job: Job) -> str:
    return json.dumps(job._asdict())


def read_job(text: str) -> Job | None:
    """None for a record that a full disk has cut short."""
    with suppress(ValueError, LookupError, TypeError):
        about = json.loads(text)
        stored = _SINCE_FORMAT_1 | {name: kind for name, kind in _SINCE_FORMAT_2.items() if name in about}
        return Job(command=_words(about["command"]), **{name: kind(about[name]) for name, kind in stored.items()})
    return None


def _words(command: str | list[str]) -> tuple[str, ...]:
    """Format 1 has a shell line, which may have been cut inside a quote."""
    try:
        return tuple(map(str, shlex.split(command) if isinstance(command, str) else command))
    except ValueError:
        return (str(command),)


def with_ending(shell: Shell, text: str) -> RankResult:
    """A worker gives the job's boot id, and then running, stopping, lost, or STATUS TIME [REASON [NOTICE]]."""
    boot, *words = text.split()
    result, has_rebooted = result_on(shell.host, "lost"), boot != shell.boot
    if words in (["running"], ["stopping"]):
        return result._replace(outcome="running", is_stopping=words == ["stopping"])
    try:
        status, ended = int(words[0]), float(words[1].replace(",", "."))
    except (ValueError, IndexError):
        return result._replace(interruption="reboot" if has_rebooted else None)
    reason, notice = words[2] if words[2:] else _NO_REASON, read_notice("".join(words[3:]))
    outcome: Outcome = "failed" if status else "succeeded"
    if reason != _NO_REASON:
        outcome = _OUTCOMES.get(reason, "lost")
    # bash gives -1 for a child that ended at the very moment of a signal to the supervisor.
    result = result._replace(outcome=outcome, status=None if status < 0 else status, ended=ended, notice=notice)
    sign: Interruption | None = next((each for each in NOTICES if each == notice), None)
    if reason == "signal":
        sign = sign or ("reboot" if has_rebooted else "signal")
    is_taken = sign not in (None, "signal") and outcome in ("succeeded", "failed")
    return result._replace(outcome="lost" if is_taken else outcome, interruption=sign)


def read_notice(word: str) -> Notice:
    return cast(Notice, word) if word in get_args(Notice) else "unknown"


def warn_of_what_is_left(texts_by_rank: Mapping[int, Iterable[str]]) -> None:
    """From each worker's `left` messages."""
    ranks_by_text: dict[str, list[int]] = {}
    for rank, texts in texts_by_rank.items():
        for text in texts:
            ranks_by_text.setdefault(text, []).append(rank)
    for message, ranks in ranks_by_text.items():
        kind, _, text = message.partition(" ")
        if kind in _WARNINGS:
            named = ranks_text(ranks)
            there = command("tpuctl", "run", "NAME", "--workers", named.split()[1], "--", *text.split())
            warn(_WARNINGS[kind].format(ranks=named, command=there, text=" ".join(text.split())))
