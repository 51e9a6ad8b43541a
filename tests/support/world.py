"""One command's whole world, on a clock that only sleeping moves.

The real driver, provider, API client and session talk to the fake service, with only the socket left out. So a test
can live through hours of queues and preemptions at once.
"""

import itertools
import json
from functools import cache
from urllib.parse import parse_qsl, urlsplit

from tests.support.clock import FakeClock
from tests.support.cloud import Fault
from tests.support.tpu_service import TpuService
from tpuctl.core.cluster.sources.tpu_api.client import TPU_API, TpuClient, _build_service
from tpuctl.core.deadline import Deadline
from tpuctl.core.errors import NotReadyError, TpuctlError, WorkerError
from tpuctl.core.gcp.session import HttpSession
from tpuctl.core.gcp.transport import Reply
from tpuctl.core.lifecycle.driver import Driver, drive
from tpuctl.core.lifecycle.order import checked_order
from tpuctl.core.lifecycle.supervisor import machine
from tpuctl.core.lifecycle.supervisor.signals import Worked
from tpuctl.core.lifecycle.supervisor.state import Goal
from tpuctl.core.lifecycle.tpu_api.provider import Provider
from tpuctl.core.messages import warnings_to
from tpuctl.core.remote.listener import JobListener
from tpuctl.core.settings import Settings
from tpuctl.core.tpu_spec import TpuSpec

NAME, MARK = "train", "this-command"
ZONES = ("us-east5-a", "us-east5-b", "europe-west4-a")
_RUNS = itertools.count(1)


class Crash(BaseException):
    """SIGKILL: nothing more is done or said."""


class Clock(FakeClock):
    def __init__(self, on_sleep):
        super().__init__()
        self._on_sleep = on_sleep

    def sleep(self, seconds):
        self.now += seconds
        self._on_sleep()


class World(JobListener):
    """The service, the network, the job and the user of one command. This one is calm, and a test may stir it.

    It stands in for the driver's transport, turn, listener and worker. `deaths` has the job's own failures to come.
    """

    def __init__(self, zones=ZONES[:1], seconds=lambda state: 5, goal=None, **spec):
        self.clock = Clock(self.tick)
        self.service = TpuService(self.clock, seconds, checks_replies=False)
        self.order = checked_order(NAME, "demo", zones, TpuSpec(**{"accelerator_type": "v5p-16"} | spec))
        defaults = {"until": "job-done", "timeout": 1800, "give_back": MARK, "is_for_a_term": "flex_start" in spec}
        facts = {"is_queued": self.order.is_queued, "valid_for": self.order.spec.valid_for}
        self.goal = Goal(NAME, "demo", tuple(zones), run_id="", **defaults | facts | (goal or {}))
        self.work_left, self.deaths = 100, 0
        self.starts = []  # the zone of each
        self.said = []
        self.driver = None
        self.script = []  # pairs of a condition and what happens, once, when it first holds
        self._zone_in_doubt = None

    def run(self):
        """One process. It returns what ended it, which is None for success."""
        provider = self._provider(self.order)
        goal = self.goal._replace(run_id=f"run{next(_RUNS)}")
        state = machine.start(goal, self.clock.now, self._zone_in_doubt)
        return self._drive(Driver(state, provider, self, self.clock, turn=self, worker=self.work))

    def delete(self, meanwhile=lambda: None, *, dead=False):
        """One process of `tpuctl delete`, like `run`. `meanwhile` happens between its question and the answer."""
        provider = self._provider(None)
        (shown,) = provider.holdings_in(self.goal.zones[0])
        meanwhile()
        until = "dead-deleted" if dead else "deleted"
        goal = self.goal._replace(run_id=f"run{next(_RUNS)}", until=until, give_back=None)
        return self._drive(Driver(machine.start_deleting(goal, shown, self.clock.now), provider, self, self.clock))

    def _provider(self, order):
        version = "v2alpha1" if self.goal.is_for_a_term else "v2"
        session = HttpSession(TPU_API, Settings(environ={}), Deadline(60, self.clock), self, max_attempts=2)
        return Provider(TpuClient(session, lambda: _api(version)), version, "demo", NAME, order)

    def _drive(self, driver):
        self.said, self.driver = [], driver
        try:
            with warnings_to(self.news):
                drive([self.driver], self)
        except (TpuctlError, KeyboardInterrupt, Crash) as ending:
            return ending
        return None

    def when(self, condition, happens):
        self.script.append((condition, happens))

    def node(self):
        return next(each for each in self.service.resources.values() if each.collection == "nodes")

    def tick(self):
        self.service.advance()
        if self.script and self.script[0][0]():
            self.script.pop(0)[1]()

    def on_start(self, nodes):
        pass

    def news(self, message):
        self.said.append(message)

    def take(self):
        return True

    def note(self, zone_in_doubt):
        self._zone_in_doubt = zone_in_doubt

    def send(self, request, deadline, hint, *, is_repeatable):
        self.clock.sleep(0.1)
        url = urlsplit(request.uri)
        arguments = request.method, url.path, dict(parse_qsl(url.query)), json.loads(request.body or "null")
        reply = self.exchange(request.method, lambda: self.service.handle(*arguments), deadline)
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

    def work(self, work, seconds):
        nodes = [self.service.resources.get(("nodes", node.zone, node.name)) for node in work.holding.nodes]

        def are_up():
            return all(node and node.is_up for node in nodes)

        self.clock.sleep(1)
        if not are_up():
            return Worked("unreached", NotReadyError("a worker cannot be reached"))
        if work.only_checks:
            return Worked("idle")
        self.starts.append(work.holding.zone)
        self.on_start(nodes)
        while self.work_left > 0:
            self.clock.sleep(10)
            if not are_up():
                return Worked("died", WorkerError("the command failed, with its TPU"))
            if self.deaths:
                self.deaths -= 1
                return Worked("died", WorkerError("the command failed by itself"))
            self.work_left -= 10
        return Worked("succeeded")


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
