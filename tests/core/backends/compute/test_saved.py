"""What gcloud saved of Compute Engine."""

import pytest
import yaml

from tests.support.cloud import node
from tests.support.compute import SECRET, Group, vm
from tpuctl import core


@pytest.fixture
def resolve(tpuctl):
    def from_files(*documents, names=(), **query):
        paths = [tpuctl.write(f"{number}.json", document) for number, document in enumerate(documents)]
        return core.resolve(core.TpuQuery(names=names, from_file=paths, **query))

    return from_files


def test_several_files_give_what_the_api_gives(tpuctl, compute):
    group = compute.add(Group("train", metadata={"startup-script": f"{SECRET} [TpuDevice(id=0, coords=(0,0,0))]"}))
    tpuctl.write("vms.yaml", yaml.safe_dump_all([vm("cpu", machine="e2-medium"), *group.vms], explicit_start=True))
    tpuctl.write("group.json", group.manager)
    saved = tpuctl("resolve --from vms.yaml --from group.json -o json")
    assert saved.raw == tpuctl("resolve train -o json").raw and SECRET not in saved.out + saved.err
    assert "16 chips" in tpuctl("assign train --from - --from vms.yaml", stdin=yaml.safe_dump(group.manager)).out
    assert "managed describe train" in tpuctl.fails(2, "assign --from vms.yaml")
    assert "standard input once" in tpuctl.fails(2, "resolve --from - --from -")


def test_vms_alone_are_enough_where_they_leave_no_doubt(resolve):
    told, whole_hosts = Group("told"), Group("fleet", 2, None, machine="ct6e-standard-8t")
    told.tell("tpu-env", ["TOPOLOGY: '4x4'"] * 4)
    vms = [*told.vms, *whole_hosts.vms, vm("one"), *Group("gke-pool", metadata={"kube-labels": ""}).vms]
    assert [len(tpu.workers) for tpu in resolve(vms).slices] == [4, 1, 1, 1]
    assert resolve(vms, [node("a")], names=["one", "a"]).addresses() == ["10.0.0.9", "10.0.0.9", "10.0.0.2"]
    assert (
        resolve({"kind": "compute#instanceList", "items": vms}, names=told.manager["selfLink"]).slices[0].name == "told"
    )


def test_the_members_and_the_policy_stand_in_for_metadata_and_status(resolve):
    group = Group("train")
    del group.status["appliedAcceleratorTopologies"]
    vms = [{key: value for key, value in each.items() if key not in ("metadata", "kind")} for each in group.vms]
    assert resolve(vms, group.manager, group.members, group.policy).slices[0].topology == "4x4"


GROUP = Group("train")


@pytest.mark.parametrize(
    ("documents", "error", "words"),
    [
        ([GROUP.manager], core.InputError, "none of its TPU VMs"),
        ([vm("one"), ""], core.InputError, "1.json is empty"),
        ([GROUP.vms[:3], GROUP.manager], core.NotReadyError, "3 of 4"),
        ([GROUP.vms, GROUP.members], core.InputError, "does not say which"),
        ([vm("one", status="TERMINATED")], core.GoneError, "TERMINATED"),
        ([vm("one", machine="e2-medium")], core.InputError, "no TPU"),
        ([vm("one", metadata={"kube-labels": ""})], core.InputError, "belongs to GKE"),
        ([vm("one", "10.0.0.999")], core.InputError, "networkIP"),
        ([vm("one$(touch marker)")], core.InputError, "the name of a VM"),
        ([vm("one") | {"metadata": {"items": [SECRET]}}], core.InputError, "metadata is not a list"),
        ([vm("one") | {"networkInterfaces": {"a": SECRET}}], core.InputError, "not a mapping"),
        ([{"kind": "compute#instanceList", "items": [vm("one")], "nextPageToken": "x"}], core.InputError, "only part"),
    ],
    ids=range(12),
)
def test_files_that_will_not_do(resolve, documents, error, words):
    with pytest.raises(error, match=words) as caught:
        resolve(*documents)
    assert SECRET not in str(caught.value)
