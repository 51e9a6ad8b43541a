"""Reaching the workers: shared connections, retries, host keys, routes, and the user's own ssh setup."""

import json
import os
import sys
import tempfile

import pytest

from tests.support.cloud import Fault
from tests.support.command import wait_until, write_script
from tests.support.workers import make_key

# Carries standard input and output to a port on loopback, as a tunnel would.
RELAY = """
import os, select, socket, sys
peer = socket.create_connection((sys.argv[1], sys.argv[2])).detach()
while chunk := os.read(source := select.select([0, peer], [], [])[0][0], 65536):
    os.write(1 if source else peer, chunk)
"""


@pytest.fixture
def agent(tpuctl):
    """A function that gives a key to a throwaway agent."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        tpuctl.env["SSH_AUTH_SOCK"] = f"{folder}/socket"
        tpuctl.start_program("ssh-agent", "-D", "-a", f"{folder}/socket")
        wait_until(lambda: os.path.exists(f"{folder}/socket"))
        asker = write_script(tpuctl.folder / "bin/asker", "echo open-sesame")
        env = {"SSH_ASKPASS": str(asker), "SSH_ASKPASS_REQUIRE": "force"}
        yield lambda *keys: tpuctl.program("ssh-add", *keys, env=env)


def test_later_calls_share_the_first_ones_connections(tpuctl, pod):
    for command in (
        "run train -- true",
        "ssh train -- true",
        "doctor train",
        "run train --detach -- true",
        "logs train",
    ):
        tpuctl(command, code=None)
    assert [worker.logins for worker in pod.workers] == [1, 1]


def test_a_new_tpu_or_another_user_shares_none(tpuctl, cloud, pod):
    tpuctl("run train -- true")
    tpuctl.fails(4, f"run train --ssh-user alice --ssh-key {pod.key} -- true")
    cloud.add(pod.node(id="5678"))
    tpuctl("run train -- true")
    assert [worker.logins for worker in pod.workers] == [2, 2]


def test_the_folder_of_sockets_must_be_private(tpuctl, pod):
    os.mkdir(f"{tpuctl.env['XDG_RUNTIME_DIR']}/tpuctl-ssh-{os.getuid()}", 0o755)
    assert "only you can use" in tpuctl.fails(2, "run train -- true")


def test_a_wait_for_a_worker_ends_when_the_tpu_is_preempted(tpuctl, cloud, pod):
    pod.take_down(1)
    cloud.add(pod.node(), pod.node(state="PREEMPTED"))
    assert "went away" in tpuctl.fails(6, "run train --timeout never -- true")


def test_nothing_starts_unless_every_worker_is_reached(tpuctl, pod):
    pod.take_down(1)
    error = tpuctl.fails(7, "run train --timeout 2 --report report.json -- touch marker")
    assert "rank 1 " in error and "Connection refused" in error and pod.files("marker") == [None, None]
    workers = json.loads((tpuctl.folder / "report.json").read_text())["workers"]
    assert [each["outcome"] for each in workers] == ["not-started", "unreachable"]


def test_a_worker_that_comes_up_late_is_waited_for(tpuctl, pod):
    pod.take_down(1)
    job = tpuctl.start("run train -- sh -c", ["echo ran >> count"])
    assert job.stderr.readline().startswith("waiting for 1 worker: rank 1 ") and pod.files("count") == [None, None]
    pod.bring_up(1)
    assert job.wait(30) == 0 and pod.files("count") == ["ran\n"] * 2


def test_handshakes_are_limited_and_commands_are_not(tpuctl, make_pod):
    """Tunnels have the lower limit. Each notes how many are opening with it, and the job needs all ten at once."""
    pod = make_pod({"train": 10})
    tpuctl.write("relay.py", RELAY)
    write_script(
        tpuctl.folder / "bin/gcloud",
        f'echo "$*" >> tunnels; mkdir -p opening/$$; sleep 0.5; ls opening | wc -l >> counts; rmdir opening/$$\n'
        f'exec {sys.executable} -S relay.py 127.1.0.$((${{3##*-}} + 2)) "$4"',
    )
    meet = f"touch {pod.folder}/met-$TPUCTL_RANK; until [ $(ls {pod.folder}/met-* | wc -l) = 10 ]; do sleep 0.1; done"
    tpuctl("run train --iap --time-limit 60 -- sh -c", [meet])
    assert 1 < max(map(int, (tpuctl.folder / "counts").read_text().split())) <= 8
    assert (
        f"compute start-iap-tunnel t1v-n-6a2b8934-w-9 {pod.port} --listen-on-stdin --project=demo --zone=us-east5-a"
        in (tpuctl.folder / "tunnels").read_text()
    )


def test_a_vms_name_that_is_no_name_reaches_no_shell(tpuctl, pod):
    item = {"key": "hostname", "value": "x; touch marker"}
    pod.logins.attributes = lambda name: {"guestAttributes": [{"queryValue": {"items": [item]}}] * 2}
    assert "does not name the VM" in tpuctl.fails(7, "run train --iap -- true")


def test_the_external_address_is_the_default(tpuctl, cloud, pod):
    inside, outside = (worker.address for worker in pod.workers)
    pod.logins.attributes = lambda name: {}
    described = pod.node(networkEndpoints=[{"ipAddress": inside, "accessConfig": {"externalIp": outside}}])
    cloud.add(described | {"acceleratorType": "v5p-8"})
    tpuctl("run train -- sh -c", ["echo $TPU_WORKER_HOSTNAMES > default"])
    tpuctl("run train --internal -- touch internal", env={"XDG_STATE_HOME": str(tpuctl.folder / "other")})
    assert pod.files("default") == [None, f"{inside}\n"] and pod.files("internal") == ["", None]


def test_a_host_key_must_be_the_published_one(tpuctl, pod):
    genuine = pod.workers[1].host_key
    pod.workers[1].host_key = pod.workers[0].host_key
    assert "rank 1 " in (error := tpuctl.fails(4, "run train -- touch marker")) and "than the API publishes" in error
    pod.logins.attributes = lambda name: Fault(503)  # which is no reason to forget what it said
    tpuctl.fails(4, "run train -- touch marker")
    assert pod.files("marker") == [None, None] and pod.logins.writes == []
    pod.workers[1].host_key, pod.logins.attributes = genuine, pod.logins.published
    tpuctl("run train -- true")


def test_without_published_keys_the_first_is_kept_for_that_tpu(tpuctl, cloud, pod):
    pod.logins.attributes = lambda name: Fault(403)
    assert "accepted on first use" in tpuctl("run train -- true").err
    pod.close_shared_connections()
    pod.take_down(1)
    (pod.workers[1].folder / "host_key").unlink()
    make_key(pod.workers[1].folder / "host_key")
    pod.bring_up(1)
    assert "when it was first reached" in tpuctl.fails(4, "run train -- true")
    cloud.add(pod.node(id="5678"))
    tpuctl("run train -- true")


def test_the_users_ssh_config_still_counts(tpuctl, make_pod):
    pod = make_pod(has_key=False)
    pod.authorize(make_key(tpuctl.folder / "mine"), "alice")
    pod.ssh_config.write_text(
        f"Host 127.1.*\n User alice\n Port {pod.port}\n IdentityFile {tpuctl.folder}/mine\n"
        " RequestTTY force\n RemoteCommand tmux\n ControlMaster no\n"
    )
    result = tpuctl("run train --workers 0 -- sh -c", ["echo $USER"], env={"TPUCTL_SSH_PORT": None, "USER": "other"})
    assert (result.out, result.err, pod.key.exists()) == ("[0] alice\n", "", False)


def test_gclouds_user_name_is_the_variables(tpuctl, pod):
    pod.authorize(pod.key.with_suffix(".pub").read_text(), "alice")
    assert tpuctl("ssh train -- printenv USER", env={"USER": "alice"}).out == "alice\n"


def test_the_config_file_holds_every_setting(tpuctl, make_pod):
    pod = make_pod(has_key=False)
    pod.authorize(make_key(tpuctl.folder / "home/my keys/100%"), "alice")
    tpuctl.configure(
        f"ssh_user: alice\nssh_key: ~/my keys/100%\nssh_port: {pod.port}\nssh_route: internal\n"
        "ssh_options: {Compression: yes, LocalCommand: touch from-config, PermitLocalCommand: yes}"
    )
    result = tpuctl(
        "ssh train --ssh-option", ["LocalCommand touch from-flag"], "-- printenv USER", env={"TPUCTL_SSH_PORT": None}
    )
    assert result.out == "alice\n" and [path.name for path in tpuctl.folder.glob("from-*")] == ["from-flag"]


def test_an_option_that_ssh_does_not_know(tpuctl, pod):
    assert "Bad configuration option: colour" in tpuctl.fails(2, "run train --ssh-option Colour=red -- true")


def test_a_key_with_a_passphrase_works_through_the_agent(tpuctl, make_pod, agent):
    pod = make_pod(has_key=False)
    make_key(pod.key, "open-sesame")
    assert f"`ssh-add {pod.key}`" in tpuctl.fails(4, "run train -- true") and pod.logins.writes == []
    agent(pod.key)
    tpuctl("run train -- true")
    assert len(pod.logins.writes) == 1


def test_a_key_that_only_the_agent_has(tpuctl, make_pod, agent):
    pod = make_pod(has_key=False)
    pod.authorize(make_key(tpuctl.folder / "other"))
    agent(tpuctl.folder / "other")
    assert tpuctl("run train -- true").err == ""


def test_an_agent_with_too_many_keys(tpuctl, pod, agent):
    keys = [tpuctl.folder / f"other{number}" for number in range(7)]
    for key in keys:
        make_key(key)
    agent(*keys)
    assert tpuctl("run train -- true").err == "" and "maximum authentication attempts" in pod.workers[0].log


def test_a_saved_description_needs_no_api(tpuctl, cloud, pod):
    saved = tpuctl("resolve train -o json").raw
    cloud.seen.clear()
    assert len(tpuctl("run --from - -- echo", stdin=saved).lines) == 2
    assert "Name the TPU" in tpuctl.fails(4, "run --from - --ssh-user alice -- true", stdin=saved) and cloud.seen == []
