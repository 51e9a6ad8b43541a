"""`resolve -o ssh-config` and `-o ansible`, given SSH options."""

import shlex

from tests.support.cloud import node
from tests.support.command import need
from tests.support.workers import SSH, make_key


def test_scp_and_rsync_work_from_the_config_alone(tpuctl, make_pod):
    pod = make_pod(has_key=False)
    pod.authorize(make_key(tpuctl.folder / "my key"), "alice")
    options = "--ssh-user alice --ssh-option BatchMode=yes --ssh-key"
    config = tpuctl.write("config", tpuctl("resolve train -o ssh-config", options, ["my key"]).raw)
    assert "StrictHostKeyChecking yes" in config.read_text()
    copied = tpuctl.program("scp", "-F", config, config, f"train-w1:{pod.workers[1].home}/copy")
    assert copied.code == 0 and pod.files("copy") == [None, config.read_text()] and "alice" in pod.workers[1].log
    need("rsync")
    tpuctl.program("rsync", "-e", f"{SSH} -F config", config, f"train-w0:{pod.workers[0].home}/copy")
    assert pod.files("copy") == [config.read_text()] * 2


def test_the_inventory_has_the_same_settings(tpuctl, pod):
    options = ["--iap", "--ssh-user", "alice", "--ssh-option", "SetEnv=A='b c'"]
    host, *words = shlex.split(tpuctl("resolve train -o ansible", options).lines[2])
    variables = dict(word.split("=", 1) for word in words)
    assert (host, variables["ansible_user"], variables["ansible_port"]) == ("train-w1", "alice", str(pod.port))
    arguments = shlex.split(variables["ansible_ssh_common_args"])
    config = tpuctl.write("config", tpuctl("resolve train -o ssh-config", options).raw)
    by_inventory = tpuctl.program(
        SSH, "-F", "none", "-G", "-l", "alice", "-p", pod.port, *arguments, variables["ansible_host"]
    )
    by_config = tpuctl.program(SSH, "-F", config, "-G", host)
    assert by_inventory.lines[1:] == by_config.lines[1:] and "start-iap-tunnel t1v-n-6a2b8934-w-1 %p" in by_config.out


def test_values_stay_text(tpuctl, pod):
    assert "template" in tpuctl.fails(2, "resolve train -o ansible --ssh-option LocalCommand={{x}}")
    assert "not an ssh option" in tpuctl.fails(2, "resolve train -o ssh-config --ssh-option", ["A=b\nProxyCommand x"])


def test_other_formats_warn_and_ask_nothing_more(tpuctl, cloud):
    cloud.add(node("train"))
    assert "--ssh-user has no effect on -o hosts" in tpuctl("resolve train -o hosts --ssh-user alice").err
    assert len(tpuctl("resolve train -o ssh-config --external").lines) == 5 and len(cloud.seen) == 2
