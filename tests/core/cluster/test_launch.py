"""Launch settings in every situation. `make peers` gives the same table to JAX and torch_xla."""

import math

import pytest

from tests.support.cloud import as_metadata_server, node
from tests.support.situations import (
    AGAINST_METADATA,
    CASES,
    IN_MULTISLICE,
    SECOND,
    cells,
    evaluated,
    expected_job,
    pod,
    tpu_vm,
)
from tpuctl.core import Cluster, Tpu, Worker
from tpuctl.core.cluster.launch import host_alone

PER_PROCESS = ("TPU_PROCESS", "TPU_CHIPS_PER_PROCESS", "TPU_VISIBLE", "CLOUD_TPU_TASK_ID")


def reason_to_refuse(situation, leftover, cell):
    if "two containers" in situation and cell.framework == "torch-xla":
        return "each host runs 2 processes"
    if cell.format == "env":
        return None
    is_vm_of_one_slice = situation in (
        "a TPU VM",
        "a TPU VM by name",
        "one slice of a multislice",
        "a Compute Engine VM",
    )
    leaves_megascale = leftover == "another multislice" and is_vm_of_one_slice and cell.framework == "torch-xla"
    return "cannot unset" if leftover in ("torch_xla", "a lease") or leaves_megascale else None


@pytest.mark.parametrize(("situation", "leftover"), CASES)
def test_every_cell(tpuctl, cloud, situation, leftover):
    job = expected_job(situation, leftover)
    per_host = 2 if "two containers" in situation else 1
    for cell in cells(tpuctl, cloud, situation, leftover):
        after, reason = cell.environment, reason_to_refuse(situation, leftover, cell)
        if reason:
            assert after is None and reason in cell.reason, cell
            continue
        assert after, cell
        assert list(dict.fromkeys(after["TPU_WORKER_HOSTNAMES"].split(","))) == list(job.hosts)
        assert int(after["TPU_WORKER_ID"]) // per_host == job.host
        assert int(after.get("MEGASCALE_NUM_SLICES") or 1) * len(job.hosts) * per_host == job.processes
        assert after.get("TPU_ACCELERATOR_TYPE") != "v4-64"
        if cell.framework == "jax":
            ours = (int(after["JAX_NUM_PROCESSES"]), int(after["JAX_PROCESS_ID"]), after["JAX_COORDINATOR_ADDRESS"])
            assert ours == job[:3] and after["MEGASCALE_NUM_SLICES"] and after["MEGASCALE_SLICE_ID"]
        else:
            assert "" not in after.values()
        if per_host == 1:
            assert [name for name in after if name.startswith(PER_PROCESS)] == []
        else:
            assert len(after["TPU_PROCESS_ADDRESSES"].split(",")) == 4 and "CLOUD_TPU_TASK_ID" not in after
        if cell.self_contained or (cell.framework == "torch-xla" and "Compute Engine" in situation):
            hosts = math.prod(map(int, after["TPU_HOST_BOUNDS"].split(",")))
            assert (after["TPU_SKIP_MDS_QUERY"], hosts) == ("true", len(job.hosts))


@pytest.mark.parametrize("framework", ["jax", "torch-xla", "tensorflow"])
def test_one_slice_of_several_runs_alone_with_a_warning(tpuctl, cloud, framework):
    tpuctl.write("flagged.json", node("b", SECOND, multisliceNode=True))
    tpuctl.write("saved.json", tpuctl("resolve --from flagged.json -o json").raw)
    tpuctl.write("plain.json", node("b", SECOND))
    on_it = as_metadata_server(cloud, IN_MULTISLICE)
    for arguments, env in (("flagged.json --rank 1", {}), ("saved.json --rank 1", {}), ("plain.json", on_it)):
        result = tpuctl(f"resolve --from {arguments} --framework {framework} -o dotenv", env=env)
        assert [result.variables[f"MEGASCALE_{key}"] for key in ("NUM_SLICES", "SLICE_ID")] == ["1", "0"]
        assert "one slice of several" in result.err


