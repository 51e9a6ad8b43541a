"""`tpuctl jobs`."""

import re

import yaml

from tests.support.workers import bash


def test_the_newest_is_first_with_its_state_and_first_failure(tpuctl, pod):
    assert tpuctl("jobs train -o json").json == {"schema": 1, "jobs": []}
    tpuctl.write("setup.sh", "true")
    tpuctl("run train --setup setup.sh -- echo", ["a b\x1b[2J"])
    tpuctl("run train --keep-going", bash("exit $((TPUCTL_RANK * 3))"), code=9)
    detached = tpuctl("run train --workers 1 --detach -- sleep 300").out.strip()
    document = tpuctl("jobs train -o json").json
    running, failed, succeeded = document["jobs"]
    worker = {"rank": 1, "status": None, "outcome": "running", "name": "train-w1", "address": pod.workers[1].address}
    assert running == {
        "id": detached,
        "command": ["sleep", "300"],
        "state": "running",
        "started": "{}{}{}{}-{}{}-{}{}T{}{}:{}{}:{}{}Z".format(*detached.replace("-", "")),
        "ended": None,
        "first_failed": None,
        "workers": [worker | {"interruption": None}],
    }
    assert (failed["state"], failed["first_failed"], [each["status"] for each in failed["workers"]]) == (
        "failed",
        1,
        [0, 3],
    )
    assert (
        succeeded["command"] == ["echo", "a b\x1b[2J"]
        and succeeded["started"] <= succeeded["ended"] <= running["started"]
    )
    assert yaml.safe_load(tpuctl("jobs train -o yaml").out) == document
    heading, *rows = tpuctl("jobs train").lines
    assert heading.split() == ["JOB", "STATE", "AGE", "COMMAND", "FIRST_FAILURE"] and "\x1b" not in rows[2]
    assert re.fullmatch(r"\S+ +failed +\d+s +bash -c .* rank 1: failed with status 3", rows[1])


def test_a_worker_that_is_out_of_reach_is_no_success(tpuctl, pod):
    tpuctl("run train -- true")
    pod.close_shared_connections()
    pod.take_down(1)
    result = tpuctl("jobs train -o json")
    (job,) = result.json["jobs"]
    assert (job["state"], job["ended"]) == ("unreachable", None) and "rank 1 " in result.err


def test_a_setup_that_failed_is_listed(tpuctl, pod):
    tpuctl.write("setup.sh", "exit 4")
    tpuctl("run train --setup setup.sh -- true", code=9)
    assert [(job["command"], job["state"]) for job in tpuctl("jobs train -o json").json["jobs"]] == [
        (["setup.sh"], "failed")
    ]
