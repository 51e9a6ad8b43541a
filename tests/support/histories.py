"""Seeded histories of the supervisor.

Any request may fail, be lost or take effect late; at any step the process may be interrupted, or crash and be started
again; and meanwhile connections stall, and TPUs get notices, reboot, are preempted, repaired, and deleted by people.
The rules are checked against what the service and the workers know, and not against what the supervisor believes.
"""

import random
import re
from collections import Counter

from tests.support.cloud import Fault, html
from tests.support.machines import REQUEST
from tests.support.tpu_service import RATE_LIMIT
from tests.support.world import MARK, NAME, ZONES, Crash, World
from tpuctl.core.base.deadline import TimedOutError
from tpuctl.core.base.errors import TransientApiError, WorkerError
from tpuctl.core.gcp.faults import UnreachableError
from tpuctl.core.jobs.model import LostError
from tpuctl.core.jobs.request import JobRequest
from tpuctl.core.provision.supervisor.machine import SECONDS_PENDING
from tpuctl.core.provision.supervisor.state import StartJob

_MOST_TICKS = 400_000  # of one history; more would be a loop without end
_ANOTHER = JobRequest(command=["notebook"])
_NOT_SENT = "not sent"
_TROUBLES = ("preemption", "notice", "notice", "maintenance notice", "reboot", "stall", "reset")


