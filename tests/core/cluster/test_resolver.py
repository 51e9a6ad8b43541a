"""Judging and waiting: through the command, and with a scripted source and a clock that only sleeping moves."""

import json
import os

import pytest

from tests.support.clock import FakeClock
from tests.support.cloud import HANG, Fault, node, pointing_at, queued
from tpuctl.core import AccessError, GoneError, NotFoundError, NotReadyError, Settings, Tpu, TpuQuery, Worker, listening
from tpuctl.core.backends.registry import Backends
from tpuctl.core.base.deadline import Deadline
from tpuctl.core.base.errors import TransientApiError
from tpuctl.core.cluster.resolver import choose_source, cluster_from, resolve_cluster
from tpuctl.core.cluster.source import Observation, SliceReport, Source
from tpuctl.core.cluster.targets import Target

CREATING = node("a", [], state="CREATING", health=None)


def test_unhealthy_warns_unless_health_is_required(tpuctl, cloud):
    cloud.add(node("a", health="UNHEALTHY_MAINTENANCE"))
    cloud.add(node("b", healthDescription="an old fault"))
    assert "UNHEALTHY_MAINTENANCE" in tpuctl("resolve a").err
    tpuctl.fails(5, "resolve a --require-healthy")
    assert tpuctl("resolve b --require-healthy").err == ""


def test_all_slices_or_the_most_final_error(tpuctl, cloud):
    cloud.add(CREATING)
    cloud.add(node("ready"))
    cloud.add(node("lost", state="PREEMPTED"))
    cloud.add(None, name="missing")
    assert "missing" in tpuctl.fails(3, "resolve ready a missing")
    assert "lost" in tpuctl.fails(6, "resolve ready a lost --wait")


def test_waiting_through_a_queued_resource_logs_each_change_once(tpuctl, cloud):
    states = ("ACCEPTED", "ACCEPTED", "ACTIVE")
    cloud.add(*(queued("q", state, {"nodeId": "a"}) for state in states))
    cloud.add(None, node("a"))
    result = tpuctl("resolve q --queued-resource --wait -o hosts")
    assert len(result.lines) == 2
    assert [("ACCEPTED" in line, "exist yet" in line) for line in result.err.splitlines()] == [
        (True, False),
        (False, True),
    ]


def test_waiting_shows_progress_on_a_terminal(tpuctl, cloud):
    cloud.add(node("a", state="CREATING", healthDescription="[red]:fire:", health=None), node("a"))
    code, seen = tpuctl.on_terminal("resolve a --wait -o hosts")
    assert code == 0 and "[red]:fire:" in seen and "\x1b[2K" in seen and "10.0.0.2" in seen


@pytest.mark.parametrize(
    ("script", "code"),
    [([None], 3), ([CREATING, None], 6), ([CREATING, node("a", state="TERMINATED")], 6), ([CREATING, Fault(403)], 4)],
)
def test_waiting_stops_where_it_cannot_help(tpuctl, cloud, script, code):
    cloud.add(*script, name="a")
    tpuctl.fails(code, "resolve a --wait")
    assert sum(seen.path.endswith("/nodes/a") for seen in cloud.seen) == len(script)


@pytest.mark.parametrize(("script", "code"), [([CREATING], 5), ([CREATING, HANG], 5), ([Fault(503)], 7), ([HANG], 7)])
def test_at_the_deadline_the_last_news_decides(tpuctl, cloud, script, code):
    cloud.add(*script, name="a")
    assert "timed out after 4 s" in tpuctl.fails(code, "resolve a --wait --timeout 4")


def test_the_timeout_bounds_standard_input(tpuctl):
    process = tpuctl.start("resolve --from - --timeout 0.3")
    assert process.wait(30) == 7 and "timed out" in process.stderr.read()


class Scripted(Source):
    """A source that the resolver has never heard of. Each look gives the next list of phases; the last repeats."""

    takes = "scripts"
    is_live = True

    def __init__(self, *looks):
        self.looks = list(looks)

    def handles(self, target):
        return True

    def observe(self, targets):
        phases = self.looks.pop(0) if len(self.looks) > 1 else self.looks[0]
        workers = (Worker(0, 0, "a"), Worker(1, 1, "b"))
        tpus = [
            Tpu(name=f"s{index}", workers=workers, state=f"its own {phase}", phase=phase)
            for index, phase in enumerate(phases)
            if isinstance(phase, str)
        ]
        failures = [phase for phase in phases if not isinstance(phase, str)]
        return Observation([SliceReport(tpu, f"{tpu.name} is {tpu.phase}") for tpu in tpus], failures)


def wait_for(source, clock, seconds=7200, **options):
    return resolve_cluster(source, [Target("any")], Deadline(seconds, clock), wait=True, **options)


