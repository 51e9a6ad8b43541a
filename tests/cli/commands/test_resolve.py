"""Launch settings and fan-out files."""

import json
import re

import pytest

from tests.support.cloud import node
from tests.support.situations import evaluated

HOSTILE = "x'; touch pwned; $(touch pwned) `touch pwned` #"


@pytest.fixture(autouse=True)
def files(tpuctl):
    tpuctl.write("one.json", node("a"))
    tpuctl.write("two.json", [node("a"), node("b", ["10.0.1.7", "10.0.1.3"])])


def test_jax_on_two_slices(tpuctl):
    assert tpuctl("resolve --from two.json --rank 3 --coordinator-port 1 --megascale-port 2 -o dotenv").variables == {
        "TPU_WORKER_ID": "1",
        "TPU_WORKER_HOSTNAMES": "10.0.1.7,10.0.1.3",
        "MEGASCALE_COORDINATOR_ADDRESS": "10.0.0.9",
        "MEGASCALE_NUM_SLICES": "2",
        "MEGASCALE_SLICE_ID": "1",
        "MEGASCALE_PORT": "2",
        "JAX_COORDINATOR_ADDRESS": "10.0.0.9:1",
        "JAX_NUM_PROCESSES": "4",
        "JAX_PROCESS_ID": "3",
    }


def test_stale_values_are_cleared(tpuctl):
    script = tpuctl("resolve --from one.json --rank 0 --framework torch-xla -o env").out
    after = evaluated(tpuctl, script, MEGASCALE_NUM_SLICES="4", CLOUD_TPU_TASK_ID="7", TPU_PROCESS_BOUNDS="1,1,1")
    assert after["PJRT_DEVICE"] == "TPU"
    assert not [name for name in after if name.startswith(("MEGASCALE", "CLOUD_TPU", "TPU_PROCESS"))]
    assert tpuctl("resolve --from one.json --rank 0 -o dotenv").variables["MEGASCALE_PORT"] == ""


def test_tensorflow(tpuctl):
    options = "--rank 1 --framework tensorflow --job-name tpu"
    config = tpuctl(f"resolve --from one.json {options} -o tf-config").json
    assert config["cluster"] == {"tpu": ["10.0.0.9:8470", "10.0.0.2:8470"]}
    assert config["task"] == {"type": "tpu", "index": 1}
    after = evaluated(tpuctl, tpuctl(f"resolve --from one.json {options} -o env").out)
    assert (after["TPU_NAME"], after["TPU_LOAD_LIBRARY"], json.loads(after["TF_CONFIG"])) == ("a", "0", config)
    assert tpuctl(f"resolve --from two.json {options} -o dotenv").variables["TPU_NAME"].count("grpc://") == 4


@pytest.mark.parametrize(
    ("kind", "workers", "geometry"),
    [
        ("v5p-128", 16, ["4x4x4", "true,true,true", "2,2,4", "2,2,1"]),
        ("v6e-128", 32, ["8x16", "false,true,false", "4,8,1", "2,2,1"]),
        ("v5litepod-8", 1, ["2x4", "false,false,false", "1,1,1", "2,4,1"]),
        ("v5litepod-8", 2, ["2x4", "false,false,false", "1,2,1", "2,2,1"]),
    ],
)
def test_self_contained(tpuctl, kind, workers, geometry):
    tpuctl.write("n.json", node("a", [f"10.0.0.{number}" for number in range(workers)], kind=kind))
    variables = tpuctl("resolve --from n.json --rank 0 --self-contained -o dotenv").variables
    names = ("TPU_TOPOLOGY", "TPU_TOPOLOGY_WRAP", "TPU_HOST_BOUNDS", "TPU_CHIPS_PER_HOST_BOUNDS")
    assert [variables[name] for name in names] == geometry
    assert [variables[name] for name in ("TPU_SKIP_MDS_QUERY", "MEGASCALE_NUM_SLICES")] == ["true", "1"]


def test_self_contained_never_guesses(tpuctl):
    assert "accelerator type" in tpuctl.fails(2, "resolve grpc://a --self-contained -o env")
    tpuctl.write("n.json", node("a", kind="v5p-8"))
    assert "2 workers" in tpuctl.fails(2, "resolve --from n.json --rank 0 --self-contained -o env")


def test_only_launch_variables_need_like_slices(tpuctl):
    tpuctl.write("mixed.json", [node("a"), node("b", ["10.0.1.1"], kind="v6e-4")])
    assert len(tpuctl("resolve --from mixed.json --rank 2 -o tf-config").json["cluster"]["worker"]) == 3
    assert "v6e-4" in tpuctl.fails(2, "resolve --from mixed.json --rank 0 -o env")


def test_a_rank_must_be_known_and_real(tpuctl):
    assert "0 to 3" in tpuctl.fails(2, "resolve --from two.json -o env")
    assert "0 to 3" in tpuctl.fails(2, "resolve --from two.json --rank 4 -o tf-config")


