import pytest

from tests.support.cloud import ZONE, node, pointing_at
from tests.support.peers import GCLOUD, OFFLINE_GCLOUD, gcloud_at, python_of
from tests.support.workers import SSH, make_key


@pytest.fixture(autouse=True)
def two_slices(cloud):
    cloud.add(node("a"))
    cloud.add(node("b", ["10.0.1.7", "10.0.1.3"]))


@pytest.mark.skipif(not GCLOUD, reason="needs gcloud")
@pytest.mark.parametrize(
    ("verb", "names"), [("describe a", "a"), ("describe a --format json", "a"), ("list --format yaml", "a b")]
)
def test_gclouds_output_pipes_in(tpuctl, cloud, verb, names):
    env = gcloud_at(cloud)
    printed = tpuctl.program(GCLOUD, *f"compute tpus tpu-vm {verb} --project demo --zone {ZONE}".split(), env=env)
    assert printed.code == 0, printed.err
    assert tpuctl(f"resolve {names} --from - -o json", stdin=printed.raw).raw == tpuctl(f"resolve {names} -o json").raw


@pytest.mark.skipif(not GCLOUD, reason="needs gcloud")
@pytest.mark.parametrize("kind", ["http", "socks5"])
def test_one_configuration_takes_both_through_a_proxy(tpuctl, secure_cloud, proxy, kind):
    secure_cloud.add(node("a"))
    host, port = proxy.address.split(":")
    login = "username = me\npassword = p@ss word\n" if kind == "http" else ""
    tpuctl.write("home/.config/gcloud/active_config", "default")
    tpuctl.write(
        "home/.config/gcloud/configurations/config_default",
        f"[core]\nproject = demo\ncustom_ca_certs_file = {tpuctl.folder}/authority.pem\n[compute]\nzone = {ZONE}\n"
        f"[auth]\naccess_token_file = {tpuctl.write('token', 'from-a-file')}\n[billing]\nquota_project = payer\n"
        f"[api_endpoint_overrides]\ntpu = https://api.example.test/\n"
        f"[proxy]\ntype = {kind}\naddress = {host}\nport = {port}\n{login}",
    )
    env = OFFLINE_GCLOUD | dict.fromkeys(pointing_at(secure_cloud))
    printed = tpuctl.program(GCLOUD, *["compute", "tpus", "tpu-vm", "describe", "a"], env=env)
    assert printed.code == 0, printed.err
    tpuctl("resolve a", env=env)
    theirs, ours = (
        [seen.headers[key] for key in ("authorization", "x-goog-user-project")] for seen in secure_cloud.seen
    )
    assert ours == theirs and proxy.asked == ["api.example.test:443"] * 2 and proxy.logins[:1] == proxy.logins[1:]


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


def test_ansible_logs_in_from_the_inventory_alone(tpuctl, make_pod):
    pod = make_pod(has_key=False)
    pod.authorize(make_key(tpuctl.folder / "my key"), "alice")
    inventory = tpuctl.write("inventory", tpuctl("resolve train -o ansible --ssh-user alice --ssh-key", ["my key"]).raw)
    ansible = python_of("ansible").with_name("ansible")
    env = {"ANSIBLE_SSH_CONTROL_PATH_DIR": tpuctl.env["XDG_RUNTIME_DIR"]}
    result = tpuctl.program(ansible, "tpu", "-i", inventory, "-m", "raw", "-a", "echo $USER > ~/who", env=env)
    assert result.code == 0 and pod.files("who") == ["alice\n"] * 2, result.out + result.err


@pytest.mark.skipif(not GCLOUD, reason="needs gcloud")
@pytest.mark.parametrize("first", ["gcloud", "tpuctl"])
def test_gcloud_and_tpuctl_use_each_others_key(tpuctl, cloud, make_pod, first):
    pod = make_pod(has_key=False)
    pod.ssh_config.write_text(f"Port {pod.port}\n")
    theirs = [GCLOUD, *f"compute tpus tpu-vm ssh train --project demo --zone {ZONE} --worker=all --quiet".split()]
    clients = {
        "gcloud": lambda: tpuctl.program(*theirs, "--command=echo ok", env=gcloud_at(cloud)),
        "tpuctl": lambda: tpuctl("run train -- echo ok"),
    }
    for name in sorted(clients, key=lambda name: name != first):
        result = clients[name]()
        assert (result.code, result.out.count("ok\n"), len(pod.logins.writes)) == (0, 2, 1), result.err
