"""Leases without a command: what is granted, what is exported, and how a lease ends."""

import os
import subprocess

import pytest

from tests.support.leases import SELECT, all_free, states, status, take


def test_four_calls_give_four_ordinals(tpuctl):
    results = [tpuctl(SELECT) for _ in range(4)]
    assert [result.out for result in results] == ["0\n", "1\n", "2\n", "3\n"]
    assert "tpuctl release-core --request 3" in results[2].err
    assert "held by request 1, 2, 3, 4" in tpuctl.fails(5, f"{SELECT} --no-wait")
    tpuctl.fails(5, f"{SELECT} --dry-run")
    tpuctl.fails(5, f"{SELECT} --timeout 0.2")
    assert status(tpuctl)["queue"] == []


def test_the_json_document(tpuctl):
    take(tpuctl, "-t v3-8")
    lease = take(tpuctl, "-t v3-8")
    assert {"TPU_VISIBLE_DEVICES", "TPU_PROCESS_ADDRESSES_PATH", "MEGASCALE_PORT"} < set(lease.pop("unset"))
    assert lease == {
        "schema": 1,
        "ordinal": 2,
        "request_id": 2,
        "cores": [2, 3],
        "chips": [1],
        "env": {
            "TPU_VISIBLE_CHIPS": "1",
            "TPU_CHIPS_PER_PROCESS_BOUNDS": "1,1,1",
            "TPU_PROCESS_BOUNDS": "1,1,1",
            "TPU_PROCESS_PORT": "8577",
            "TPU_PROCESS_ADDRESSES": "localhost:8577",
            "TPU_RUNTIME_METRICS_PORTS": "8532",
            "CLOUD_TPU_TASK_ID": "0",
            "ALLOW_MULTIPLE_LIBTPU_LOAD": "1",
            "TPU_SKIP_MDS_QUERY": "true",
            "TPU_ACCELERATOR_TYPE": "v3-8",
            "TPU_TOPOLOGY": "1x1",
            "TPU_TOPOLOGY_WRAP": "false,false,false",
            "TPU_HOST_BOUNDS": "1,1,1",
            "TPU_CHIPS_PER_HOST_BOUNDS": "1,1,1",
            "TPU_WORKER_HOSTNAMES": "localhost",
            "TPU_WORKER_ID": "0",
            "MEGASCALE_NUM_SLICES": "1",
            "MEGASCALE_SLICE_ID": "0",
            "JAX_COORDINATOR_ADDRESS": "localhost:8683",
            "JAX_NUM_PROCESSES": "1",
            "JAX_PROCESS_ID": "0",
            "TPUCTL_CHIPS": "1",
            "TPUCTL_ORDINAL": "2",
            "TPUCTL_REQUEST_ID": "2",
            "TPUCTL_LEDGER": os.path.realpath(tpuctl.env["TPUCTL_STATE_DIR"]),
        },
    }


@pytest.mark.parametrize(
    ("options", "chips", "bounds"),
    [
        ("-t v6e-8 --cores-per-replica 3", [0, 1, 2, 3], "2,2,1"),
        ("-t v6e-8 --cores-per-replica 5", list(range(8)), None),
        ("-t v5e-4 --cores-per-replica 2 --ordinal 2", [2, 3], "2,1,1"),
        ("-t v5p-128 --cores-per-replica 2 --ordinal -8193", [0, 1], "1,2,1"),
        ("-t tpu7x-8 --ordinal 5", [2], "1,1,1"),
        ("-t v5e-8 --chips 4", [0, 1, 2, 3], "1,4,1"),
        ("-t v3-8 --chips 1 --ordinal 3", [1], "1,1,1"),
        ("-t v3-8 --chips 2", [0, 1], "1,2,1"),
        ("-t tpu7x-8 --chips 3", [0, 1, 2, 3], "2,2,1"),
    ],
)
def test_groups_and_bounds(tpuctl, options, chips, bounds):
    lease = take(tpuctl, options)
    assert (lease["chips"], lease["env"].get("TPU_CHIPS_PER_PROCESS_BOUNDS")) == (chips, bounds)


def test_small_requests_are_packed(tpuctl):
    take(tpuctl, "-t v6e-8 --ordinal 6")
    assert [take(tpuctl, f"--cores-per-replica {cores}")["chips"] for cores in (1, 2, 4)] == [[7], [4, 5], [0, 1, 2, 3]]


@pytest.mark.parametrize(
    "options", ["--cores-per-replica 5", "--chips 5", "--ordinal 4", "--ordinal 1 --cores-per-replica 2"]
)
def test_what_can_never_fit_does_not_wait(tpuctl, options):
    assert "never fit" in tpuctl.fails(8, f"{SELECT} {options}")


