import json

import pytest

from tests.support.cloud import HANG, TOKEN_PATH, Fault, Slow, as_metadata_server, node
from tests.support.command import write_script
from tests.support.keys import service_account

ADC = "home/.config/gcloud/application_default_credentials.json"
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


def test_an_account_that_impersonates_another_asks_with_a_scope(tpuctl, cloud, secure_cloud, proxy):
    target = "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/b@example.test:generateAccessToken"
    source = service_account(f"{cloud.url}/token")
    kind = "impersonated_service_account"
    tpuctl.write(ADC, {"type": kind, "service_account_impersonation_url": target, "source_credentials": source})
    tpuctl.env |= {"https_proxy": proxy.address, "SSL_CERT_FILE": "authority.pem"}
    assert sent(tpuctl, cloud) == "Bearer token-impersonated"
    (asked,) = secure_cloud.seen
    assert json.loads(asked.body)["scope"] == ["https://www.googleapis.com/auth/cloud-platform"]


def test_an_external_account_asks_for_its_token_and_nothing_else(tpuctl, cloud, secure_cloud, proxy):
    account = {
        "type": "external_account",
        "audience": "//iam.googleapis.com/projects/123/locations/global/workloadIdentityPools/p/providers/q",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": "https://sts.googleapis.com/token",
        "credential_source": {"file": str(tpuctl.write("subject", "who-i-am"))},
    }
    tpuctl.write(ADC, account)
    tpuctl.env |= {"https_proxy": proxy.address, "SSL_CERT_FILE": "authority.pem"}
    assert sent(tpuctl, cloud) == "Bearer minted-1"
    assert proxy.asked == ["sts.googleapis.com:443"] and b"cloud-platform" in secure_cloud.seen[0].body


def test_the_token_servers_own_refusal_is_final_and_quoted(tpuctl, cloud):
    tpuctl.write(ADC, service_account(f"{cloud.url}/token"))
    cloud.tokens = [Fault(400, body=b'{"error": "invalid_grant", "error_description": "revoked"}')]
    assert "invalid_grant: revoked" in tpuctl.fails(4, "resolve a --wait")


def test_a_slow_token_is_waited_for_once_the_server_is_known_to_be_there(tpuctl, cloud):
    tpuctl.env |= as_metadata_server(cloud, {TOKEN_PATH: Slow(2, {"access_token": "token-slow"})})
    assert sent(tpuctl, cloud) == "Bearer token-slow"


def test_gce_metadata_timeout(tpuctl, cloud):
    tpuctl.env |= as_metadata_server(cloud, {TOKEN_PATH: {"access_token": "token-slow"}})
    cloud.delay = 1.6
    assert "no credentials" in tpuctl.fails(4, "resolve a")
    tpuctl("resolve a", env={"GCE_METADATA_TIMEOUT": "20"})
    cloud.delay = 0
    assert "GCE_METADATA_TIMEOUT" in tpuctl("resolve a", env={"GCE_METADATA_TIMEOUT": "soon"}).err


@pytest.mark.parametrize("status", [403, 404])
def test_a_metadata_server_that_refuses_passes_the_turn_to_gcloud(tpuctl, cloud, status):
    tpuctl.env |= as_metadata_server(cloud, {TOKEN_PATH: Fault(status, body=b"the account is not bound")})
    assert "the account is not bound" in tpuctl.fails(4, "resolve a")
    write_script(tpuctl.folder / "bin/gcloud", "echo token-from-gcloud")
    assert sent(tpuctl, cloud) == "Bearer token-from-gcloud"


def test_a_vm_with_narrow_scopes_uses_gclouds_login(tpuctl, cloud):
    tpuctl.env |= as_metadata_server(cloud, {TOKEN_PATH: {"access_token": "token-from-vm"}})
    narrow = Fault(403, "Request had insufficient authentication scopes.")
    cloud.add(narrow, narrow, node("a"))
    assert "cloud-platform scope" in tpuctl.fails(4, "resolve a")
    write_script(tpuctl.folder / "bin/gcloud", "echo token-from-gcloud")
    assert sent(tpuctl, cloud) == "Bearer token-from-gcloud"


def test_the_files_that_gcloud_is_pointed_at(tpuctl, cloud):
    tpuctl.env["CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE"] = str(tpuctl.write("user.json", FRESH_USER))
    assert sent(tpuctl, cloud) == "Bearer token-from-adc"
    tpuctl.env["CLOUDSDK_AUTH_ACCESS_TOKEN_FILE"] = str(tpuctl.write("token", "token-from-file\n"))
    assert sent(tpuctl, cloud) == "Bearer token-from-file"
    write_script(tpuctl.folder / "bin/gcloud", "echo token-impersonated")
    tpuctl.env["CLOUDSDK_AUTH_IMPERSONATE_SERVICE_ACCOUNT"] = "b@example.test"
    assert sent(tpuctl, cloud) == "Bearer token-impersonated"


@pytest.mark.parametrize("word", ["CURRENT_PROJECT", "CURRENT_PROJECT_WITH_FALLBACK"])
def test_billing_the_current_project_displaces_nothing(tpuctl, cloud, word):
    tpuctl.env |= {"CLOUDSDK_BILLING_QUOTA_PROJECT": word, "CLOUDSDK_AUTH_ACCESS_TOKEN": "token-1"}
    assert sent(tpuctl, cloud, "x-goog-user-project") == "demo"
    cloud.add(Fault(403, "may not use project demo", "USER_PROJECT_DENIED"), node("a"))
    assert sent(tpuctl, cloud, "x-goog-user-project") is None
    del tpuctl.env["CLOUDSDK_AUTH_ACCESS_TOKEN"]
    tpuctl.write(ADC, FRESH_USER)
    assert sent(tpuctl, cloud, "x-goog-user-project") == "payer"


def test_a_netrc_never_takes_the_tokens_place(tpuctl, cloud):
    tpuctl.write("home/.netrc", "default login me password mine\n").chmod(0o600)
    tpuctl.env["CLOUDSDK_AUTH_ACCESS_TOKEN"] = "token-1"
    assert sent(tpuctl, cloud) == "Bearer token-1"
