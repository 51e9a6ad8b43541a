"""The ports between slices."""

import pytest

from tests.support.kubernetes import manifests
from tests.support.kubernetes.saved import resolve, running
from tests.support.situations import megascale, pod
from tpuctl import core


def joined(tpuctl, containers, **variables):
    worker = manifests.template(
        "2x2x2", "tpu7x", containers=containers, variables={"MEGASCALE_NUM_SLICES": "2"} | variables
    )
    return resolve(tpuctl, running(manifests.ray("a", 2, 2, worker)))


def ports(variables):
    return variables["MEGASCALE_PORT"], variables["MEGASCALE_COORDINATOR_ADDRESS"]


@pytest.mark.parametrize(
    ("containers", "stated", "given", "rank", "expected"),
    [
        (1, "", None, 1, ("8081", "10.8.0.1")),
        (2, "", None, 6, ("8081", "10.8.0.1:8081")),
        (2, "", None, 7, ("8082", "10.8.0.1:8081")),
        (2, "", 9000, 1, ("9001", "10.8.0.1:9000")),
        (1, "8600", None, 1, ("8600", "10.8.0.1")),
        (1, "8600", 9000, 1, ("9000", "10.8.0.1")),
        (1, "99999", None, 1, ("8081", "10.8.0.1")),
    ],
)
def test_each_process_has_its_port(tpuctl, containers, stated, given, rank, expected):
    cluster = joined(tpuctl, containers, MEGASCALE_PORT=stated)
    assert ports(core.launch_environment(cluster, rank, megascale_port=given)) == expected


def test_there_must_be_room_for_all(tpuctl):
    with pytest.raises(core.InputError, match="65536 is past the last"):
        core.launch_environment(joined(tpuctl, 2), 1, megascale_port=65535)


def test_a_stated_port_is_saved(tpuctl):
    joined(tpuctl, 1, MEGASCALE_PORT="8600")
    tpuctl.write("cluster.json", tpuctl("resolve --from saved.json -o json").raw)
    assert ports(tpuctl("resolve --from cluster.json --rank 3 -o dotenv").variables) == ("8600", "10.8.0.1")


@pytest.mark.parametrize(
    "inherited",
    [{"MEGASCALE_PORT": "8602"}, {"MEGASCALE_COORDINATOR_ADDRESS": "lead:8601"}],
)
def test_inside_a_pods_second_container(tpuctl, inherited):
    processes = {"TPU_PROCESS_ADDRESSES": "a.s:8471,a.s:8472,b.s:8471,b.s:8472", "TPU_PROCESS_PORT": "8472"}
    env = pod(["a.s", "b.s"], 3, TPU_ACCELERATOR_TYPE="tpu7x-16") | processes | megascale(2, 1, "lead") | inherited
    env = {name: value for name, value in env.items() if name not in ("TPU_TOPOLOGY", "TPU_HOST_BOUNDS")}
    assert ports(tpuctl("resolve -o dotenv", env=env).variables) == ("8602", "lead:8601")
