import signal

import pytest

from tests.support.cloud import DROP, HANG, ZONE, Fault
from tests.support.command import wait_until
from tests.support.tpu_service import NO_CAPACITY, Zone

CONFIG = """
clusters:
  big:
    names: train
    zone: [us-east5-b, europe-west4-a]
    type: v5p-16
    slices: 2
    reserved: true
    valid_for: 2h
    labels: {team: text, stage: dev}
    metadata: {note: " kept, as it is "}
    startup_script: start.sh
"""


def test_it_makes_sure_that_one_exists(tpuctl, service):
    service.zones |= {"z-1": Zone(quota=0), "z-2": Zone(False, NO_CAPACITY)}
    service.faults["POST"] = [(None, True), (None, True), (DROP, True)]
    for _ in range(2):
        result = tpuctl("create train -t v5p-16 --spot --wait --zone z-1,z-2,z-3")
        assert result.out == "projects/demo/locations/z-3/queuedResources/train\n"
        assert service.sent() == ["POST z-1", "POST z-2", "DELETE z-2", "POST z-3"]
    assert "v5p-16, not v5p-8; it is spot" in tpuctl.fails(2, "create train -t v5p-8 --zone z-3")
    assert "  v5p-8  z-1   Quota" in tpuctl.fails(5, "create other -t v5p-8 --zone z-1,z-2")
    assert service.states() == {"z-3/train": "ACTIVE"}


def test_an_alias_holds_the_spec_and_flags_outrank_it(tpuctl, service):
    tpuctl.env["TPUCTL_ZONE"] = None
    tpuctl.write("home/.config/tpuctl/start.sh", "echo hello\n")
    tpuctl.configure(CONFIG)
    service.zones["us-east5-b"].quota = 0
    service.add("train", "asia-east1-c")
    tpuctl("create big --spot --label stage=prod,extra=")
    body = service.writes[-1][3]
    node = body["tpu"]["nodeSpec"][0]["node"]
    assert (body["spot"], body["queueingPolicy"]) == (
        {},
        {"validUntilDuration": "7200s"},
    ) and "reservationName" not in body
    assert node["labels"].items() >= {"team": "text", "stage": "prod", "extra": ""}.items()
    assert node["metadata"] == {"note": " kept, as it is ", "startup-script": "echo hello\n"}
    slices = tpuctl("resolve big -o json").json["slices"]
    assert [(tpu["name"], tpu["zone"]) for tpu in slices] == [
        (f"train-{number}", "europe-west4-a") for number in (0, 1)
    ]
    tpuctl("delete big --yes")
    assert list(service.states()) == ["asia-east1-c/train"]


def test_a_dry_run_reads_and_prints_what_would_be_sent(tpuctl, service):
    command = "create train -t v5p-16 --no-queue --spot --dry-run"
    node = service.add("train", queued=False, spot=True, labels={"tpuctl-owner": "x-1"})
    assert tpuctl(command).json == {"schema": 1, "requests": []}
    service.preempt(node)
    assert [request["method"] for request in tpuctl(command).json["requests"]] == ["DELETE", "POST"]
    assert service.writes == []


@pytest.mark.parametrize("where", ["dry run", "reply", "failure"])
def test_metadata_is_never_printed(tpuctl, service, where):
    script = tpuctl.write("start.sh", "#!/bin/sh\nexport KEY=hunter2\n")
    complaint = "invalid metadata: export KEY=hunter2, swordfish"
    service.faults["POST"] = [(Fault(400, complaint), False)] if where == "reply" else []
    service.zones[ZONE] = Zone(False, {"code": 3, "message": complaint})
    options = "--dry-run" if where == "dry run" else ""
    result = tpuctl(f"-v create a -t v5p-8 --metadata k=swordfish {options} --startup-script", script, code=None)
    said = result.out + result.err
    assert "(hidden)" in said and "hunter2" not in said and "swordfish" not in said


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("a -t tpu7x-8 --source tpu", "Compute Engine and GKE"),
        ("a -t v5p-8 --spot --flex-start 1h", "--spot cannot be combined with --flex-start"),
        ("a -t v5p-8 --metadata swordfish", "KEY=VALUE"),
        ("a -t v5p-8 --label k=1 --label k=2", "two values"),
        ("a b -t v5p-8", "--slices"),
        ("-t v5p-8", "one name"),
    ],
)
def test_mistakes_send_nothing(tpuctl, cloud, arguments, words):
    error = tpuctl.fails(2, f"create {arguments}")
    assert words in error and "swordfish" not in error and cloud.seen == []


def test_only_one_process_at_a_time_moves_a_request_on(tpuctl, service):
    service.stuck = {"WAITING_FOR_RESOURCES"}
    first, second = (tpuctl.start("create train -t v5p-16 --wait --zone z-1,z-2") for _ in range(2))
    for process in (first, second):
        assert any("WAITING_FOR_RESOURCES" in line for line in process.stderr)
    first.send_signal(signal.SIGTERM)
    assert first.wait(30) == 143 and "`tpuctl delete train --project demo --zone z-1`" in first.stderr.read()
    service.stuck.clear()
    wait_until(lambda: second.poll() is not None)
    assert (second.returncode, service.sent()) == (0, ["POST z-1"])


def test_after_a_crash_the_next_run_waits_for_the_write_that_had_no_answer(tpuctl, service):
    command = "create train -t v5p-16 --zone z-1,z-2"
    service.faults["POST"] = [(HANG, False)]
    killed = tpuctl.start(command)
    wait_until(lambda: not service.faults["POST"])
    killed.kill(), killed.wait()
    error = tpuctl.fails(7, command, "--timeout 0.5")
    assert "may still take effect" in error and "whether queued resource train exists in z-1" in error
    assert service.writes == []


def test_a_write_that_was_answered_holds_up_no_later_run(tpuctl, service):
    service.zones[ZONE].quota = 0
    for _ in range(2):
        assert "Quota" in tpuctl.fails(5, "create train -t v5p-16 --timeout 5")
    assert service.sent() == [f"POST {ZONE}"] * 2


def test_under_nohup_a_hangup_is_ignored(tpuctl, service):
    service.stuck = {"WAITING_FOR_RESOURCES"}
    process = tpuctl.start("create train -t v5p-16 --wait", before=["nohup"])
    assert any("WAITING_FOR_RESOURCES" in line for line in process.stderr)
    process.send_signal(signal.SIGHUP)
    service.stuck.clear()
    assert process.wait(30) == 0
