"""Real gcloud drives the stateful Compute Engine, sends what was recorded of it, and shares TPUs with tpuctl."""

import shlex

import pytest

from tests.support.cloud import ZONE
from tests.support.command import ROOT
from tests.support.compute_requests import CASES, comparable, differences, rows_of
from tests.support.peers import gcloud_at

BIN = ROOT / ".peers/gcloud/bin"
pytestmark = pytest.mark.skipif(not BIN.exists(), reason="needs the gcloud of `make peers`")


@pytest.fixture
def gcloud(tpuctl, cloud, engine):
    cloud.routes["GET /compute/v1/projects/demo"] = lambda *_: {
        "name": "demo",
        "defaultServiceAccount": "a@example.com",
    }

    def run(line):
        env = gcloud_at(cloud) | {"CLOUDSDK_PYTHON": str(BIN / "python")}
        result = tpuctl.program(BIN / "gcloud", *shlex.split(line)[1:], env=env)
        assert result.code == 0, result.err
        return result

    return run


def replayed(gcloud, engine, case):
    engine.writes.clear()
    for row in rows_of(case):
        gcloud(row["gcloud"])
    for (method, path, _, body), row in zip(engine.writes, rows_of(case), strict=True):
        sent, recorded = comparable(method, path, body), comparable(row["method"], row["path"], row["body"])
        assert (sent[:2], differences(sent[2], recorded[2])) == (recorded[:2], {})


@pytest.mark.parametrize("case", CASES)
def test_tpuctl_finds_that_what_gcloud_made_matches_and_deletes_only_the_tpu(tpuctl, engine, gcloud, case):
    replayed(gcloud, engine, case)
    tpuctl("create t --source compute --wait", CASES[case])
    tpuctl("delete t --all-zones --yes")
    assert engine.sent()[len(rows_of(case)) :] == [engine.sent()[len(rows_of(case)) - 1].replace("POST", "DELETE")]
    assert engine.wholes() == [] and len(engine.parts()) == len(rows_of(case)) - 1


def test_gcloud_empties_and_deletes_its_own_slice(engine, gcloud):
    for case in ("v6e-16 spot", "empty a group", "delete a slice"):
        replayed(gcloud, engine, case)
    assert engine.states() == {}


def test_gcloud_sees_what_tpuctl_made_and_tpuctl_clears_what_gcloud_leaves_of_it(tpuctl, engine, gcloud):
    tpuctl("create t -t tpu7x-32 --spot --wait")
    group = f"gcloud compute instance-groups managed {{}} t --zone={ZONE} --project=demo --quiet"
    assert [each["instanceStatus"] for each in gcloud(group.format("list-instances --format=json")).json] == [
        "RUNNING"
    ] * 4
    gcloud(group.format("delete"))
    tpuctl("delete --dead --yes")
    assert engine.states() == {}
