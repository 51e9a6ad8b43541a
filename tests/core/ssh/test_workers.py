"""Publishing a key, which happens only after a refusal."""

import base64

import pytest
from google.oauth2.credentials import Credentials

from tests.support.cloud import DROP, HANG, Fault
from tests.support.logins import ACCOUNT, OS_LOGIN_USER
from tests.support.workers import USER, make_key
from tpuctl.core import JobRequest, TpuQuery, run
from tpuctl.core.backends import logins
from tpuctl.core.base.deadline import Backoff

OTHERS = {"startup-script": "  the-secret\n\n", "empty": "", "ssh-keys": "bob:ssh-ed25519 AAAA bob\n"}


@pytest.fixture
def pod(make_pod, cloud):
    """A new TPU, and a user who has no key."""
    pod = make_pod(has_key=False)
    cloud.add(pod.node(metadata=OTHERS))
    return pod


def public(pod):
    return " ".join(pod.key.with_suffix(".pub").read_text().split()[:2])


def test_a_key_is_made_and_published_once_and_all_else_is_kept(tpuctl, pod):
    first = tpuctl("run train -v -- true")
    assert f"made the key {pod.key}" in first.err and "added to the metadata of train" in first.err
    assert "the-secret" not in first.err and pod.key.stat().st_mode & 0o077 == 0
    pod.close_shared_connections()
    assert tpuctl("run train -- true").err == ""
    keys = f"bob:ssh-ed25519 AAAA bob\n{USER}:{public(pod)} {USER}"
    assert pod.logins.writes == [{"metadata": OTHERS | {"ssh-keys": keys}}]


def test_only_the_slices_that_refuse_get_it_and_gclouds_key_is_kept(tpuctl, make_pod):
    pod = make_pod({"a": 1, "b": 1, "c": 1}, has_key=False)
    key = make_key(pod.key)
    pod.workers[1].authorize(USER, key)
    said = tpuctl("run a b c -- true").err
    assert [f"metadata of {name}," in said for name in "abc"] == [True, False, True] and public(pod) == key


@pytest.mark.parametrize(
    ("fault", "writes"),
    [
        ((DROP, True), 1),
        ((Fault(503), False), 2),
        ((Fault(409), False), 2),
        (({"done": True, "error": {"code": 10}}, False), 2),
        ((None, False), 2),  # another writer's map replaced ours
    ],
)
def test_a_write_is_repeated_only_if_a_read_shows_that_it_must_be(tpuctl, pod, fault, writes):
    pod.logins.patch_faults = [fault]
    tpuctl("run train -- true")
    assert len(pod.logins.writes) == writes and pod.logins.writes[-1]["metadata"]["ssh-keys"].count(USER + ":") == 1


def test_another_update_of_the_node_is_waited_out(tpuctl, cloud, pod, monkeypatch):
    monkeypatch.setattr(logins, "_BETWEEN_WRITES", Backoff(0.001, 1, 0.001))
    pod.logins.patch_faults = [(Fault(409), False)] * 12
    run(JobRequest(command=["true"]), TpuQuery(names="train"), tpuctl.settings())
    pod.logins.patch_faults = [(Fault(409), False)] * 99
    # Time must not run out during a write, which is another error. So the read after the next conflict never ends.
    writes = len(pod.logins.writes)
    cloud.routes["GET (/v2/.*/nodes/train)"] = lambda match, query, _: (
        HANG if len(pod.logins.writes) > writes else cloud.answer(match[1], query, {})
    )
    error = tpuctl.fails(7, "run train --ssh-user alice --timeout 4 -- true")
    assert "is being changed by somebody else" in error and "--api-endpoint" not in error


def test_a_write_that_the_timeout_cuts_short_is_not_said_to_have_failed(tpuctl, pod):
    pod.logins.patch_faults = [(HANG, True)]
    error = tpuctl.fails(7, "run train --timeout 4 -- true")
    assert "it is not known whether the change to" in error and "was not published" not in error