@pytest.mark.parametrize(("variables", "job"), AGAINST_METADATA.values(), ids=AGAINST_METADATA)
def test_settings_that_differ_from_the_metadata_switch_it_off(tpuctl, cloud, variables, job):
    ours = tpuctl("resolve -o dotenv", env=as_metadata_server(cloud, tpu_vm()) | variables).variables
    assert [int(ours["JAX_NUM_PROCESSES"]), int(ours["JAX_PROCESS_ID"]), ours["JAX_COORDINATOR_ADDRESS"]] == job
    assert ours["TPU_SKIP_MDS_QUERY"] == "true"


def test_a_list_that_the_metadata_would_overrule_is_refused(tpuctl, cloud):
    tpuctl.env |= as_metadata_server(cloud, tpu_vm())
    assert "TPU_SKIP_MDS_QUERY" not in tpuctl("resolve grpc://10.0.0.9,10.0.0.2 -o env").out
    assert "would follow" in tpuctl.fails(2, "resolve grpc://10.0.0.2,10.0.0.9 -o env")


def test_tensorflow_on_one_host_is_local(tpuctl):
    tpuctl.write("n.json", node("a", ["10.0.0.1"], kind="v4-8"))
    for options in ("", "--self-contained"):
        assert (
            tpuctl("resolve --from n.json --framework tensorflow -o dotenv", options).variables["TPU_NAME"] == "local"
        )


def test_a_lone_process_keeps_the_chips_that_it_was_given(tpuctl):
    tpuctl.write("n.json", node("a", ["10.0.0.1"], kind="v4-8"))
    given = {"TPU_VISIBLE_CHIPS": "2", "TPU_PROCESS_ADDRESSES_PATH": "old-list"}
    after = evaluated(tpuctl, tpuctl("resolve --from n.json -o env", env=given).out, **given)
    assert after["TPU_VISIBLE_CHIPS"] == "2" and "TPU_PROCESS_ADDRESSES_PATH" not in after


def test_a_containers_own_hardware_is_not_corrected_from_the_catalog(tpuctl):
    tpuctl.write("n.json", node("a", [f"10.0.0.{number}" for number in range(32)], kind="v5p-256"))
    own = {"TPU_SKIP_MDS_QUERY": "1", "TPU_ACCELERATOR_TYPE": "v5p-256", "TPU_TOPOLOGY": "8x4x4"}
    assert "TPU_TOPOLOGY" not in tpuctl("resolve --from n.json --rank 0 -o env", env=own).out
    stale = own | {"TPU_HOST_BOUNDS": "1,1,2"}
    assert "TPU_HOST_BOUNDS=2,2,8" in tpuctl("resolve --from n.json --rank 0 -o env", env=stale).out


def test_a_dotenv_too_large_for_gitlab_is_warned_of(tpuctl):
    hosts = [f"a-rather-long-name-for-a-job-{number}.and-for-its-service" for number in range(128)]
    env = pod(hosts, 0, TPU_ACCELERATOR_TYPE="v5p-1024", TPU_TOPOLOGY="8x8x8", TPU_HOST_BOUNDS="4,4,8")
    assert "5 KB" in tpuctl("resolve -o dotenv", env=env).err
    assert tpuctl("resolve -o env", env=env).err == ""


@pytest.mark.parametrize(
    ("kind", "hosts", "alone"),
    [
        ("v3-32", 4, ("v3-8", "2x2", "2,2,1")),
        ("v4-128", 16, ("v4-8", "2x2x1", "2,2,1")),
        ("v5litepod-256", 64, ("v5litepod-4", "2x2", "2,2,1")),
        ("v6e-8", 1, ("v6e-8", "2x4", "2,4,1")),
        ("v6e-1", 1, ("v6e-1", "1x1", "1,1,1")),
        ("tpu7x-32", 4, ("tpu7x-8", "2x2x1", "2,2,1")),
    ],
)
def test_a_host_alone_is_the_slice_of_its_own_chips(kind, hosts, alone):
    workers = tuple(Worker(rank, rank, f"10.0.0.{rank}") for rank in range(hosts))
    variables = host_alone(Cluster((Tpu(workers=workers, accelerator_type=kind),)), hosts - 1, "jax")
    assert (
        variables["TPU_ACCELERATOR_TYPE"],
        variables["TPU_TOPOLOGY"],
        variables["TPU_CHIPS_PER_HOST_BOUNDS"],
    ) == alone
    assert variables["TPU_HOST_BOUNDS"] == "1,1,1" and "true" not in variables["TPU_TOPOLOGY_WRAP"]
