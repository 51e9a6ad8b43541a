"""States, waiting, retries and deadlines."""

import signal

import pytest

from tests.support.cloud import DROP, HANG, ZONE, Fault, node, queued
from tests.support.command import CLOSED, wait_until

CREATING = node("a", [], state="CREATING", health=None)


@pytest.mark.parametrize(
    ("state", "code"), [("CREATING", 5), ("STOPPED", 5), ("PREEMPTED", 6), ("TERMINATED", 6), ("DELETING", 6)]
)
def test_a_node_that_is_not_ready_gives_no_address(tpuctl, cloud, state, code):
    symptom = {"symptomType": "OUT_OF_MEMORY", "workerId": "1", "details": "killed"}
    cloud.add(node("a", state=state, health="TIMEOUT", symptoms=[symptom]))
    error = tpuctl.fails(code, "resolve a")
    assert all(word in error for word in (state, "TIMEOUT", "OUT_OF_MEMORY on worker 1")) and "10.0.0" not in error


def test_an_unknown_state_is_not_ready(tpuctl, cloud):
    cloud.add(Fault(200, body=b'{"name": "a", "state": "WARMING"}'), name="a")
    assert "WARMING" in tpuctl.fails(5, "resolve a")


@pytest.mark.parametrize(
    ("state", "code"), [("WAITING_FOR_RESOURCES", 5), ("FAILED", 6), ("SUSPENDING", 6), ("SUSPENDED", 6)]
)
def test_queued_resource_states(tpuctl, cloud, state, code):
    cloud.add(queued("q", state, {"nodeId": "a"}, failedData={"error": {"message": "no capacity"}}))
    assert f"{state}: no capacity" in tpuctl.fails(code, "resolve q --queued-resource")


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
    assert len(cloud.seen) == len(script)


@pytest.mark.parametrize(("script", "code"), [([CREATING], 5), ([CREATING, HANG], 5), ([Fault(503)], 7), ([HANG], 7)])
def test_at_the_deadline_the_last_news_decides(tpuctl, cloud, script, code):
    cloud.add(*script, name="a")
    assert "timed out after 4 s" in tpuctl.fails(code, "resolve a --wait --timeout 4")


def test_passing_faults_are_retried(tpuctl, cloud):
    cloud.add(Fault(500), DROP, DROP, DROP, Fault(429, headers={"Retry-After": "2"}), node("a"))
    assert len(tpuctl("resolve a -o hosts").lines) == 2
    assert cloud.seen[-1].time - cloud.seen[-2].time >= 2


@pytest.mark.parametrize("value", ["3600", "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_a_pause_past_the_timeout_fails_at_once(tpuctl, cloud, value):
    cloud.add(Fault(429, headers={"Retry-After": value}), name="a")
    assert "past the timeout" in tpuctl.fails(7, "resolve a")
    assert len(cloud.seen) == 1


@pytest.mark.parametrize(
    "reply",
    [
        Fault(200, body=b"<html>sign in</html>"),
        Fault(200, body=b"{}"),
        Fault(200, body=b"\xff\xfe\xfd"),
        Fault(200, body=b"[" * 100_000),
        Fault(200, body=b'{"name": "a", "state": "READY", "networkEndpoints": 3}'),
        Fault(302, headers={"Location": "/elsewhere"}),
        node("a", []),
        node("a", ["$(>pwned)"]),
    ],
    ids=range(8),
)
def test_a_reply_that_makes_no_sense(tpuctl, cloud, reply):
    cloud.add(reply, name="a")
    tpuctl.fails(7, "resolve a")
    assert len(cloud.seen) == 1


def test_an_endpoint_that_is_not_there(tpuctl, cloud):
    assert "refused" in tpuctl.fails(7, f"resolve a --api-endpoint http://{CLOSED}")
    assert "URL" in tpuctl.fails(2, "resolve a --api-endpoint localhost:80")


@pytest.mark.parametrize(
    ("fault", "hint"),
    [
        (Fault(403, "Cloud TPU API is off", "SERVICE_DISABLED"), "gcloud services enable"),
        (Fault(403, f"Permission 'tpu.nodes.get' denied on 'projects/demo/locations/{ZONE}/nodes/a'"), "tpu.viewer"),
        (Fault(403, "Request had insufficient authentication scopes."), "cloud-platform scope"),
        (Fault(403, "Permission denied on resource project demo.", "CONSUMER_INVALID"), "display name"),
        (Fault(403, f"Permission denied on 'locations/{ZONE}' (or it may not exist)."), "--zone"),
        (Fault(403, f"Location {ZONE} is not found or access is unauthorized."), "--zone"),
        (Fault(403, "The caller may not use that project", "USER_PROJECT_DENIED"), "quota project"),
    ],
)
def test_each_cause_of_a_403_has_its_hint(tpuctl, cloud, fault, hint):
    cloud.add(fault, name="a")
    assert hint in tpuctl.fails(4, "resolve a").splitlines()[-1]


def test_ctrl_c_during_a_request(tpuctl, cloud):
    cloud.add(HANG, name="a")
    process = tpuctl.start("resolve a")
    wait_until(lambda: cloud.seen)
    process.send_signal(signal.SIGINT)
    assert (process.wait(30), process.stdout.read(), process.stderr.read().strip()) == (130, "", "")


def test_the_timeout_bounds_standard_input(tpuctl):
    process = tpuctl.start("resolve --from - --timeout 0.3")
    assert process.wait(30) == 7 and "timed out" in process.stderr.read()
