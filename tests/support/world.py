"""One command's whole world, on a clock that only sleeping moves.

The real driver, provider, API client and session talk to the fake service, with only the socket left out, and the real
attempts, follower and judge to simulated workers. So a test can live through hours of queues and preemptions at once.
"""

import itertools
import json
from dataclasses import replace
from functools import cache
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

from tests.support.clock import FakeClock
from tests.support.cloud import Fault
from tests.support.compute_service import ComputeService
from tests.support.machines import REQUEST, Machines
from tests.support.tpu_service import TpuService
from tpuctl.core.backends.cloud_tpu.client import TPU_API, TpuClient, _build_service
from tpuctl.core.backends.cloud_tpu.provider import CloudTpuProvider
from tpuctl.core.backends.compute.client import ComputeClient
from tpuctl.core.backends.compute.provider import ComputeProvider
from tpuctl.core.backends.context import Context
from tpuctl.core.base import threads
from tpuctl.core.base.deadline import Deadline
from tpuctl.core.base.errors import TpuctlError
from tpuctl.core.base.messages import listening
from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.gcp.compute import COMPUTE_API
from tpuctl.core.gcp.session import HttpSession
from tpuctl.core.gcp.transport import Reply
from tpuctl.core.jobs.attempts import Attempts
from tpuctl.core.jobs.runner import JobPlan
from tpuctl.core.provision.driver import Driver, drive
from tpuctl.core.provision.order import checked_orders
from tpuctl.core.provision.provider import Look
from tpuctl.core.provision.providers import Providers
from tpuctl.core.provision.supervisor import machine
from tpuctl.core.provision.supervisor.state import Goal
from tpuctl.core.settings import Settings
from tpuctl.core.settings.tpu_spec import TpuSpec

NAME, MARK = "train", "this-command"
ZONES = ("us-east5-a", "us-east5-b", "europe-west4-a")
_RUNS = itertools.count(1)


class Crash(BaseException):
    """SIGKILL: nothing more is done or said."""


def throw(error):
    raise error


class Clock(FakeClock):
    def __init__(self, on_sleep):
        super().__init__()
        self._on_sleep = on_sleep

    def sleep(self, seconds):
        self.now += seconds
        self._on_sleep()


class InOneThread:
    """A provider whose parallel requests are made in turn, so that a history is the same each time."""

    def __init__(self, provider):
        self._provider = provider

    def __getattr__(self, name):
        def call(*args, **options):
            usual, threads.start_thread = threads.start_thread, lambda work: work() or SimpleNamespace(join=int)
            try:
                return getattr(self._provider, name)(*args, **options)
            finally:
                threads.start_thread = usual

        return call


