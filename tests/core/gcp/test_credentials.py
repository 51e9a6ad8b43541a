import json

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.cloud import HANG, Fault, as_metadata_server, node
from tests.support.command import write_script

ADC = "home/.config/gcloud/application_default_credentials.json"
TOKEN_PATH = "instance/service-accounts/default/token"
USER = {"type": "authorized_user", "client_id": "c", "client_secret": "s", "refresh_token": "r"}
FRESH_USER = USER | {"token": "token-from-adc", "expiry": "2999-01-01T00:00:00Z", "quota_project_id": "payer"}


@pytest.fixture(autouse=True)
def signed_out(tpuctl, cloud):
    del tpuctl.env["CLOUDSDK_AUTH_ACCESS_TOKEN"]
    cloud.add(node("a"))


def sent(tpuctl, cloud, header="authorization", options=""):
    result = tpuctl(f"resolve a -v {options}")
    assert "token-" not in result.out + result.err
    return cloud.seen[-1].headers.get(header)


def service_account(token_uri):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return {
        "type": "service_account",
        "client_email": "a@example.test",
        "private_key": key.decode(),
        "token_uri": token_uri,
    }


def test_each_source_outranks_the_next(tpuctl, cloud):
    write_script(tpuctl.folder / "bin/gcloud", '[ "$1 $2" = "auth print-access-token" ] && echo token-from-gcloud')
    assert sent(tpuctl, cloud) == "Bearer token-from-gcloud"
    tpuctl.env |= as_metadata_server(cloud, {TOKEN_PATH: json.dumps({"access_token": "token-from-vm"})})
    assert sent(tpuctl, cloud) == "Bearer token-from-vm"
    tpuctl.write(ADC, FRESH_USER)
    assert sent(tpuctl, cloud) == "Bearer token-from-adc"
    tpuctl.env["CLOUDSDK_AUTH_ACCESS_TOKEN"] = "token-from-variable\n"
    assert sent(tpuctl, cloud) == "Bearer token-from-variable"
    assert sent(tpuctl, cloud, options="--no-auth") is None


def test_the_quota_project(tpuctl, cloud):
    tpuctl.write(ADC, FRESH_USER)
    assert sent(tpuctl, cloud, "x-goog-user-project") == "payer"
    tpuctl.env["GOOGLE_CLOUD_QUOTA_PROJECT"] = "other"
    assert sent(tpuctl, cloud, "x-goog-user-project") == "other"
    tpuctl.env |= {"GOOGLE_CLOUD_QUOTA_PROJECT": None, "CLOUDSDK_AUTH_ACCESS_TOKEN": "token-1"}
    tpuctl.write("home/.config/gcloud/configurations/config_default", "[billing]\nquota_project = billed\n")
    assert sent(tpuctl, cloud, "x-goog-user-project") == "billed"


def test_a_rejected_token_is_renewed_once(tpuctl, cloud):
    tpuctl.env["GOOGLE_APPLICATION_CREDENTIALS"] = str(tpuctl.write("key.json", service_account(f"{cloud.url}/token")))
    cloud.accepted_token = "minted-3"
    tpuctl("resolve a")
    assert [seen.path == "/token" for seen in cloud.seen] == [True, False, True, False]
    assert "minted" not in tpuctl.fails(4, "resolve a")


def test_no_credentials(tpuctl, cloud):
    assert "gcloud auth application-default login" in tpuctl.fails(4, "resolve a")
    assert cloud.seen == []


@pytest.mark.parametrize("content", [None, "not json", "[]", json.dumps({"type": "service_account"})])
def test_a_bad_credentials_file_is_named(tpuctl, content):
    if content:
        tpuctl.write("key.json", content)
    assert "key.json" in tpuctl.fails(4, "resolve a", env={"GOOGLE_APPLICATION_CREDENTIALS": "key.json"})


def test_a_malformed_token_is_not_printed(tpuctl):
    assert "hidden" not in tpuctl.fails(4, "resolve a", env={"CLOUDSDK_AUTH_ACCESS_TOKEN": "hidden\nhidden"})


def test_a_token_that_the_api_repeats_is_not_printed(tpuctl, cloud):
    cloud.add(Fault(403, "bad token hidden-1"), name="a")
    assert "hidden-1" not in tpuctl.fails(4, "resolve a", env={"CLOUDSDK_AUTH_ACCESS_TOKEN": "hidden-1"})


def test_no_token_over_plain_http(tpuctl, cloud):
    env = {"CLOUDSDK_AUTH_ACCESS_TOKEN": "token-1", "http_proxy": cloud.url}
    assert "plain HTTP" in tpuctl.fails(2, "resolve a --api-endpoint http://api.example.test", env=env)
    assert cloud.seen == []
    tpuctl("resolve a", env=env | {"http_proxy": tpuctl.env["https_proxy"]})  # loopback passes a proxy by


def test_https_goes_through_the_proxy(tpuctl, cloud):
    env = {"CLOUDSDK_AUTH_ACCESS_TOKEN": "token-1", "https_proxy": cloud.url}
    tpuctl.fails(7, "resolve a --api-endpoint https://api.example.test", env=env)
    assert {seen.path for seen in cloud.seen} == {"CONNECT api.example.test:443"}


def test_the_timeout_bounds_gcloud_and_metadata(tpuctl, cloud):
    write_script(tpuctl.folder / "bin/gcloud", "exec sleep 1000")
    assert "timeout" in tpuctl.fails(4, "resolve a --timeout 1")
    tpuctl.env |= as_metadata_server(cloud, {"instance/zone": "us-east5-a", TOKEN_PATH: HANG}) | {"TPUCTL_ZONE": None}
    assert "metadata" in tpuctl.fails(7, "resolve a --timeout 2")
