"""The workers of a world's TPUs, and a runner that reaches them, with no process or socket.

They keep the promises of the real ones, which the runner's own tests check over ssh: a job runs whether or not it is
watched, a rank's end is written down with the notice that stood then, and a reboot ends it without a word.
"""

import itertools
import math
from dataclasses import dataclass, field
from types import SimpleNamespace

from tpuctl.core.base.errors import ApiError, GoneError, NotReadyError
from tpuctl.core.jobs.model import InUseError, JobResult, OutOfReachError, RankResult, new_job
from tpuctl.core.jobs.request import JobRequest
from tpuctl.core.jobs.runner import STDOUT, Contact, Output, Reading, Sighting

REQUEST = JobRequest(command=["train"], grace=4)
RANKS = (0, 1)
_SECONDS_A_READ = 2


@dataclass(eq=False)
class Process:
    """One rank of a job. It prints a byte a second. Once it `ends_at` a set time, it has `ending` for its result."""

    machine: "Machine"
    result: RankResult
    written: int = 0
    has_shown_notice: bool = False
    ends_at: float = math.inf
    ending: dict = field(default_factory=dict)

    @property
    def is_running(self):
        return self.result.outcome == "running"

    def end_by(self, moment, **ending):
        if self.is_running and moment < self.ends_at:
            self.ends_at, self.ending = moment, ending


@dataclass(eq=False)
class Machine:
    node: object
    notice: str = "none"
    goes_down_at: float = math.inf
    is_back_at: float = -math.inf
    is_stalled_until: float = -math.inf


@dataclass(eq=False)
class Running:
    """A job, with what only the world knows of it."""

    job: object
    processes: list
    client: object = None
    is_seen: bool = False
    was_listed: bool = False  # at the latest look at its TPU's jobs
    saves_in: tuple = (0, 0)  # each rank's seconds, from a notice to its exit
    status_on_term: int = 143

    @property
    def is_running(self):
        return any(each.is_running for each in self.processes)


