import pytest

from tests.support import catalogs
from tests.support.catalogs import limit, sku
from tests.support.cloud import ZONE, Fault
from tests.support.compute import SWITCHED_OFF

QUOTAS = {
    "TPUS-PER-TPU-FAMILY-per-project-region": [
        limit(None, "us-east5", "europe-west4"),
        limit(8, region="us-east5", tpu_family="CT5LP"),
        limit(32, region="us-east5", tpu_family="CT6E"),
        limit(64, region="us-central1", tpu_family="TPU7X"),
    ],
    "PREEMPTIBLE-TPU-V6E-per-project-region": [limit(1536, "us-east5", "europe-west4"), limit(0, region="us-east5")],
    "TPUV6EPerProjectPerZoneForTPUAPI": [limit(512, zone=ZONE), limit(-1, zone="us-east5-b")],
    "TPUV5PPerProjectPerZoneForTPUAPI": [limit(128, zone=ZONE)],
}
SKUS = [
    sku("N2 Instance Core running in Columbus", 0.03),
    sku("TpuV6e running in Columbus", 2.7),
    sku("TpuV6e attached to Spot Preemptible VMs running in Columbus", 1.4),
    sku("DWS Defined Duration V6e running in Columbus", 1.35),
    sku("Capacity Optimized TpuV6e running in Columbus", 9),
    sku("Commitment v1: TpuV6e running in Columbus for 1 Year", 1.89),
    sku("TPU7x running in Americas", 12, "us-central1"),
]


@pytest.fixture
def known(tpuctl, cloud, engine):
    tpuctl.env |= catalogs.serve(cloud, QUOTAS, SKUS)


def rows(result):
    return [(each["zone"], each["source"], each["quota"], each["price_per_hour"]) for each in result.json["zones"]]


def test_both_apis_with_what_can_be_read(tpuctl, known):
    result = tpuctl("zones v6e-16 -o json")
    assert result.json["schema"] == 1 and result.err == ""
    assert rows(result) == [
        ("europe-west4-a", "tpu", None, None),
        ("europe-west4-a", "compute", None, None),
        (ZONE, "tpu", 512, 43.2),
        (ZONE, "compute", 32, 43.2),
        ("us-east5-b", "tpu", None, 43.2),
        ("us-east5-b", "compute", 32, 43.2),
    ]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("v6e-8 --spot --source compute", [(ZONE, "compute", 0, 11.2)]),
        (
            "v6e-4 --flex-start --zone europe-west4,us-east5-b",
            [("europe-west4-a", "compute", 1536, None), ("us-east5-b", "compute", 0, 5.4)],
        ),
        ("tpu7x-32 --zone us-central1-c", [("us-central1-c", "compute", 64, 192)]),
        ("v5p-16 --source tpu", [(ZONE, "tpu", 64, None)]),
        ("v4-8", []),
    ],
)
def test_tiers_sources_and_places(tpuctl, known, options, expected):
    assert rows(tpuctl("zones -o json", options)) == expected


def test_the_table(tpuctl, known):
    assert [line.split() for line in tpuctl("zones tpu7x-8").lines[1:3]] == [
        ["europe-west2-a", "compute", "-", "-", "-"],
        ["us-central1-b", "compute", "64", "$48.00", "$12.00"],
    ]


def test_what_may_not_be_read_is_null_and_one_api_is_enough(tpuctl, cloud, engine, known):
    cloud.routes = {"GET /v[12]/.*": lambda *_: SWITCHED_OFF} | cloud.routes
    result = tpuctl("zones v6e-8 -o json")
    assert rows(result) == [(ZONE, "compute", None, None)] and result.err.count("warning") == 3
    engine.faults["GET"] = [(Fault(403), False)]
    tpuctl.fails(4, "zones v6e-8")


def test_an_endpoint_for_tests_never_leads_to_google(tpuctl, cloud, engine):
    assert rows(tpuctl("zones v5p-8 -o json", env={"https_proxy": cloud.url})) == [
        (ZONE, source, None, None) for source in ("tpu", "compute")
    ]
    assert not any(seen.path.startswith("CONNECT") for seen in cloud.seen)


@pytest.mark.parametrize(
    "arguments", ["v6e-12", "v5e-8 --source compute", "v6e-8 --spot --flex-start", "v6e-8 --zone a/b"]
)
def test_mistakes_send_nothing(tpuctl, cloud, arguments):
    tpuctl.fails(2, f"zones {arguments}")
    assert cloud.seen == []
