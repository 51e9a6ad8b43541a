"""Our requests are gcloud's, and fit the discovery documents."""

import json
import re

import pytest

from tests.support.cloud import validator
from tests.support.command import recorded
from tests.support.gcloud_requests import NOT_OFFERED, as_our_arguments, comparable

ROWS = [row for row in recorded("gcloud_requests.jsonl") if not set(NOT_OFFERED) & set(row["args"])]


def dry_run(tpuctl, arguments):
    """With no credentials, so that nothing is read."""
    result = tpuctl(arguments, "--dry-run")
    (request,) = result.json["requests"]
    _, version, *_, collection = request["path"].split("/")
    validator(version, "Node" if collection == "nodes" else "QueuedResource").validate(request["body"])
    assert "taken to be free" in result.err
    return request


@pytest.mark.parametrize("row", [row for row in ROWS if "create" in row["args"]])
def test_creating_as_gcloud_does(tpuctl, row):
    theirs = json.loads(re.sub(r'("(startup-script|k)": )"[^"]*"', r'\1"(hidden)"', json.dumps(row["requests"][0])))
    assert comparable(**dry_run(tpuctl, as_our_arguments(row["args"]))) == comparable(**theirs)


def test_deleting_as_gcloud_does(tpuctl, service):
    service.add("t", queued=False)
    for state in ("WAITING_FOR_RESOURCES", "PROVISIONING"):
        service.stuck = {"WAITING_FOR_RESOURCES"} & {state}
        service.add("q")
        tpuctl("delete t q --yes")
    theirs = [comparable(**row["requests"][0]) for row in ROWS if "delete" in row["args"]]
    assert [comparable(*write) for write in service.writes] == theirs
    assert ["requestId" in query for _, _, query, _ in service.writes] == [False, True, True]


def test_a_named_reservation_takes_the_alpha_only_without_a_queue(tpuctl):
    spec = "create t -t v5e-4 --topology 2x2 --reservation r --project demo --zone z-a"
    request, direct = (dry_run(tpuctl, f"{spec} {more}") for more in ("", "--no-queue"))
    name = "projects/demo/locations/z-a/reservations/r"
    assert (request["path"][:4], request["body"]["reservationName"]) == ("/v2/", name)
    assert direct["body"]["schedulingConfig"]["reservationName"] == name and "requestId" in direct["query"]
    assert direct["body"]["acceleratorConfig"] == {"type": "V5LITE_POD", "topology": "2x2"}
    assert "version v2 of the API" in tpuctl.fails(2, f"{spec} --no-queue --api-version v2")