class History(World):
    """A world in which anything may happen, and which notes each rule that is broken."""

    def __init__(self, seed, source="tpu"):
        self.random = draw = random.Random(seed)
        random.seed(seed)  # for the session's pauses
        is_queued, until = draw.random() < 0.7, draw.choice(["job-done"] * 4 + ["ready", "queued"])
        goal = {
            "until": until,
            "timeout": draw.choice([20, 200, 1800, 1800]),
            "delete_after": MARK if until == "job-done" and draw.random() < 0.8 else None,
            "max_preemptions": draw.choice([0, 2, 100, 100]),
            "retries": draw.choice([0, 0, 2]),
        }
        goal["recovers_without_end"] = goal["timeout"] == 1800 and draw.random() < 0.8
        queueing = {"slices": draw.choice([1, 1, 2]), "valid_for": draw.choice([None, 40])} if is_queued else {}
        spec = {"spot": True, "no_queue": not is_queued, **queueing}
        if source == "compute":  # on which a group queues, and one VM only for flex-start
            kinds = draw.choice(["v5p-16", "v5p-16", "v5p-16,v5p-8"]) if is_queued else "v5p-8"
            tier = {"flex_start": 7 * 86_400} if draw.random() < 0.2 else {"spot": True}
            spec = {
                "accelerator_type": kinds,
                "valid_for": queueing.get("valid_for") if until != "queued" else None,
                **tier,
            }
        longest, latest = draw.choice([0, 3, 20, 60]), draw.choice([0, 20, 170])  # for any state, and for the API
        super().__init__(
            ZONES[: draw.randint(1, 3)],
            lambda state: draw.uniform(0, latest if state == "going down" else longest),
            goal,
            source,
            **spec,
        )
        self.work_left, self.deaths = draw.choice([10, 100, 300]), draw.choice([0, 0, 0, 1, 9])
        self.fault_rate, self.upset_rate = draw.choice([0, 0.03, 0.3]), draw.choice([0, 0.03, 0.1])
        self.ending_rate = draw.choice([0, 0.002, 0.02])
        if source == "compute":  # whose looks take four times the requests
            self.fault_rate, self.upset_rate, self.ending_rate = (
                self.fault_rate / 4,
                self.upset_rate / 2,
                self.ending_rate / 4,
            )
        self.service.shows_active_while_forced = self.service.lists_pending = draw.random() < 0.5
        self.broken, self.seen = [], Counter()
        self._late, self._ticks, self._outage_until, self._person_deleted = [], 0, 0, False
        self._used, self._ill, self._seen_ready = set(), set(), set()
        self._born_ill = []
        self._has_said_stop, self._had_bug, self._noticed = False, bool(self.deaths), set()
        for zone in self.goal.zones:
            self._shuffle(zone)
        self._add_what_was_there()
        self.service.on_make, self.service.on_delete = self._check_making, self._check_deleting
        self.machines.on_start, self.machines.on_stop = self._check_starting, self._check_stopping

    def live(self):
        """Until the last process ends other than by a crash."""
        while isinstance(ending := self.run(), Crash):
            self.seen["crash"] += 1
            self._has_said_stop = self._person_deleted = False  # to run the command again is to ask again
            if self.random.random() < 0.5:  # on another machine, which takes a while to start
                self._pending_zone, self.clock.now = None, self.clock.now + SECONDS_PENDING
            self._land_late_writes()
        self.seen[f"ended by {type(ending).__name__ if ending else 'success'}"] += 1
        self.seen["preemption survived"] += ending is None and self.driver.state.preemptions > 0
        self.seen["adoption"] += any("interrupted run" in line for line in self.said)
        self.clock.now += SECONDS_PENDING
        self._land_late_writes()
        self._check_the_verdict(ending)
        self._check_what_is_left(ending)

    def news(self, message):
        super().news(message)
        if message.endswith(" is ready"):
            self._seen_ready.update(each for each in self.service.wholes() if f" in {each.zone} " in message)
        self.seen["TPU that was never healthy"] += "never healthy" in message
        self.seen["job taken up"] += message.startswith("taking up")
        self.seen["TPU kept for a job"] += "since job" in message

    def _check_starting(self, running):
        self._used |= {each.machine.node.request or each.machine.node for each in running.processes}
        running.status_on_term = self.random.choice([0, 0, 1, 143])
        running.saves_in = (self.random.choice([0, 5, 18]), self.random.choice([0, 5, 18]))
        if any(each is not running and each.job.is_of(REQUEST) for each in self.machines.running()):
            self.broken.append("twice at once: a job was started beside an earlier one")

    def _check_stopping(self, running):
        if self._has_said_stop:
            return
        ranks = running.processes
        if all(each.is_running and each.machine.node.is_up for each in ranks):
            is_taken = any(each.machine.notice == "preemption" for each in ranks)
            if not (is_taken or any(each.result.is_stopping for each in ranks)):
                self.broken.append("a job was stopped without a word")
        saving = [each for each in ranks if each.machine.notice != "none"]
        if any(self.machines.answers(each.machine) and each.has_shown_notice for each in saving):
            self.broken.append("a job was signalled under a notice")

    def _check_the_verdict(self, ending):
        if ending is None and self.goal.until == "job-done" and self.work_left > 0:
            self.broken.append("it succeeded, though the job had not")
        has_excuse = self._had_bug or self.timeout or self.seen["job told to stop"]
        if isinstance(ending, (WorkerError, LostError)) and not has_excuse:
            self.broken.append(f"the job was blamed for its machines: {ending}")

    def _check_making(self, made):
        if others := [each for each in self.service.wholes() if each is not made and not each.is_dead]:
            self.broken.append(f"two at once: {made.key} was made beside {others[0].key}, {others[0].state}")
        if self.upset_rate and self.random.random() < 0.08:
            self._born_ill.append(made)
        if self._person_deleted and made.labels:
            self.broken.append("what a person had deleted was made again")

    def _check_deleting(self, resource):
        is_ours_to_delete = resource.labels.get("tpuctl-give-back") == MARK
        was_made_here = resource.labels.get("tpuctl-owner", "").startswith("run") and resource not in self._used
        # A group that is withdrawn may have been granted since the last look, and a delete cannot depend on that.
        was_waiting = resource.is_waiting or (self.source == "compute" and resource not in self._seen_ready)
        is_withdrawn = was_made_here and (was_waiting or (resource in self._ill and resource not in self._seen_ready))
        if not resource.labels or resource.request:
            self.broken.append(f"{resource.key} is not ours, and was deleted")
        elif resource in self.service.parts():
            self.seen["deletion of a part"] += 1
            return
        elif not (resource.is_dead or is_withdrawn or (is_ours_to_delete and self._was_ending)):
            self.broken.append(f"{resource.key} was deleted while it was {resource.state}")
        for each in self.machines.running() if not resource.is_dead else ():
            is_ours, ranks = each.job.is_of(REQUEST), each.processes
            is_healthy = all(rank.is_running and rank.machine.notice == "none" for rank in ranks)
            is_told = any(rank.result.is_stopping for rank in ranks) or (is_ours and self._has_said_stop)
            if is_healthy and not is_told and (each.client or each.was_listed):
                self.broken.append(f"{resource.key} was deleted under a job")
        self.seen["deletion of the dead" if resource.is_dead else "deletion of the live"] += 1

    def _check_what_is_left(self, ending):
        for each in (*self.service.wholes(), *self.service.parts()):
            if each.labels.get("tpuctl-owner", "").startswith("run"):
                self.seen["leftover"] += 1
                command = rf"`tpuctl delete {NAME} --project demo --zone {each.zone}( --source compute)?` deletes it"
                if not any(re.search(command, line) for line in self.said):
                    self.broken.append(f"{each.key} was left {each.state}, and not reported")
                is_kept = self.driver.state.kept_because and self.machines.jobs
                if ending is None and each.labels.get("tpuctl-give-back") and not is_kept:
                    self.broken.append(f"{each.key} was left {each.state} by a run that succeeded")
                has_tried = self.driver.state.unfinished or self.driver.state.interrupts > 1
                if (
                    ending
                    and each.state == "FILLING"
                    and each.labels["tpuctl-owner"].startswith(f"{self.driver.state.goal.run_id}-")
                    and not has_tried
                ):
                    self.broken.append(f"{each.key} was left waiting without end")

    def _add_what_was_there(self):
        draw = self.random
        if draw.random() >= 0.25:
            return
        labels = draw.choice([{}, {"tpuctl-owner": "other"}, {"tpuctl-owner": "other", "tpuctl-give-back": "x"}])
        kind, zone = draw.choice(["v5p-16", "v5p-16", "v5p-8"]), draw.choice(self.goal.zones)
        if self.source == "compute":
            pairs = "".join(f" {key.removeprefix('tpuctl-')}={value}" for key, value in labels.items())
            mark = f"tpuctl-v1 name={NAME} zone={zone}{pairs} waiter=another-machine" if labels else ""
            self.service.add(NAME, zone, hosts=2 if kind == "v5p-16" else 1, spot=True, description=mark)
        else:
            queued = self.order.slices > 1 or draw.random() < 0.5
            self.service.add(
                NAME, zone, queued=queued, slices=self.order.slices, spot=True, acceleratorType=kind, labels=labels
            )
        self.seen["stranger"] += 1

    def _shuffle(self, name):
        zone, draw = self.service.zones[name], self.random
        zone.has_capacity, zone.quota = draw.random() < 0.8, draw.choice([0, 1, *[9] * 6])
        zone.failure = draw.choice([None, None, self.service.FAILURES[0], *self.service.FAILURES])

    def tick(self):
        self._ticks += 1
        assert self._ticks < _MOST_TICKS
        self._land_late_writes()
        for whole in [each for each in self._born_ill if (each.nodes or [each])[0].is_ready]:
            self._born_ill.remove(whole), self._ill.add(whole)
            self.service.repair(node := (whole.nodes or [whole])[0])
            node.due += self.random.choice([0, 400])
        # A job that is followed ticks more often than a wait does.
        if self.random.random() < (
            self.upset_rate / 2 if isinstance(self.driver.state.action, StartJob) else self.upset_rate
        ):
            self._upset()
        self._perhaps_end()

    def on_start(self, nodes):
        if self.random.random() < 0.3:
            self._trouble(self.random.choice(["preemption", "notice"]), self.random.choice(self.machines.of(nodes)))
        elif self.random.random() < 0.1:
            self.machines.start(nodes, _ANOTHER)
            self.seen["another job"] += 1

    def _perhaps_end(self):
        if self.random.random() < self.ending_rate:
            raise self._ending()

    def _ending(self):
        """A client that is killed gets its word out. One that is lost, with its machine or its network, does not."""
        kind = self.random.choice(["lost client", "lost client", "killed client", "interrupt"])
        self.seen[kind] += 1
        if kind != "lost client":
            self._has_said_stop = True
            self.seen["job told to stop"] += any(each.client for each in self.machines.running())
        if kind == "interrupt":
            return KeyboardInterrupt()
        self.machines.lose_client(gets_word_out=kind == "killed client")
        return Crash()

    def _land_late_writes(self):
        for due, arrive, was_ending in [each for each in self._late if each[0] <= self.clock.now]:
            self._late.remove((due, arrive, was_ending))
            self._was_ending = was_ending
            arrive()
        self.service.advance()
        self.machines.advance()

    def _upset(self):
        draw, service = self.random, self.service
        kind = draw.choice([*_TROUBLES, "repair", "odd state", "person", "zone", "zone", "outage", "client offline"])
        up = [each for each in service.nodes() if each.is_ready and each.is_up]
        if kind == "zone":
            self._shuffle(draw.choice(self.goal.zones))
        elif kind == "outage":
            self._outage_until = self.clock.now + draw.choice([5, 40, 400])
        elif kind == "client offline":
            self._outage_until = self.machines.offline_until = self.clock.now + draw.choice([5, 60, 600])
        elif not up:
            return
        elif kind in _TROUBLES:
            whole = draw.choice(up)
            self._trouble(kind, draw.choice(self.machines.of(whole.request.nodes if whole.request else [whole])))
            return
        elif kind == "person":
            self._delete_as_a_person(draw.choice(up))
        else:
            service.repair(node := draw.choice(up))
            node.state = "REPAIRING" if kind == "repair" else draw.choice(service.ODD_STATES)
            self._ill.add(node.request or node)
        self.seen[kind] += 1

    def _trouble(self, kind, machine):
        if not (machine.node.is_up and machine.node.is_ready):
            return
        if kind == "preemption":
            self.service.preempt(machine.node)
        elif kind == "reboot":
            self.machines.reboot(machine, self.random.choice([10, 100]))
        elif kind in ("stall", "reset"):
            machine.is_stalled_until = self.clock.now + (self.random.choice([60, 400]) if kind == "stall" else 3)
        elif machine.notice == "none":
            self.machines.give_notice(machine, "preemption" if kind == "notice" else "maintenance")
            self._noticed.add(machine.node)
        self.seen[kind] += 1

    def _delete_as_a_person(self, node):
        """Only what this process has seen ready, and is not deleting itself: it could not tell the rest."""
        whole, state = node.request or node, self.driver.state
        is_up = all(each.is_up for each in whole.nodes) and (node.request or node not in self._noticed)
        if state.held and state.was_ready and not state.is_ending and is_up:
            if self.source == "compute" and self.random.random() < 0.5:
                self.service.stop(node)
            else:
                self.service.delete_as_a_person(self.random.choice([node, whole]))
            self._person_deleted = True

    def exchange(self, method, arrive, deadline):
        self._was_ending = self.driver.state.is_ending
        if self.clock.now < self._outage_until:
            return UnreachableError("the API cannot be reached")
        fault = self._fault() if self.random.random() < self.fault_rate else None
        is_refused = isinstance(fault, UnreachableError) or getattr(fault, "status", 0) in (403, 429)
        effect = _NOT_SENT if is_refused else self.random.choice([_NOT_SENT, "now", "late"]) if fault else "now"
        if method != "GET" and self.ending_rate and effect == "now" and self.random.random() < 0.15:
            fault, effect = self._ending(), self.random.choice(["now", "late"])
        reply = arrive() if effect == "now" else None
        if effect == "late" and method != "GET":
            self._late.append((self.clock.now + self.random.uniform(0, SECONDS_PENDING), arrive, self._was_ending))
        if fault and method != "GET":
            self.seen[f"failed write, with effect {effect}"] += 1
        if isinstance(fault, (Crash, KeyboardInterrupt)):
            raise fault
        if isinstance(fault, TimedOutError):
            self.clock.sleep(deadline.remaining)
        return fault or reply

    def _fault(self):
        faults = [
            *[Fault(503), Fault(500), TransientApiError("the connection failed"), UnreachableError("no route")] * 12,
            *[RATE_LIMIT, html(200), html(404), TimedOutError("timed out")] * 4,
            Fault(403, "Permission 'tpu.nodes.get' denied"),
        ]
        return self.random.choice(faults)


def go_through(seeds, source):
    """The rules that were broken, by seed, and a count of all that happened."""
    broken, seen = {}, Counter()
    for seed in seeds:
        history = History(seed, source)
        history.live()
        seen += history.seen
        if history.broken:
            broken[seed] = history.broken
    return broken, seen
