"""The rules of following, on simulated workers and a clock that only sleeping moves."""

import math
from types import SimpleNamespace

import pytest

from tests.support.machines import REQUEST, Runner
from tests.support.world import World, throw
from tpuctl.core import ApiError, GoneError, JobRequest, WorkerError, listening
from tpuctl.core.jobs.follow import Follower
from tpuctl.core.jobs.runner import JobPlan


class Followed(World):
    """A job on two slices that exist, with no supervisor."""

    def __init__(self, request=REQUEST, timeout=None, has_api=True):
        super().__init__(seconds=lambda state: 10**6 if state == "going down" else 0)
        self.timeout, self.attempts, self.work_left, self.heard = timeout, "us", 10_000, []
        self.nodes = [self.service.add(name, queued=False) for name in "ab"]
        self.service.advance()
        self.runner = Runner(self.machines, self, self.nodes)
        self.runner.source = SimpleNamespace(is_live=has_api)
        self.follower = Follower(self.runner.submit(JobPlan(request)), self.runner, clock=self.clock)
        self.ranks = self.machines.jobs[0].processes

    def at(self, seconds, happens):
        self.when(lambda: self.clock.now >= seconds, happens)

    def fail(self, rank):
        self.ranks[rank].end_by(self.clock.now, status=3)

    def stall(self, rank, seconds=math.inf):
        self.ranks[rank].machine.is_stalled_until = self.clock.now + seconds

    def outcomes(self):
        return [each.result.outcome for each in self.ranks]

    def own(self, output=None):
        with listening(
            output=output or (lambda *message: self.heard.append(message)), news=self.news, warning=self.news
        ):
            self.follower.own()


def test_the_first_failure_stops_the_others_and_is_named():
    job = Followed()
    job.at(10, lambda: job.fail(1))
    with pytest.raises(WorkerError, match=r"rank 1 .*other ranks: 1 stopped"):
        job.own()
    assert job.clock.now < 25


def test_a_job_that_keeps_going_is_not_stopped():
    job = Followed(JobRequest(command=["x"], keep_going=True))
    job.at(10, lambda: job.fail(1))
    job.at(500, lambda: job.ranks[0].end_by(job.clock.now, status=0))
    with pytest.raises(WorkerError, match="1 succeeded"):
        job.own()


@pytest.mark.parametrize("timeout", [None, 5])
def test_a_silent_worker_is_waited_for_while_the_api_says_that_the_tpu_lives(timeout):
    job = Followed(timeout=timeout)
    job.at(10, lambda: job.stall(1, 20_000))
    job.own()
    assert sum(len(lines) for rank, _, lines in job.heard if rank == 1) == job.ranks[1].written


@pytest.mark.parametrize(("timeout", "seconds"), [(None, 60), (500, 500)])
def test_with_no_api_it_is_waited_for_until_the_timeout_and_the_job_is_left(timeout, seconds):
    job = Followed(timeout=timeout, has_api=False)
    job.stall(1)
    with pytest.raises(ApiError, match="may still be running"):
        job.own()
    assert seconds <= job.clock.now < seconds + 10 and job.outcomes() == ["running"] * 2


@pytest.mark.parametrize(("admits_at", "kind"), [(170, GoneError), (200, WorkerError)])
def test_after_a_failure_the_api_has_three_minutes_to_explain_a_silent_worker(admits_at, kind):
    job = Followed()
    job.stall(0), job.fail(1)
    job.at(admits_at, lambda: setattr(job.nodes[0], "state", "PREEMPTED"))
    with pytest.raises(kind):
        job.own()


def test_a_worker_that_comes_back_after_anothers_failure_is_stopped():
    job = Followed()
    job.stall(0, 100), job.fail(1)
    with pytest.raises(WorkerError, match="1 stopped"):
        job.own()
    assert job.clock.now < 120


def test_one_that_comes_back_with_a_notice_is_stopped_only_once_that_is_lifted():
    job = Followed()
    job.stall(0, 100), job.fail(1)
    job.at(50, lambda: setattr(job.ranks[0].machine, "notice", "maintenance"))
    job.at(1000, lambda: setattr(job.ranks[0].machine, "notice", "none"))
    with pytest.raises(WorkerError, match="1 stopped"):
        job.own()
    assert 1000 < job.ranks[0].result.ended < 1050


def test_an_interrupt_stops_the_job_and_reads_on():
    job = Followed()
    job.at(10, lambda: throw(KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        job.own()
    assert job.said == ["stopping the job on 2 workers"] and job.outcomes() == ["stopped"] * 2
    assert sum(len(lines) for *_, lines in job.heard) == sum(each.written for each in job.ranks)


def test_an_interrupt_leaves_a_job_that_is_only_watched():
    job = Followed()
    job.at(10, lambda: throw(KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        job.follower.follow()
    assert not any(each.result.is_stopping for each in job.ranks)


@pytest.mark.parametrize(("error", "outcome"), [(BrokenPipeError, "stopped"), (OSError, "running")])
def test_only_a_readers_leaving_stops_the_job_and_nothing_is_written_again(error, outcome):
    job = Followed()
    with pytest.raises(error):
        job.own(output=lambda *message: job.heard.append(message) or throw(error))
    assert len(job.heard) == 1 and job.outcomes() == [outcome] * 2
