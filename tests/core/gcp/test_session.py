"""Requests: what is sent again, and what never is."""

import signal

import pytest

from tests.support.clock import FakeClock
from tests.support.cloud import DROP, ENDLESS, HANG, ZONE, Fault, Raw, Slow, html, node
from tests.support.command import CLOSED, wait_until
from tpuctl.core import AccessError, ApiError, Settings
from tpuctl.core.backends.cloud_tpu.client import TPU_API
from tpuctl.core.base.deadline import Deadline
from tpuctl.core.gcp.faults import UnconfirmedWriteError, UnreachableError
from tpuctl.core.gcp.session import HttpSession
from tpuctl.core.gcp.transport import Request, Transport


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
        Fault(204, body=b""),
        Fault(200),
        Fault(501),
        html(404),
        ENDLESS,
        node("a", []),
        node("a", ["$(>pwned)"]),
    ],
    ids=range(13),
)
def test_a_reply_that_makes_no_sense(tpuctl, cloud, reply):
    cloud.add(reply, name="a")
    tpuctl.fails(7, "resolve a")
    assert len(cloud.seen) == 1


def test_a_cut_reply_is_asked_for_again(tpuctl, cloud):
    cuts = [b"HTTP/1.1 2", b"HTTP/1.1 404 Not Found\r\nCont", b'HTTP/1.1 200 OK\r\nContent-Length: 90\r\n\r\n{"na']
    cloud.add(*map(Raw, cuts), node("a"))
    assert len(tpuctl("resolve a -o hosts").lines) == 2


@pytest.mark.parametrize(
    "script", [[Slow(1, node("a")), HANG], [HANG, node("a")]], ids=["a slow server", "a dead connection"]
)
def test_a_silence_is_both_waited_out_and_asked_through(cloud, monkeypatch, script):
    monkeypatch.setattr("tpuctl.core.gcp.transport.PATIENCE_SECONDS", 0.4)
    cloud.add(*script, name="a")
    session, request = session_and_request(cloud.url, "GET")
    assert session.read(request, NODE) == node("a")
    assert len(cloud.seen) >= 2


@pytest.mark.parametrize(("limit", "value"), [("MAX_PAGES", 3), ("MAX_LISTING_BYTES", 60)])
def test_a_list_without_end(cloud, monkeypatch, limit, value):
    monkeypatch.setattr(f"tpuctl.core.gcp.session.{limit}", value)
    nodes = f"projects/demo/locations/{ZONE}/nodes"
    cloud.add(*({"nextPageToken": f"page-{number}"} for number in range(9)), name=nodes)
    session, _ = session_and_request(cloud.url, "GET")
    with pytest.raises(ApiError, match="never end"):
        list(session.read_pages(lambda token: Request(f"{cloud.url}/v2/{nodes}"), nodes))
    assert len(cloud.seen) == 3


def test_an_endpoint_that_is_not_there(tpuctl, cloud):
    assert "refused" in tpuctl.fails(7, f"resolve a --api-endpoint http://{CLOSED}")
    assert "URL" in tpuctl.fails(2, "resolve a --api-endpoint localhost:80")


def test_ctrl_c_during_a_request(tpuctl, cloud):
    cloud.add(HANG, name="a")
    process = tpuctl.start("resolve a")
    wait_until(lambda: cloud.seen)
    process.send_signal(signal.SIGINT)
    assert (process.wait(30), process.stdout.read(), process.stderr.read().strip()) == (130, "", "")


NODE = node("a")["name"]


def session_and_request(url, method, authorizer=None):
    session = HttpSession(TPU_API, Settings(), Deadline(60, FakeClock()), Transport(Settings()), authorizer)
    return session, Request(f"{url}/v2/{NODE}", method, body="{}")


@pytest.mark.parametrize(
    "fault", [DROP, Fault(503), Fault(429), html(200)], ids=["a lost reply", "503", "429", "a page"]
)
def test_a_write_that_may_have_arrived_is_never_sent_again(cloud, fault):
    cloud.add(fault, node("a"))
    session, request = session_and_request(cloud.url, "POST")
    with pytest.raises(UnconfirmedWriteError):
        session.write(request, NODE)
    assert [seen.method for seen in cloud.seen] == ["POST"]


def test_an_idempotent_write_is_repeated_as_a_read_is(cloud):
    cloud.add(DROP, Fault(503), node("a"))
    session, request = session_and_request(cloud.url, "POST")
    assert session.write(request, NODE, is_idempotent=True) == node("a")
    assert [seen.method for seen in cloud.seen] == ["POST"] * 3


def test_a_write_that_never_left_is_tried_again():
    log = []
    session = HttpSession(TPU_API, Settings(log=log.append), Deadline(60, FakeClock()), Transport(Settings()))
    with pytest.raises(UnreachableError):
        session.write(session_and_request(f"http://{CLOSED}", "POST")[1], NODE)
    assert log == [f"POST http://{CLOSED}/v2/{NODE}: no answer"] * 3


def test_a_write_that_is_refused_says_why(cloud):
    cloud.add(Fault(403), name="a")
    session, request = session_and_request(cloud.url, "POST")
    with pytest.raises(AccessError):
        session.write(request, NODE)


def test_a_write_is_sent_again_with_a_fresh_token(cloud):
    class Renewing:
        token = "stale"

        def headers(self, project=None):
            return {"authorization": f"Bearer {self.token}"}

        def recover(self, refusal, refused):
            self.token = "fresh"

    cloud.add(node("a"))
    cloud.accepted_token = "fresh"
    session, request = session_and_request(cloud.url, "POST", Renewing())
    assert session.write(request, NODE) == node("a")
    assert [seen.headers["authorization"] for seen in cloud.seen] == ["Bearer stale", "Bearer fresh"]