class World:
    """The service, the network, the job and the user of one command. Nothing goes wrong unless a test says so.

    It stands in for the driver's transport and lock, and its `machines` for the workers. `deaths` has the job's own
    failures to come.
    """

    def __init__(self, zones=ZONES[:1], seconds=lambda state: 5, goal=None, source="tpu", **spec):
        self.clock, self.source, self.zones = Clock(self.tick), source, tuple(zones)
        self.service = {"tpu": TpuService, "compute": ComputeService}[source](self.clock, seconds, checks_replies=False)
        self.orders = checked_orders(NAME, "demo", zones, TpuSpec(**{"accelerator_type": "v5p-16"} | spec))
        self.order = self.orders[0]
        goal = {"until": "job-done", "timeout": 1800, "delete_after": MARK, "waiter": "this-machine"} | (goal or {})
        kinds = (self.provider(self.orders).check(order, waits=goal["until"] != "queued") for order in self.orders)
        choices = tuple(kind._replace(target=replace(kind.target, zone=zone)) for kind in kinds for zone in zones)
        self.goal = Goal(choices, run_id="", valid_for=spec.get("valid_for"), term=spec.get("flex_start"), **goal)
        self.machines = Machines(self)
        self.work_left, self.deaths = 100, 0
        self.starts = []  # the zone of each
        self.timeout = None if self.goal.recovers_without_end else self.goal.timeout  # as the user gave it
        self.said = []
        self.driver = None
        self.script = []  # pairs of a condition and what happens, once, when it first holds
        self._pending_zone = None

    def run(self):
        """One process. It returns what ended it, which is None for success."""
        providers = Providers({self.source: self.provider(self.orders)})
        self.attempts = Attempts(JobPlan(REQUEST), clock=self.clock)
        goal = self.goal._replace(run_id=f"run{next(_RUNS)}")
        state = machine.start(goal, self.clock.now, self._pending_zone)
        return self._drive(Driver(state, providers, self.clock, lock=self, run_job=self.work))

    def delete(self, meanwhile=lambda: None, *, dead=False):
        """One process of `tpuctl delete`, like `run`. `meanwhile` happens between its question and the answer."""
        provider = Providers({self.source: self.provider(())})
        (shown,) = provider.find(Look(self.goal.target, self.goal.zones[:1]), 60).allocations
        meanwhile()
        until = "dead-deleted" if dead else "deleted"
        goal = self.goal._replace(run_id=f"run{next(_RUNS)}", until=until, delete_after=None)
        return self._drive(Driver(machine.start_deleting(goal, shown, self.clock.now), provider, self.clock))

    def provider(self, orders):
        context = Context(
            TpuQuery(project="demo", zone=",".join(self.zones)), Settings(environ={}), Deadline(60, self.clock)
        )
        if self.source == "compute":
            session = HttpSession(COMPUTE_API, context.settings, context.deadline, self, max_attempts=2)
            provider = ComputeProvider(context, orders)
            provider._source.client = ComputeClient(session, "https://api.example.test/compute/v1")
        else:
            session = HttpSession(TPU_API, context.settings, context.deadline, self, max_attempts=2)
            provider = CloudTpuProvider(context, orders)
            provider._source.client = TpuClient(session, lambda: _api(provider._version))
        return InOneThread(provider)

    def _drive(self, driver):
        self.said, self.driver = [], driver
        try:
            with listening(warning=self.news, news=self.news):
                drive([self.driver])
        except (TpuctlError, KeyboardInterrupt, Crash) as ending:
            return ending
        finally:
            self.machines.lose_client()
        return None

    def when(self, condition, happens):
        self.script.append((condition, happens))

    def node(self):
        return self.service.nodes()[0]

    def tick(self):
        self.service.advance()
        self.machines.advance()
        if self.script and self.script[0][0]():
            self.script.pop(0)[1]()

    def on_start(self, nodes):
        pass

    def news(self, message):
        self.said.append(message)

    def take(self):
        return True

    def note(self, pending_zone):
        self._pending_zone = pending_zone

    def send(self, request, deadline, hint, *, is_repeatable):
        self.clock.sleep(0.1)
        url = urlsplit(request.uri)
        arguments = request.method, url.path, dict(parse_qsl(url.query)), json.loads(request.body or "null")
        method = "GET" if url.path.endswith("/listManagedInstances") else request.method  # which changes nothing
        reply = self.exchange(method, lambda: self.service.handle(*arguments), deadline)
        if isinstance(reply, Exception):
            raise reply
        if isinstance(reply, dict):
            return Reply(200, {}, json.dumps(reply).encode())
        fault = reply or Fault(404, "not found")
        return Reply(fault.status, fault.headers, fault.content)

    def exchange(self, method, arrive, deadline):
        fault, takes_effect = self.service.faults[method].pop(0) if self.service.faults[method] else (None, True)
        reply = arrive() if takes_effect else None
        return fault or reply

    def work(self, action, seconds):
        self.clock.sleep(1)
        runner = self.machines.runner(action.allocation)
        if action.purpose == "run":
            self.attempts.make(runner, runner, self.attempts.plan)
        else:
            (self.attempts.check_is_free if action.purpose == "check-free" else self.attempts.check_is_idle)(runner)


@cache
def _api(version):
    """Its collections are kept too, since making one takes longer than a whole history."""
    locations = _build_service(version, "https://api.example.test/", None, None).projects().locations()
    kept = {name: cache(getattr(locations, name)) for name in ("nodes", "queuedResources", "operations")}
    return type(
        "Api",
        (),
        {"projects": lambda self: self, "locations": lambda self: self}
        | {name: staticmethod(collection) for name, collection in kept.items()},
    )()
