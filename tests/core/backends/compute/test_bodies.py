"""What is sent to Compute Engine: gcloud's requests, but for the differences that bodies.py explains."""

import getpass
import re

import pytest

from tests.support.cloud import ZONE
from tests.support.compute_requests import CASES, comparable, differences, rows_of
from tests.support.workers import make_key
from tpuctl.core.backends.compute import bodies

EXPLAINED = set(re.findall(r"`([\w.]+)`", bodies.__doc__))
EVERYTHING = "https://www.googleapis.com/auth/cloud-platform"


def machine_of(write):
    return write[3].get("properties", write[3])


def metadata_of(write):
    return {item["key"]: item["value"] for item in machine_of(write)["metadata"]["items"]}


@pytest.mark.parametrize("case", CASES)
def test_making_as_gcloud_does(tpuctl, engine, case):
    tpuctl("create t --source compute", CASES[case])
    found = {}
    for (method, path, query, body), row in zip(engine.writes, rows_of(case), strict=True):
        ours, theirs = comparable(method, path, body), comparable(row["method"], row["path"], row["body"])
        assert ours[:2] == theirs[:2] and list(query) == ["requestId"]
        found |= differences(ours[2], theirs[2])
    if "fitting" in case:
        assert found.keys() == {"description", "labels.tpuctl-owner", "metadata.items", "baseInstanceName"}
        return
    assert found.pop("disks.initializeParams.diskSizeGb") == "100" and found.pop("serviceAccounts.scopes") == [
        EVERYTHING
    ]
    assert found.pop("disks.initializeParams.diskType").endswith(
        "pd-balanced" if "v5p" in case else "hyperdisk-balanced"
    )
    assert [item["key"] for item in found.pop("metadata.items")] == ["enable-guest-attributes", "ssh-keys"]
    assert list(found.pop("labels")) == ["tpuctl-owner"] and found.keys() <= {"description"}


def test_each_difference_is_explained():
    assert {"diskSizeGb", "diskType", "scopes", "metadata", "labels", "description", "requestId"} <= EXPLAINED


@pytest.mark.parametrize(("kind", "case"), [("v6e-8", "delete a single host"), ("v6e-16", "delete a slice")])
def test_deleting_as_gcloud_does(tpuctl, engine, kind, case):
    tpuctl("create t --source compute -t", kind)
    engine.writes.clear()
    tpuctl("delete t --yes")
    ours = [comparable(method, path, body) for method, path, _, body in engine.writes]
    assert ours == [comparable(row["method"], row["path"], None) for row in rows_of(case)] and engine.states() == {}


@pytest.mark.parametrize("kind", ["tpu7x-8", "tpu7x-16"])
def test_the_other_options_are_honoured_and_compared(tpuctl, engine, kind):
    options = {
        "--image": ("family/mine", "other"),
        "--boot-disk-size": ("250", "300"),
        "--reservation": ("projects/owner/reservations/shared", "other"),
        "--subnetwork": ("regions/us-east5/subnetworks/sub", "other"),
        "--data-disk": ("data,mode=read-only", "other,mode=read-only"),
        "--description": ("mine", "other"),
        "--metadata": ("ssh-keys=bob:key", "more=1"),
    }
    first = " ".join(f"{flag} {value}" for flag, (value, _) in options.items())
    for _ in range(2):
        tpuctl(f"create t -t {kind} --secure-boot {first}")
    machine, is_one = machine_of(engine.writes[0]), kind == "tpu7x-8"
    boot, data = machine["disks"]
    assert boot["initializeParams"].items() >= {
        ("sourceImage", "projects/demo/global/images/family/mine"),
        ("diskSizeGb", "250"),
    }
    assert (data["source"], data["mode"], data["autoDelete"]) == (
        f"projects/demo/zones/{ZONE}/disks/" * is_one + "data",
        "READ_ONLY",
        False,
    )
    assert machine["networkInterfaces"][0].keys() == {"subnetwork", "accessConfigs"}
    assert machine["reservationAffinity"]["values"] == ["projects/owner/reservations/shared"]
    assert (machine["description"], machine["shieldedInstanceConfig"]) == ("mine", {"enableSecureBoot": True})
    assert metadata_of(engine.writes[0])["ssh-keys"].startswith("bob:key\n") and len(engine.writes) == (
        1 if is_one else 3
    )
    error = tpuctl.fails(2, f"create t -t {kind}", " ".join(f"{flag} {value}" for flag, (_, value) in options.items()))
    assert (
        error.splitlines()[-2].count("; ") + 1 == len(options) - is_one
    )  # a VM does not say which image it was made from


def test_two_hosts_of_four_chips_can_be_asked_for(tpuctl, engine):
    requests = tpuctl("create t --source compute -t ct6e-standard-4t --topology 2x4 --dry-run").json["requests"]
    assert (requests[1]["body"]["workloadPolicy"]["acceleratorTopology"], requests[2]["body"]["targetSize"]) == (
        "2x4",
        2,
    )
    assert engine.writes == [] and not (tpuctl.folder / "home/.ssh").exists()


@pytest.mark.parametrize("which", ["none yet", "gcloud's, with a passphrase", "configured"])
def test_the_users_key_is_in_from_the_start(tpuctl, engine, which):
    path, user = tpuctl.folder / "home/.ssh/google_compute_engine", getpass.getuser()
    if which == "configured":
        path, user = tpuctl.folder / "mine", "alice"
        tpuctl.env |= {"TPUCTL_SSH_KEY": str(path), "TPUCTL_SSH_USER": user}
    if which != "none yet":
        make_key(path, passphrase="a passphrase")
    tpuctl("create t -t tpu7x-8")
    key = " ".join(path.with_suffix(".pub").read_text().split()[:2])
    assert metadata_of(engine.writes[0]) == {"enable-guest-attributes": "TRUE", "ssh-keys": f"{user}:{key} {user}"}
