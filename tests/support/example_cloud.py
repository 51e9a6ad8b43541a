"""The TPUs that the manual's examples name."""

import yaml

from tests.support.cloud import FakeCloud, node, pointing_at
from tests.support.command import ROOT


def stage(tpuctl):
    """The examples folder, and an API that has the example TPUs."""
    (tpuctl.folder / "examples").symlink_to(ROOT / "examples")
    cloud = FakeCloud()
    tpuctl.env |= pointing_at(cloud)
    for described in yaml.safe_load_all((ROOT / "examples/two-slices.yaml").read_text()):
        cloud.add(described)
    spot = {"schedulingConfig": {"spot": True}, "labels": {"team": "vision"}}
    cloud.add(node("sweep", ["10.0.2.5"], "europe-west4-b", "v6e-8", state="PREEMPTED", health=None, **spot))
    return cloud