def test_external_addresses_are_only_for_reaching_workers(tpuctl):
    assert tpuctl("resolve --from one.json --external -o hosts").lines == ["203.0.113.9", "203.0.113.2"]
    launch = tpuctl("resolve --from one.json --external --rank 0 -o env")
    assert "203.0" not in launch.out and "internal" in launch.err
    tpuctl.write("private.json", node("a", kind="v5p-8", networkEndpoints=[{"ipAddress": "10.0.0.1"}]))
    assert "private" in tpuctl.fails(2, "resolve --from private.json --external -o ssh-config")


def test_ssh_and_ansible(tpuctl):
    assert tpuctl("resolve --from one.json -o ssh-config").out.split("\n\n")[1] == "Host a-w1\n  HostName 10.0.0.2\n"
    inventory = tpuctl("resolve --from two.json -o ansible").lines
    assert "b-w0 ansible_host=10.0.1.7 tpu_rank=2 tpu_slice=1 tpu_worker=0" in inventory
    tpuctl.write("twins.json", [node("a"), node("a", zone="b-2")])
    aliases = [line for line in tpuctl("resolve --from twins.json -o ssh-config").lines if line.startswith("Host ")]
    assert len(set(aliases)) == 4


def test_outside_text_stays_text_in_a_shell(tpuctl):
    pod = {"TPU_WORKER_HOSTNAMES": "a.svc", "TPU_ACCELERATOR_TYPE": "v4-8", "TPU_TOPOLOGY_WRAP": HOSTILE}
    script = tpuctl("resolve --self-contained -o env", env=pod).out
    assert evaluated(tpuctl, script)["TPU_TOPOLOGY_WRAP"] == HOSTILE
    assert not (tpuctl.folder / "pwned").exists()
    assert "line break" in tpuctl.fails(
        2, "resolve --self-contained -o dotenv", env=pod | {"TPU_TOPOLOGY_WRAP": "a\nb"}
    )


@pytest.mark.parametrize("name", [HOSTILE, "a\n  ProxyCommand x\x1b[2J", "a\ud800"], ids=range(3))
def test_a_name_from_a_file_is_checked_as_one_from_the_api_is(tpuctl, name):
    tpuctl.write("n.json", node(name))
    error = tpuctl.fails(2, "resolve --from n.json -o ssh-config")
    assert "is not the name of a TPU" in error and "\x1b" not in error


def test_escapes_and_half_a_surrogate_pair_stay_text(tpuctl):
    tpuctl.write("n.json", node("a", ["10.0.0.1"], kind="new\n\x1b[2J\ud800"))
    assert "ud800" in tpuctl("resolve --from n.json -o yaml").out
    table = tpuctl("resolve --from n.json").out
    assert "\x1b" not in table and len(table.splitlines()) == 4


@pytest.mark.parametrize(
    ("arguments", "idle"),
    [
        ("resolve --from one.json --rank 1 -o json", ["--rank"]),
        (
            "resolve --from one.json --framework torch-xla --self-contained -o hosts",
            ["--framework", "--self-contained"],
        ),
        ("resolve --from one.json --external --job-name x", ["--external", "--job-name"]),
        ("resolve --from one.json --rank 0 --port 1 --megascale-port 2 -o env", ["--port", "--megascale-port"]),
        ("resolve --from one.json --coordinator-port 1 -o cluster-spec", ["--coordinator-port"]),
        ("resolve --from one.json --wait --no-auth --zone z", ["--no-auth", "--wait", "--zone"]),
        ("resolve grpc://a --project p --queued-resource", ["--project", "--queued-resource"]),
        ("assign -t v6e-4 --zone z --job-name x", ["--job-name", "--zone"]),
        ("assign -t v6e-4 --strategy xla --prefer shift --allow-partial", ["--allow-partial", "--prefer"]),
        ("resolve a --from two.json --zone us-east5-a --port 1 --coordinator-port 2 -o json", []),
        ("resolve --from two.json --rank 1 --framework tensorflow --job-name x --port 1 --megascale-port 2 -o env", []),
        ("assign -t v6e-4 --mesh 2 --allow-partial --prefer shift --job-name x -o json", []),
    ],
)
def test_a_flag_with_no_effect_is_warned_of(tpuctl, arguments, idle):
    warned = re.findall(r"warning: (\S+) has no effect", tpuctl(arguments).err)
    assert sorted(warned) == sorted(idle)


@pytest.mark.parametrize(
    "arguments",
    [
        "{}",
        "--from {}",
        "--{}",
        "-o {}",
        "a --project {}",
        "a --zone {}",
        "grpc://{}",
        "{} --from one.json",
        "--rank {}",
    ],
)
@pytest.mark.parametrize("word", ["x", "x "])
def test_no_error_echoes_a_huge_argument(tpuctl, arguments, word):
    result = tpuctl("resolve", [part.format(word * 20_000) for part in arguments.split()], code=None)
    assert result.code in (2, 3) and len(result.err) < 1200


@pytest.mark.parametrize("kind", ["table", "json", "yaml"])
def test_a_nodes_metadata_is_never_printed(tpuctl, kind):
    result = tpuctl(f"resolve --from one.json -v -o {kind}")
    assert "10.0.0.9" in result.out and "the-secret" not in result.out + result.err
