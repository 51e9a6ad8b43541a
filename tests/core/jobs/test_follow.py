"""The rules of following, on a runner that plays a script."""

import pytest

from tpuctl.core import Job, RankResult, WorkerError, listening
from tpuctl.core.jobs.follow import Follower
from tpuctl.core.jobs.model import LostError
from tpuctl.core.jobs.runner import STDERR, STDOUT, Output


class Scripted:
    """Each step is a rank with its output or its ending, or an exception. A rank that is told to stop does so last."""

    def __init__(self, *steps, keeps_going=False):
        self.job = Job("j", 0, 2, "x", False, keeps_going, 1)
        self.steps, self.cursors, self.cancelled, self.heard = list(steps), [], [], []
        self._ranks = [RankResult(rank, f"w{rank}", "a", "running") for rank in (0, 1)]

    def status(self, job):
        return list(self._ranks)

    def cancel(self, job, reason):
        self.cancelled.append(reason)
        self.steps += [(each.rank, reason, 143) for each in self._ranks if each.outcome == "running"]

    def logs(self, job, after, *, follow):
        self.cursors.append(dict(after))
        while self.steps:
            if isinstance(step := self.steps.pop(0), BaseException):
                raise step
            rank, what, value = step
            if isinstance(what, int):
                yield [Output(rank, what, value, after.get((rank, what), 0) + len(value))]
            elif self._ranks[rank].outcome == "running":
                now = sum(each.outcome != "running" for each in self._ranks)
                self._ranks[rank] = self._ranks[rank]._replace(outcome=what, status=value, ended=now, heard=now)
                yield [Output(rank, stream, b"", after.get((rank, stream), 0)) for stream in (STDOUT, STDERR)]

    def follow(self, owns_job=True, output=None):
        with listening(output=output or (lambda *message: self.heard.append(message)), news=self.heard.append):
            return Follower(self, self.job).follow(owns_job=owns_job)


def test_lines_are_whole_and_a_last_one_needs_no_end():
    runner = Scripted((0, 1, b"a"), (1, 2, b"x\ny"), (0, 1, b"b\n"), (1, "succeeded", 0), (0, "succeeded", 0))
    result = runner.follow()
    assert runner.heard == [(1, 2, b"x\n"), (0, 1, b"ab\n"), (1, 2, b"y")] and runner.cancelled == []
    assert [(each.stdout, each.stderr) for each in result.workers] == [(b"ab\n", b""), (b"", b"x\ny")]


@pytest.mark.parametrize(("ending", "kind"), [(("failed", 3), WorkerError), (("lost", None), LostError)])
@pytest.mark.parametrize("owns_job", [False, True])
def test_the_first_bad_end_stops_the_others_once_and_is_named(ending, kind, owns_job):
    runner = Scripted((1, *ending), (0, 1, b"saving\n"))
    with pytest.raises(kind, match=r"rank 1 .*other ranks: 1 stopped"):
        runner.follow(owns_job)
    assert runner.cancelled == ["stopped"] and runner.heard == [(0, 1, b"saving\n")]


def test_a_job_that_keeps_going_is_not_stopped():
    runner = Scripted((1, 2, b"boom\n"), (1, "failed", 3), (0, "succeeded", 0), keeps_going=True)
    with pytest.raises(WorkerError, match="1 succeeded") as caught:
        runner.follow()
    assert runner.cancelled == [] and caught.value.rank.stderr == b"boom\n"


def test_an_interrupt_stops_its_own_job_and_reads_on_from_its_cursor():
    runner = Scripted((0, 1, b"sav"), KeyboardInterrupt(), (0, 1, b"ed\n"))
    with pytest.raises(KeyboardInterrupt):
        runner.follow()
    assert runner.heard == ["stopping the job on 2 workers", (0, 1, b"saved\n")]
    assert runner.cursors == [{}, {(0, 1): 3}] and runner.steps == []


def test_a_second_interrupt_leaves_at_once():
    runner = Scripted(KeyboardInterrupt(), KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        runner.follow()
    assert runner.cancelled == ["stopped"] and len(runner.steps) == 2


def test_an_interrupt_leaves_a_job_that_is_only_watched():
    runner = Scripted(KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        runner.follow(owns_job=False)
    assert runner.cancelled == []


def test_output_with_nowhere_to_go_stops_the_job_and_is_not_written_again():
    def closed(*message):
        runner.heard.append(message)
        raise BrokenPipeError

    runner = Scripted((0, 1, b"a\n"), (0, 1, b"b\n"))
    with pytest.raises(BrokenPipeError):
        runner.follow(output=closed)
    assert runner.heard == [(0, 1, b"a\n")] and runner.steps == []
