import shutil

import pytest

from tests.support.cloud import ZONE, node
from tests.support.peers import python_of

GCLOUD, SSH = shutil.which("gcloud"), shutil.which("ssh")  # found before a test's own PATH hides them


@pytest.fixture(autouse=True)
def two_slices(cloud):
    cloud.add(node("a"))
    cloud.add(node("b", ["10.0.1.7", "10.0.1.3"]))


@pytest.mark.skipif(not GCLOUD, reason="needs gcloud")
@pytest.mark.parametrize(
    ("verb", "names"), [("describe a", "a"), ("describe a --format json", "a"), ("list --format yaml", "a b")]
)
def test_gclouds_output_pipes_in(tpuctl, cloud, verb, names):
    env = {
        "CLOUDSDK_CONFIG": str(tpuctl.folder / "gcloud"),
        "CLOUDSDK_API_ENDPOINT_OVERRIDES_TPU": f"{cloud.url}/",
        "CLOUDSDK_AUTH_ACCESS_TOKEN": None,
        "CLOUDSDK_AUTH_DISABLE_CREDENTIALS": "true",
        "CLOUDSDK_CORE_CHECK_GCE_METADATA": "false",
        "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING": "true",
        "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "true",
        "no_proxy": "127.0.0.1",
    }
    printed = tpuctl.program(GCLOUD, *f"compute tpus tpu-vm {verb} --project demo --zone {ZONE}".split(), env=env)
    assert printed.code == 0, printed.err
    assert tpuctl(f"resolve {names} --from - -o json", stdin=printed.raw).raw == tpuctl(f"resolve {names} -o json").raw


@pytest.mark.skipif(not SSH, reason="needs ssh")
def test_ssh_reads_the_config(tpuctl):
    config = tpuctl.write("config", tpuctl("resolve a b --external -o ssh-config").raw)
    assert "hostname 203.0.113.3" in tpuctl.program(SSH, "-F", config, "-G", "b-w1").lines


def test_ansible_reads_the_inventory(tpuctl):
    inventory = tpuctl.write("inventory", tpuctl("resolve a b -o ansible").raw)
    result = tpuctl.program(python_of("ansible").with_name("ansible-inventory"), "-i", inventory, "--list")
    assert "[WARNING]" not in result.err and result.json["tpu"]["children"] == ["slice_0", "slice_1"]
    variables = {"ansible_host": "10.0.1.3", "tpu_rank": 3, "tpu_slice": 1, "tpu_worker": 1}
    assert result.json["_meta"]["hostvars"]["b-w1"] == variables
