"""A wait survives anything brief. These use the real sources and servers, on a clock that only sleeping moves."""

import os

import pytest

from tests.support.clock import FakeClock
from tests.support.cloud import (
    DROP,
    ENDLESS,
    TOKEN_PATH,
    Fault,
    Raw,
    as_metadata_server,
    html,
    node,
    pointing_at,
)
from tests.support.command import write_script
from tests.support.keys import service_account
from tests.support.network import Authority
from tpuctl.core import ApiError, GoneError, Settings, TpuQuery, resolve
from tpuctl.core.base.deadline import Deadline

CREATING = node("a", [], state="CREATING", health=None)
EXPIRED = Fault(401, "the token has expired")
BRIEF = {
    "503": Fault(503),
    "a proxy's 502": html(502),
    "a proxy's 501": html(501),
    "a proxy's 200": html(200),
    "a proxy's 403": html(403),
    "a proxy's 404": html(404),
    "a proxy's 407": html(407),
    "a proxy's JSON": Fault(200, body=b'{"captive": true}'),
    "a proxy's JSON 404": Fault(404, body=b'{"message": "no route"}'),
    "a proxy's long pause": Fault(503, headers={"Retry-After": "999999"}, body=b"later"),
    "a redirect": Fault(302, headers={"Location": "/portal"}, body=b""),
    "a dropped connection": DROP,
    "a cut status": Raw(b"HTTP/1.1 20"),
    "cut headers": Raw(b"HTTP/1.1 200 OK\r\nMetadata-Flavor: Google\r\nContent-Ty"),
    "a cut body": Raw(b'HTTP/1.1 200 OK\r\nMetadata-Flavor: Google\r\nContent-Length: 99\r\n\r\n{"acc'),
    "not HTTP": Raw(b"\x00\x01SSH-2.0\r\n"),
}
brief_faults = pytest.mark.parametrize("fault", BRIEF.values(), ids=BRIEF)


@pytest.fixture
def wait(tpuctl, monkeypatch):
    monkeypatch.setattr("tpuctl.core.usecases.resolve.Deadline", lambda seconds: Deadline(seconds, FakeClock()))

    def run(progress=None, names="a", **options):
        os.environ.update(tpuctl.env)  # which is where proxies are looked for
        query = TpuQuery(names=names, wait=True, timeout=7200)
        return resolve(query, Settings(environ=tpuctl.env), progress, **options)

    return run


@brief_faults
def test_in_the_apis_place(cloud, wait, fault):
    cloud.add(*[fault] * 6, CREATING, *[fault] * 6, node("a"))
    assert len(wait().workers) == 2


@brief_faults
def test_at_the_token_server(tpuctl, cloud, wait, fault):
    del tpuctl.env["CLOUDSDK_AUTH_ACCESS_TOKEN"]
    tpuctl.env["GOOGLE_APPLICATION_CREDENTIALS"] = str(tpuctl.write("key.json", service_account(f"{cloud.url}/token")))
    cloud.tokens = [*[fault] * 6, None, *[fault] * 6, None]
    cloud.add(CREATING, *[EXPIRED] * 7, node("a"))
    assert len(wait().workers) == 2 and cloud.tokens == [None]


@brief_faults
def test_at_the_metadata_server(tpuctl, cloud, wait, fault):
    del tpuctl.env["CLOUDSDK_AUTH_ACCESS_TOKEN"]
    tokens = [{"access_token": "first"}, *[fault] * 12, {"access_token": "second"}]
    tpuctl.env |= as_metadata_server(cloud, {TOKEN_PATH: tokens})
    cloud.add(CREATING, EXPIRED, name="a")

    def answer(path, query, headers, usual=cloud.answer):
        return node("a") if headers.get("authorization") == "Bearer second" else usual(path, query, headers)

    cloud.answer = answer
    assert len(wait().workers) == 2


def test_at_the_metadata_server_before_and_after_the_wait(tpuctl, cloud, wait):
    def flaky(value):
        return [*[Fault(503)] * 8, value]

    del tpuctl.env["TPUCTL_PROJECT"], tpuctl.env["CLOUDSDK_AUTH_ACCESS_TOKEN"]
    values = {
        "project/project-id": flaky("demo"),
        TOKEN_PATH: flaky({"access_token": "first"}),
        "instance/attributes/worker-network-endpoints": flaky("10.0.0.9,10.0.0.2"),
        "instance/attributes/agent-worker-number": "1",
    }
    tpuctl.env |= as_metadata_server(cloud, values)
    cloud.add(CREATING, node("a"))
    assert wait(find_rank=True).this_rank == 1


def test_at_gcloud(tpuctl, cloud, wait):
    del tpuctl.env["CLOUDSDK_AUTH_ACCESS_TOKEN"]
    calls = tpuctl.write("calls", "")
    script = f"echo >> {calls}; case $(wc -l < {calls}) in 1) echo first;; [2-5]) exit 1;; *) echo second;; esac"
    write_script(tpuctl.folder / "bin/gcloud", script)
    cloud.add(CREATING, *[EXPIRED] * 5, node("a"))
    assert len(wait().workers) == 2 and cloud.seen[-1].headers["authorization"] == "Bearer second"


def test_at_a_proxy_that_refuses_and_then_shows_its_own_certificate(tpuctl, secure_cloud, proxy, wait):
    tpuctl.env |= pointing_at(secure_cloud) | {"TPUCTL_API_ENDPOINT": "https://api.example.test"}
    tpuctl.env |= {"https_proxy": proxy.address, "SSL_CERT_FILE": str(tpuctl.folder / "authority.pem")}
    secure_cloud.add(CREATING, ENDLESS, node("a"))
    proxy.refusals = [503] * 4
    right, stranger, news = secure_cloud.tls, Authority(tpuctl.folder, "stranger").context, []

    def progress(message):
        news.append(message)
        secure_cloud.tls = stranger if "CREATING" in message else right

    assert len(wait(progress).workers) == 2
    expected = ["503", "CREATING", "not trusted", "past the limit"]
    assert [word for word, message in zip(expected, news, strict=True) if word in message] == expected


@pytest.mark.parametrize(("word", "error"), [(None, GoneError), (Fault(501), ApiError)])
def test_the_apis_own_word_ends_it(cloud, wait, word, error):
    cloud.add(CREATING, html(404), word, node("a"))
    with pytest.raises(error):
        wait()
