"""Names, and where they come from."""

import json

import pytest

from tests.support.cloud import ZONE, node

SECOND = ("10.0.1.7", "10.0.1.3")


@pytest.mark.parametrize("name", ["a?alt=media", "a#b", "../a", "a,b", "a b", "", "projects/demo/locations/x?/nodes/a"])
def test_a_bad_name_never_reaches_a_url(tpuctl, cloud, name):
    tpuctl.fails(2, "resolve", [name])
    assert cloud.seen == []


def test_a_name_given_twice(tpuctl, cloud):
    assert "twice" in tpuctl.fails(2, f"resolve a projects/demo/locations/{ZONE}/nodes/a")


def test_tensorflows_variables_in_order(tpuctl, cloud):
    cloud.add(node("named"))
    cloud.add(node("configured", SECOND, zone="b-2"))
    env = {"TPUCTL_ZONE": None, "TPU_CONFIG": json.dumps({"tpu_node_name": "configured", "zone": "b-2"})}
    assert tpuctl("resolve -o hosts", env=env | {"TPU_NAME": "local"}).lines == list(SECOND)
    env["TPU_NAME"] = "named"
    assert tpuctl("resolve -o hosts", env=env).lines[0] == "10.0.0.9"
    assert tpuctl("resolve -o hosts", env=env | {"KUBE_GOOGLE_CLOUD_TPU_ENDPOINTS": "grpc://k:1"}).lines == ["k"]
    assert "TPU_CONFIG" in tpuctl.fails(2, "resolve", env={"TPU_CONFIG": "{"})
