"""What users stored with a release opens whole."""

import ast
import json
import sqlite3
from contextlib import closing

import pytest
import yaml

from tests.support.example_cloud import stage
from tests.support.leases import states, status
from tests.support.releases import (
    FIRST_RELEASE,
    RELEASES,
    format_1_checksum,
    format_1_spare,
    holds,
    install_ledger,
    revive,
    stored_checksum,
)

pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


@pytest.mark.parametrize("name", ["cluster.json", "cluster.yaml"])
def test_a_saved_cluster(tpuctl, release, name):
    saved = yaml.safe_load((release / name).read_text())
    assert holds(tpuctl("resolve -o json --from", release / name).json, saved)
    variables = tpuctl("resolve --rank 3 -o dotenv --from", release / name).variables
    assert (variables["JAX_COORDINATOR_ADDRESS"], variables["MEGASCALE_SLICE_ID"]) == ("10.0.0.9:1234", "1")


@pytest.mark.parametrize("name", ["placement.json", "placement.yaml", "captured-placement.json"])
def test_a_saved_placement(tpuctl, release, name):
    saved = yaml.safe_load((release / name).read_text())
    report = tpuctl("verify -o json", release / name).json
    assert report["valid"] and holds(report, {key: saved[key] for key in ("slice", "axes", "overall")})
    placed_again = tpuctl("assign -o json --from", release / name).json

    def hardware(document):
        return sorted(json.dumps([row[key] for key in saved["devices"][0] if key != "index"]) for row in document)

    assert hardware(placed_again["devices"]) == hardware(saved["devices"])


def test_a_config(tpuctl, release):
    with closing(stage(tpuctl)):
        tpuctl.env |= {"TPUCTL_CONFIG": str(release / "config.yaml"), "TPUCTL_PROJECT": None, "TPUCTL_ZONE": None}
        assert [tpu["name"] for tpu in tpuctl("resolve prod -o json").json["slices"]] == ["train-0", "train-1"]
    variables = tpuctl("select-core -t v5e-8 --cores-per-replica 4 -o dotenv").variables
    assert (variables["TPU_VISIBLE_CHIPS"], variables["TPU_CHIPS_PER_PROCESS_BOUNDS"]) == ("3,2,4,7", "1,4,1")
    assert states(tpuctl)[5] == "out-of-service"


def test_a_ledger_just_as_it_was_written(tpuctl, release):
    install_ledger(tpuctl, release / "ledger.sqlite")
    counts = status(tpuctl)["counts"]
    assert (counts["requests"], counts["granted"], counts["released"]) == (6, 5, 1)
    assert tpuctl("select-core --no-wait -o json").json["request_id"] == 7


def test_a_ledgers_live_leases_are_kept(tpuctl, release):
    ledger = install_ledger(tpuctl, release / "ledger.sqlite")
    (waiters_lock,) = revive(ledger)
    with waiters_lock:
        now = status(tpuctl)
    holders = [
        (chip["state"], *((each["request_id"], each["label"]) for each in chip["holders"])) for chip in now["chips"]
    ]
    assert holders == [("leased", (2, "café")), ("leased", (3, None)), ("shared", (4, None)), ("leased", (5, "job"))]
    assert [(each["request_id"], each["label"], each["cores_per_replica"]) for each in now["queue"]] == [
        (6, "waiter", 2)
    ]
    tpuctl.fails(5, "select-core --no-wait")
    tpuctl("release-core --request 3")
    assert tpuctl("select-core --no-wait").out == "1\n"
    # A job that the release started may still read and write this file.
    with closing(sqlite3.connect(ledger)) as connection:
        assert format_1_checksum(connection) == stored_checksum(connection)


def test_a_deleted_ledger_is_made_again_from_its_spare(tpuctl, release):
    if release == FIRST_RELEASE:
        pytest.skip("it kept no spare")
    ledger = install_ledger(tpuctl, release / "ledger.sqlite")
    assert ast.literal_eval((release / "ledger.spare").read_text()) == format_1_spare(ledger)
    (waiters_lock,) = revive(ledger)
    tpuctl.write("state/ledger.spare", ascii(format_1_spare(ledger)))
    ledger.unlink()
    with waiters_lock:
        assert "made again from its copy" in tpuctl.fails(5, "select-core --no-wait")
        now = status(tpuctl)
    holders = [(each["request_id"], each["label"]) for chip in now["chips"] for each in chip["holders"]]
    assert holders == [(2, "café"), (3, None), (4, None), (5, "job")]
    assert [each["request_id"] for each in now["queue"]] == [6]