class Machines:
    """`on_stop` hears of each job that is told to stop while it runs, and `on_start` of each that starts."""

    def __init__(self, world):
        self.jobs = []
        self.offline_until = -math.inf  # the client's own network
        self.on_stop = self.on_start = lambda running: None
        self.last_maintenance = {}
        self._world, self._now, self._by_node, self._ids = world, 0.0, {}, itertools.count()

    def of(self, nodes):
        """A machine for each rank."""
        return [self._by_node.setdefault((node := nodes[rank % len(nodes)], rank), Machine(node)) for rank in RANKS]

    def running(self):
        return [each for each in self.jobs if each.is_running]

    def runner(self, allocation):
        nodes = self._world.service.nodes_of(allocation)
        if not all(nodes):
            raise GoneError("the TPU was not found")
        return Runner(self, self._world, nodes)

    def is_up(self, machine):
        return machine.node.is_up and self._now >= machine.is_back_at

    def answers(self, machine):
        return self.is_up(machine) and self._now >= max(machine.is_stalled_until, self.offline_until)

    # What a test does.

    def give_notice(self, machine, notice="preemption", seconds=30, *, signals=True):
        """The machine goes down after so long. A job on it saves and exits, each rank in its own time."""
        machine.notice, machine.goes_down_at = notice, min(machine.goes_down_at, self._now + seconds)
        for each in self.running() if signals else ():
            if any(process.machine is machine and process.is_running for process in each.processes):
                for process, seconds_to_save in zip(each.processes, each.saves_in, strict=True):
                    # The others hear of it through the job, and so end no sooner than the one that has the notice.
                    first = each.saves_in[[other.machine for other in each.processes].index(machine)]
                    process.end_by(self._now + max(first, seconds_to_save), status=each.status_on_term)

    def reboot(self, machine, seconds=10):
        machine.is_back_at, machine.notice, machine.goes_down_at = self._now + seconds, "none", math.inf
        self._end_those_on_machines_that_are_down()

    def start(self, nodes, request=REQUEST, attempt=0):
        job = new_job(request, len(RANKS), attempt)._replace(started=self._now + next(self._ids) / 1e6)
        results = [RankResult(rank, f"w{rank}", "a", "running") for rank in RANKS]
        self.jobs.append(running := Running(job, list(map(Process, self.of(nodes), results))))
        return running

    def lose_client(self, *, gets_word_out=False):
        for each in self.jobs:
            if each.client and gets_word_out:
                self.stop(each, "stopped")
            each.client = None

    def stop(self, running, reason, grace=REQUEST.grace, spares_saving=False):
        """Those of its ranks that can be told."""
        told = [each for each in running.processes if each.is_running and self.answers(each.machine)]
        told = [each for each in told if not spares_saving or each.machine.notice == "none"]
        if any(not each.result.is_stopping for each in told):
            self.on_stop(running)
        for each in told:
            each.result = each.result._replace(is_stopping=True)
            each.end_by(self._now + grace, status=137)
            each.ending["outcome"] = reason

    # Their own life.

    def advance(self):
        world, before, self._now = self._world, self._now, self._world.clock.now
        for each in self.running():
            self._work(each, int(self._now) - int(before))
            for process in each.processes:
                if process.is_running and process.ends_at <= min(self._now, process.machine.goes_down_at):
                    self._end(process)
        for machine in self._by_node.values():
            if machine.goes_down_at <= self._now and machine.notice == "maintenance":
                self.last_maintenance[machine.node] = self._now
                self.reboot(machine)
            elif machine.goes_down_at <= self._now and machine.node.is_up and machine.node.is_ready:
                world.service.preempt(machine.node)
        self._end_those_on_machines_that_are_down()

    def _work(self, running, seconds):
        """It gets on only while it is whole. With a rank gone, the others hang or crash."""
        world, processes = self._world, running.processes
        for each in processes:
            each.written += seconds * each.is_running
        is_whole = all(each.is_running and each.ends_at == math.inf and self.is_up(each.machine) for each in processes)
        if not (is_whole and seconds and running.job.is_of(REQUEST)):
            return
        if world.deaths:
            world.deaths -= 1
            processes[-1].end_by(self._now, status=1)
            return
        world.work_left = max(0, world.work_left - seconds)
        if world.work_left <= 0:
            for each in processes:
                each.end_by(self._now, status=0)

    def _end(self, process):
        notice, status = process.machine.notice, process.ending["status"]
        sign = notice if notice != "none" else None
        outcome = process.ending.get("outcome") or ("lost" if sign else "failed" if status else "succeeded")
        changes = {"outcome": outcome, "status": status, "ended": process.ends_at, "notice": notice}
        process.result = process.result._replace(**changes, interruption=sign, is_stopping=False)

    def _end_those_on_machines_that_are_down(self):
        for running in self.running():
            for each in running.processes:
                if each.is_running and not self.is_up(each.machine):
                    each.result = each.result._replace(outcome="lost", interruption="reboot", is_stopping=False)
                    for other in running.processes if running.status_on_term else ():
                        other.end_by(self._now + 3, status=1)