def test_os_login_is_asked_about_the_owner_of_the_token(tpuctl, cloud, pod):
    cloud.add(pod.node(metadata={"enable-oslogin": "TRUE"}))
    refusal = Fault(403, "End user credentials must match the user specified in the request.")
    cloud.routes["GET /v1/users/other@example.com/loginProfile"] = lambda *_: refusal
    tpuctl.env["CLOUDSDK_CORE_ACCOUNT"] = "other@example.com"
    assert "the credentials in use are another account's" in tpuctl.fails(4, "run train -- true")

    class UsersOwn(Credentials):
        """What google-auth keeps of the token server's reply."""

        id_token = b".".join(
            map(base64.urlsafe_b64encode, (b"{}", b'{"email": "%s"}' % ACCOUNT.encode(), b"x"))
        ).decode()

    query = TpuQuery(names="train", credentials=UsersOwn(tpuctl.env["CLOUDSDK_AUTH_ACCESS_TOKEN"]))
    result = run(JobRequest(command=["printenv", "USER"]), query, tpuctl.settings())
    assert result.workers[0].stdout.decode().strip() == OS_LOGIN_USER


def test_a_project_that_cannot_be_read_is_named_when_the_key_does_not_help(tpuctl, cloud, pod):
    cloud.routes["GET /compute/v1/projects/demo"] = lambda *_: Fault(403, "Required 'compute.projects.get' permission")
    cloud.add(pod.node(metadata={"ssh-keys": f"{USER}:{make_key(pod.key)} {USER}"}))
    assert "may have OS Login on" in tpuctl.fails(4, "run train --timeout 1 -- true")


def test_a_user_who_may_not_publish(tpuctl, pod):
    pod.logins.patch_faults = [(Fault(403, "Permission 'tpu.nodes.update' denied"), False)]
    assert "hint: Publishing a key takes tpu.nodes.update" in tpuctl.fails(4, "run train -- true")


def test_a_key_that_is_published_and_still_refused(tpuctl, cloud, pod):
    cloud.add(pod.node(metadata={"ssh-keys": f"{USER}:{make_key(pod.key)} {USER}"}))
    assert "refused the key" in tpuctl.fails(4, "run train --timeout 2 -- true") and pod.logins.writes == []


def test_a_given_key_is_never_published_and_no_other_api_is_asked(tpuctl, cloud, pod):
    make_key(tpuctl.folder / "mine")
    assert "never published" in tpuctl.fails(4, "run train --ssh-key mine -- true")
    assert all(seen.path.startswith("/v2/") for seen in cloud.seen) and pod.logins.writes == []


@pytest.mark.parametrize("where", ["node", "project"])
def test_os_login(tpuctl, cloud, pod, where):
    if where == "node":
        cloud.add(pod.node(metadata={"enable-oslogin": "TRUE"}))
    else:
        pod.logins.project_metadata = {"enable-oslogin": "true"}
    first = tpuctl("ssh train -- printenv USER")
    assert first.out == f"{OS_LOGIN_USER}\n" and f"the OS Login profile of {ACCOUNT}" in first.err
    cloud.seen.clear()
    assert tpuctl("run train -- true").err == "" and all(seen.path.startswith("/v2/") for seen in cloud.seen)
    # A host that remembers nothing finds the name by reading.
    doctor = tpuctl("doctor train -o json", env={"XDG_STATE_HOME": str(tpuctl.folder / "other")}, code=None)
    assert all(worker["reachable"] for worker in doctor.json["workers"])
    assert pod.logins.writes == [{"key": public(pod)}]


def test_a_node_outranks_its_project(tpuctl, cloud, pod):
    pod.logins.project_metadata = {"enable-oslogin": "TRUE"}
    cloud.add(pod.node(metadata={"enable-oslogin": "FALSE"}))
    assert "metadata of train" in tpuctl("run train -- true").err


def test_another_endpoint_for_the_tpu_api_sends_nothing_to_google(tpuctl, cloud, pod):
    """The fake is the proxy too, and would see a request for any other host."""
    env = dict.fromkeys(name for name in pod.logins.env if "ENDPOINT" in name) | {"https_proxy": cloud.url}
    tpuctl("run train -- true", env=env)
    cloud.add(pod.node(metadata={"enable-oslogin": "TRUE"}))
    assert "OVERRIDES_OSLOGIN" in tpuctl.fails(2, "run train --ssh-user alice -- true", env=env)
    assert all(seen.path.startswith("/v2/") for seen in cloud.seen)


def test_a_wrong_host_key_is_not_hidden_by_a_refusal_that_was_being_mended(tpuctl, pod):
    pod.workers[1].host_key = pod.workers[0].host_key  # as the API publishes it
    error = tpuctl.fails(4, "run train -- touch marker")
    assert "error: rank 1 (train-w1, 127.1.0.3) has another host key than the API publishes" in error
    assert pod.files("marker") == [None, None]