@pytest.mark.parametrize(
    "options",
    [
        "--ordinal -1",
        "--ttl 0",
        "--timeout nan",
        "--no-wait --timeout 1",
        "--owner 999999999",
        "--chips 0",
        "--chips 2 --cores-per-replica 1",
        "--within-lease",
        "--",
        "--label " + "x" * 201,
    ],
)
def test_wrong_usage(tpuctl, options):
    tpuctl.fails(2, f"{SELECT} {options}")


@pytest.mark.parametrize("command", ["pytest", "python -c pass", "python -v --label x"])
def test_a_command_needs_two_dashes_before_it(tpuctl, command):
    assert f"Put -- before the command '{command.split()[0]}'" in tpuctl.fails(2, f"{SELECT} {command}")


def test_defer_and_dry_run_take_nothing(tpuctl):
    assert tpuctl("select-core --defer").out == "-8193\n"
    assert tpuctl(f"{SELECT} --dry-run -o json").json["request_id"] is None
    assert tpuctl(f"{SELECT} --dry-run -- echo ran").out == "0\n"
    assert not (tpuctl.folder / "state").exists()
    tpuctl(SELECT)
    assert tpuctl(f"{SELECT} --dry-run").out == tpuctl(SELECT).out == "1\n"


def test_releasing(tpuctl):
    tpuctl(f"{SELECT} --cores-per-replica 2")
    tpuctl(SELECT)
    for options in ("--ordinal 1", "--ordinal 1", "--request 2", "--request 2"):
        tpuctl(f"release-core {options}")
    assert set(states(tpuctl)) == {"free"} and take(tpuctl, "")["request_id"] == 3
    tpuctl.fails(3, "release-core --request 4")
    tpuctl.fails(3, "release-core --ordinal 4")
    tpuctl.fails(2, "release-core")


def test_a_lease_outlives_the_process_that_asked(tpuctl):
    assert tpuctl.program("sh", "-c", f'echo "$(tpuctl {SELECT} | cat)"').out == "0\n"
    assert states(tpuctl)[0] == "leased"


def test_an_owner_and_a_ttl_end_a_lease(tpuctl):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as owner:
        assert tpuctl(f"{SELECT} --owner {owner.pid} --ttl 1000").err == ""
        assert states(tpuctl)[0] == "leased"
        owner.kill()
        assert all_free(tpuctl)  # while it is still a zombie
    tpuctl(f"{SELECT} --cores-per-replica 4 --ttl 0.5")
    assert tpuctl(f"{SELECT} --timeout 60").out == "0\n"


def test_a_lease_that_cannot_be_printed_is_given_back(tpuctl):
    assert tpuctl.program("sh", "-c", f"tpuctl {SELECT} > /dev/full").code == 1
    assert set(states(tpuctl)) == {"free"}


def test_shared_requests_range_over_cores_and_never_mix_with_exclusive_ones(tpuctl):
    take(tpuctl, "-t v3-8 --ordinal 2")
    leases = [take(tpuctl, "--shared") for _ in range(7)]
    assert [lease["ordinal"] for lease in leases] == [0, 1, 4, 5, 6, 7, 0]
    assert not any(name.startswith("TPU_") for name in leases[0]["env"])
    tpuctl.fails(5, "select-core --no-wait")
    tpuctl.fails(125, "select-core --shared -- true")


def test_a_ledger_keeps_to_one_host(tpuctl):
    assert "-t" in tpuctl.fails(3, "select-core")
    tpuctl(SELECT)
    assert "v6e host of 4 chips" in tpuctl.fails(2, "select-core -t v4-8")
    tpuctl("release-core --request 1")
    assert take(tpuctl, "-t v6e-8 --cores-per-replica 8")["request_id"] == 2


def test_the_cores_document_and_table(tpuctl):
    tpuctl("select-core -t v6e-1 --ttl 1000 --label", ["a\x1b[2J\nb"])
    document = status(tpuctl)
    holder = document["chips"][0]["holders"][0]
    assert holder.pop("age_seconds") + holder.pop("expires_in_seconds") in (999, 1000) and holder.pop("user")
    expected = {"request_id": 1, "ordinal": 0, "cores": [0], "cores_per_replica": 1, "shared": False, "pid": None}
    expected |= {"command": None, "within": None}
    chip = {"chip": 0, "id": 0, "cores": [0], "state": "leased", "opened_by": None, "granted": 1, "reason": None}
    assert document == {
        "schema": 1,
        "generation": "v6e",
        "detected": False,
        "queue": [],
        "chips": [chip | {"holders": [expected | {"label": "a\x1b[2J\nb"}]}],
        "counts": {"held": 1, "waiting": 0, "requests": 1, "granted": 1, "released": 0, "ended": 0, "abandoned": 0},
    }
    assert tpuctl("cores").lines[2].endswith(r"a\x1b[2J\nb")