def test_a_wait_of_an_hour_on_any_source():
    clock, news = FakeClock(), []
    source = Scripted(*[["pending", "stopped"]] * 400, [TransientApiError("down")], ["ready", "pending"], ["ready"] * 2)
    with listening(waiting=news.append):
        cluster = wait_for(source, clock)
    assert [worker.rank for worker in cluster.workers] == [0, 1, 2, 3]
    assert news == ["s0 is pending; s1 is stopped", "down", "s1 is pending"]
    assert clock.pauses[:3] == [0.5, 0.75, 1.125] and set(clock.pauses[8:]) == {10} and clock.now > 3600


def test_a_caller_can_tell_which_slice_is_gone():
    clock = FakeClock()
    with pytest.raises(GoneError, match=r"^s2 is gone$") as caught:
        wait_for(Scripted(["ready", "pending", "gone"]), clock)
    assert [(tpu.name, tpu.state, tpu.phase) for tpu in caught.value.slices] == [
        ("s0", "its own ready", "ready"),
        ("s1", "its own pending", "pending"),
        ("s2", "its own gone", "gone"),
    ]
    assert clock.pauses == []


def test_a_wait_that_times_out_keeps_what_it_saw():
    clock = FakeClock()
    with pytest.raises(NotReadyError, match=r"^timed out after 100 s: s0 is pending; .*; and 2 more$") as caught:
        wait_for(Scripted(["pending"] * 5), clock, seconds=100)
    assert len(caught.value.slices) == 5 and clock.now == pytest.approx(100)


def test_a_source_that_cannot_change_is_judged_once():
    clock, source = FakeClock(), Scripted(["pending"], ["ready"])
    source.is_live = False
    with pytest.raises(NotReadyError):
        wait_for(source, clock)
    assert clock.pauses == []


def test_what_waiting_cannot_mend_is_reported_first():
    by_urgency = ["gone", NotFoundError("404"), AccessError("403"), TransientApiError("503"), "pending"]
    for start, expected in enumerate([GoneError, NotFoundError, AccessError, TransientApiError, NotReadyError]):
        with pytest.raises(expected):
            cluster_from(Scripted(by_urgency[start:][::-1]).observe([]))


def test_kinds_of_name_cannot_be_mixed(tpuctl):
    assert "grpc:// lists cannot be mixed with the names of TPUs" in tpuctl.fails(2, "resolve a grpc://b")


def test_without_a_wait_a_promised_node_is_not_found(tpuctl, cloud):
    cloud.add(queued("q", "ACTIVE", {"nodeId": "a"}))
    cloud.add(None, name="a")
    assert "--wait" in tpuctl.fails(3, "resolve q --queued-resource")


def test_no_word_on_health_is_no_fault(tpuctl, cloud):
    cloud.add(node("a", health=None))
    assert tpuctl("resolve a --require-healthy").err == ""


def test_one_slices_failing_requests_do_not_hide_that_another_is_gone(cloud):
    cloud.add(Fault(503), name="a")
    cloud.add(node("lost", state="PREEMPTED"))
    query, clock = TpuQuery(names=["a", "lost"], wait=True), FakeClock()
    deadline = Deadline(600, clock)
    sources, targets = (
        Backends(query, Settings(environ=os.environ | pointing_at(cloud)), deadline),
        [Target("a"), Target("lost")],
    )
    with pytest.raises(GoneError):
        resolve_cluster(choose_source(sources.sources(targets, []), targets), targets, deadline, wait=True)
    assert clock.now < 10


def test_a_wait_for_a_stopped_tpu_says_that_somebody_must_start_it(tpuctl, cloud):
    cloud.add(node("a", state="STOPPED"))
    waiting, _, hint = tpuctl.fails(5, "resolve a --wait --timeout 3s").splitlines()
    assert "someone starts it" in waiting and "someone starts it" in hint


def test_too_few_workers_is_not_ready_yet(tpuctl, cloud):
    addresses = [f"10.0.0.{number}" for number in range(4)]
    partial = node("a", addresses[:3], kind="v6e-16")
    cloud.add(partial, partial, node("a", addresses, kind="v6e-16"))
    assert "3 of the 4" in tpuctl.fails(5, "resolve a")
    assert tpuctl("resolve a --wait -o hosts").lines == addresses
    for count in (1, 2):
        assert tpuctl("resolve --from", tpuctl.write("n.json", node("a", addresses[:count], kind="v6e-8"))).err == ""


def test_a_saved_cluster_with_too_few_workers_still_opens(tpuctl):
    saved = tpuctl("resolve --from - -o json", stdin=json.dumps(node("a"))).out.replace("2x2x2", "2x2x4")
    result = tpuctl("resolve --from - -o hosts", stdin=saved)
    assert len(result.lines) == 2 and "2 of the 4" in result.err