class Runner:
    """It is the lookup too."""

    source = SimpleNamespace(is_live=True)

    def __init__(self, machines, world, nodes):
        self.given_timeout = world.timeout
        self._machines, self._world, self._nodes = machines, world, nodes
        self._listed = {}

    def look_again(self):
        self._world.clock.sleep(0.1)
        service = self._world.service
        reply = self._world.exchange("GET", dict, SimpleNamespace(remaining=15))
        if not isinstance(reply, dict):
            return Sighting(None, ApiError("the API cannot be read"))
        if (phase := service.phase_of(self._nodes)) == "gone":
            return Sighting("gone", GoneError("it has gone"))
        if phase == "pending":
            return Sighting("pending", NotReadyError("it is not ready"))
        last = max((self._machines.last_maintenance.get(node, 0) for node in self._nodes), default=0)
        return Sighting("ready", last_maintenance=last or None)

    def jobs(self, ranks=None, *, needs_all=False, only_news=False):
        here = self._machines.of(self._nodes)
        self._is_reached = all(map(self._machines.answers, here))
        found = (each for each in self._machines.jobs if each.processes[0].machine in here and not each.is_seen)
        self._listed = {each.job: each for each in found}
        answering = {job: self._results(each) for job, each in self._listed.items()}
        for job, results in answering.items():
            self._listed[job].was_listed = bool(results)
        return {job: results for job, results in answering.items() if results}

    def _results(self, running):
        return [each.result for each in running.processes if self._machines.answers(each.machine)]

    def check_reached(self):
        if not self._is_reached:
            raise OutOfReachError("a worker cannot be reached")

    def has_client(self, job):
        return self._listed[job].client not in (None, self._world.attempts)

    def mark_seen(self, jobs):
        for job in jobs:
            self._listed[job].is_seen = True

    def notices(self):
        return dict(zip(RANKS, (each.notice for each in self._machines.of(self._nodes)), strict=True))

    def submit(self, plan):
        running = self._machines.start(self._nodes, plan.request, plan.attempt)
        self._machines.on_start(running)
        watch = Watch(self._machines, self._world, running, Reading())
        self._world.starts.append(self._nodes[0].zone)
        self._world.on_start(self._nodes)
        return watch

    def submitted(self):
        return JobResult()

    def watch(self, job, role, reading):
        return Watch(self._machines, self._world, self._listed[job], reading)

    def cancel(self, job, reason):
        self._machines.stop(running := self._listed[job], reason)
        self._world.clock.sleep(job.grace)
        self._is_reached = all(self._machines.answers(each.machine) for each in running.processes)
        return self._results(running)


class Watch:
    def __init__(self, machines, world, running, reading):
        self.job, running.client = running.job, world.attempts
        self._machines, self._world, self._running = machines, world, running
        self._results = [each.result._replace(outcome="running", status=None) for each in running.processes]
        self._results = [each._replace(interruption=None, notice="unknown", ended=math.inf) for each in self._results]
        self._positions = [reading.after.get((rank, STDOUT), 0) for rank in RANKS]
        self._contacts = dict.fromkeys(RANKS, Contact())
        self._stop = None

    @property
    def is_read(self):
        return all(each.outcome != "running" for each in self._results)

    def read(self):
        self._world.clock.sleep(_SECONDS_A_READ)
        if self._running.client is not self._world.attempts:
            raise InUseError("another run of this command has taken up the job")
        batch = []
        if self._stop:
            self._machines.stop(self._running, *self._stop)
        for rank, process in enumerate(self._running.processes):
            if not self._machines.answers(process.machine):
                self._contacts[rank] = self._contacts[rank]._replace(is_silent=True)
                continue
            self._contacts[rank] = Contact(False, process.machine.notice, True)
            process.has_shown_notice = process.machine.notice != "none"
            self._results[rank] = process.result._replace(heard=min(self._results[rank].heard, self._heard(process)))
            if count := process.written - self._positions[rank]:
                batch.append(Output(rank, STDOUT, b"\n" * count, process.written))
                self._positions[rank] = process.written
        return batch

    def _heard(self, process):
        return math.inf if process.is_running else self._world.clock.now

    def ranks(self):
        return list(self._results)

    def contacts(self):
        return dict(self._contacts)

    def ask(self):
        self._contacts = {rank: each._replace(has_answered=False) for rank, each in self._contacts.items()}

    def stop(self, manner):
        self._stop = ("stopped", 0 if manner == "at-once" else self.job.grace, manner == "spare-saving")
        self._machines.stop(self._running, *self._stop)

    def close(self, *, has_seen_end=False):
        self._running.is_seen |= has_seen_end and not self._running.is_running
