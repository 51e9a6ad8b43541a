"""The TPUs that the manual's examples name."""

import time

import yaml

from tests.support.cloud import FakeCloud, node, pointing_at, queued
from tests.support.command import ROOT


def stage(tpuctl):
    """The examples folder, and an API that has the example TPUs."""
    (tpuctl.folder / "examples").symlink_to(ROOT / "examples")
    cloud = FakeCloud()
    tpuctl.env |= pointing_at(cloud)
    for described in yaml.safe_load_all((ROOT / "examples/two-slices.yaml").read_text()):
        cloud.add(described | _born(hours_ago=3))
    spot = {"schedulingConfig": {"spot": True}, "labels": {"team": "vision"}, **_born(hours_ago=100)}
    cloud.add(node("sweep", ["10.0.2.5"], "europe-west4-b", "v6e-8", state="PREEMPTED", health=None, **spot))
    failure = {"failedData": {"error": {"code": 8, "message": "Insufficient capacity."}}}
    for name, state, status in [("eval", "FAILED", failure), ("large", "WAITING_FOR_RESOURCES", {})]:
        wanted = {"nodeId": name, "node": {"acceleratorType": "v6e-64"}}
        cloud.add(queued(name, state, wanted, zone="europe-west4-b", **status) | {"spot": {}} | _born(hours_ago=7))
    return cloud


def _born(hours_ago):
    return {"createTime": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - 3600 * hours_ago))}
