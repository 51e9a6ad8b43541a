"""Proxies and authorities, over real TLS."""

import pytest

from tests.support.cloud import node, pointing_at
from tests.support.command import CLOSED
from tests.support.deadlines import exit_codes_at_the_deadline
from tests.support.network import Authority

BEHIND_PROXY = "resolve a -o hosts --api-endpoint https://api.example.test"
GCLOUD_CONFIG = "home/.config/gcloud/configurations/config_default"


@pytest.fixture(autouse=True)
def directly(tpuctl, secure_cloud):
    tpuctl.env |= pointing_at(secure_cloud) | {"no_proxy": "127.0.0.1"}
    secure_cloud.add(node("a"))


@pytest.mark.parametrize(
    "variable",
    [
        "SSL_CERT_FILE",
        "REQUESTS_CA_BUNDLE",
        "CURL_CA_BUNDLE",
        "HTTPLIB2_CA_CERTS",
        "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
    ],
)
def test_each_way_to_name_an_authority(tpuctl, variable):
    other = {"SSL_CERT_FILE": str(Authority(tpuctl.folder, "other").path), "REQUESTS_CA_BUNDLE": "missing.pem"}
    assert tpuctl("resolve a", env=other | {variable: "authority.pem"}).err == ""


def test_gclouds_configuration_names_an_authority_and_a_proxy(tpuctl, proxy):
    host, port = proxy.address.split(":")
    settings = f"[core]\ncustom_ca_certs_file = authority.pem\n[proxy]\naddress = {host}\nport = {port}\n"
    tpuctl.write(GCLOUD_CONFIG, f"{settings}type = http\nusername = me\npassword = p@ss/%w\n")
    tpuctl(BEHIND_PROXY)
    tpuctl.write(GCLOUD_CONFIG, f"{settings}type = socks5\n")
    tpuctl(BEHIND_PROXY)
    assert (proxy.asked, proxy.logins) == (["api.example.test:443"] * 2, ["me:p@ss/%w"])
    tpuctl.write(GCLOUD_CONFIG, settings)
    assert "proxy/type" in tpuctl.fails(2, BEHIND_PROXY)


@pytest.mark.parametrize(
    ("variable", "value", "logins"),
    [
        ("https_proxy", "{}", []),
        ("HTTPS_PROXY", "http://{}/", []),
        ("https_proxy", "http://me:p%40ss%2F@{}", ["me:p@ss/"]),
        ("https_proxy", "me:word@{}", ["me:word"]),
        ("ALL_PROXY", "socks5h://{}", []),
    ],
)
def test_each_way_to_write_a_proxy(tpuctl, proxy, variable, value, logins):
    env = {"https_proxy": None, "SSL_CERT_FILE": "authority.pem"} | {variable: value.format(proxy.address)}
    assert len(tpuctl(BEHIND_PROXY, env=env).lines) == 2
    assert (proxy.asked, proxy.logins) == (["api.example.test:443"], logins)


def test_a_proxys_password_is_never_printed(tpuctl, proxy):
    proxy.refusals = [407] * 3
    for code, value in ((7, proxy.address), (7, CLOSED), (2, "host:port")):
        error = tpuctl.fails(code, BEHIND_PROXY, "-v", env={"https_proxy": f"http://me:hidden@{value}"})
        assert "proxy" in error and "hidden" not in error


@pytest.mark.parametrize("options", ["", "--wait"])
def test_a_bad_certificate_is_not_retried(tpuctl, proxy, options):
    error = tpuctl.fails(7, BEHIND_PROXY, options, env={"https_proxy": proxy.address, "SSL_CERT_FILE": "gone.pem"})
    assert "not trusted" in error and "gone.pem" in error and len(proxy.asked) == 1


def test_a_certificate_for_another_name_is_refused(tpuctl, proxy):
    env = {"https_proxy": proxy.address, "SSL_CERT_FILE": "authority.pem"}
    assert "mismatch" in tpuctl.fails(7, "resolve a --api-endpoint https://api.other.test", env=env)


def test_runs_that_meet_their_deadline_during_tls(tpuctl, secure_cloud):
    """A crash here showed in about half of all runs. The benchmarks make 200."""
    assert exit_codes_at_the_deadline(tpuctl, secure_cloud, runs=40) == [7] * 40
