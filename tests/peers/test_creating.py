"""Real gcloud and tpuctl ask the same fake for the same things, and each can use what the other made."""

import pytest

from tests.support.cloud import ZONE
from tests.support.command import recorded
from tests.support.gcloud_requests import NOT_OFFERED, as_our_arguments, comparable
from tests.support.peers import GCLOUD, gcloud_at

pytestmark = pytest.mark.skipif(not GCLOUD, reason="needs gcloud")
QUEUED = "compute tpus queued-resources create q --runtime-version=v2-alpha-tpuv5"
PLACE = [f"--zone={ZONE}", "--project=demo", "--quiet"]
COMMANDS = [
    *(row["args"] for row in recorded("gcloud_requests.jsonl") if "create" in row["args"]),
    # Some that were not recorded.
    [*f"{QUEUED} --node-id=t --type=v4 --topology=4x4x8 --subnetwork=sub".split(), *PLACE],
    [*f"{QUEUED} --node-count=3 --node-prefix=q --accelerator-type=v5p-32 --spot --labels=a=b".split(), *PLACE],
    [*f"alpha {QUEUED} --node-id=t --type=v5p --topology=4x4x8 --reserved".split(), *PLACE],
    [*f"alpha {QUEUED} --node-id=t --type=v5litepod --topology=2x4 --internal-ips".split(), *PLACE],
]


def gcloud(tpuctl, cloud, words):
    result = tpuctl.program(GCLOUD, *words, env=gcloud_at(cloud))
    assert result.code == 0, result.err
    return result


@pytest.mark.parametrize("theirs", [words for words in COMMANDS if not set(NOT_OFFERED) & set(words)], ids=" ".join)
def test_the_same_requests(tpuctl, cloud, service, theirs):
    ours = as_our_arguments(theirs)
    tpuctl(ours, "--wait")
    tpuctl("delete q --yes")
    gcloud(tpuctl, cloud, theirs)
    kind, _, name = theirs[theirs.index("create") - 1 :][:3]
    tpuctl(["create", name, *ours[2:]])  # which finds that gcloud's matches
    gcloud(tpuctl, cloud, ["compute", "tpus", kind, "delete", name, *PLACE, *["--force"] * (kind != "tpu-vm")])
    our_create, our_delete, their_create, their_delete = (comparable(*write) for write in service.writes)
    assert our_create == their_create and service.states() == {}
    assert our_delete == (their_delete[0], f"{their_delete[1].rpartition('/')[0]}/q", *their_delete[2:])


def test_gcloud_lists_what_tpuctl_made(tpuctl, cloud, service):
    tpuctl("create train -t v6e-16 --spot --slices 2 --wait")
    for kind, names in {"queued-resources": ["train"], "tpu-vm": ["train-0", "train-1"]}.items():
        listed = gcloud(tpuctl, cloud, ["compute", "tpus", kind, "list", "--format=json", *PLACE]).json
        assert sorted(each["name"].rpartition("/")[2] for each in listed) == names
