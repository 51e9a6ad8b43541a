"""Real gcloud reads the fake Compute Engine, and what it saves gives what the API gives."""

import pytest

from tests.support.cloud import ZONE
from tests.support.compute import REGION, Group, vm
from tests.support.peers import GCLOUD, gcloud_at

pytestmark = pytest.mark.skipif(not GCLOUD, reason="needs gcloud")


@pytest.fixture
def gcloud(tpuctl, cloud):
    def save(name, arguments):
        result = tpuctl.program(GCLOUD, "compute", *arguments.split(), "--project=demo", env=gcloud_at(cloud))
        assert result.code == 0, result.err
        return tpuctl.write(name, result.raw)

    return save


@pytest.mark.parametrize("kind", ["json", "yaml"])
@pytest.mark.parametrize(
    ("scope", "option"), [(f"zones/{ZONE}", f"--zone={ZONE}"), (f"regions/{REGION}", f"--region={REGION}")]
)
def test_a_group(tpuctl, compute, gcloud, kind, scope, option):
    compute.page_size = 3
    compute.add(Group("train", scope=scope))
    compute.add(vm("cpu", machine="e2-medium"))
    gcloud("vms", f"instances list --format={kind}")
    gcloud("group", f"instance-groups managed describe train {option} --format={kind}")
    gcloud("members", f"instance-groups managed list-instances train {option} --format={kind}")
    live = tpuctl("resolve train -o json").raw
    assert tpuctl("resolve --from vms --from group -o json").raw == live
    assert tpuctl("resolve train --from members --from vms --from group -o json").raw == live


def test_a_vm_and_gclouds_tables(tpuctl, compute, gcloud):
    compute.add(vm("one"))
    gcloud("described", f"instances describe one --zone={ZONE}")
    assert tpuctl("resolve --from described -o json").raw == tpuctl("resolve one -o json").raw
    gcloud("table", "instances list")
    assert "--format=json" in tpuctl.fails(2, "resolve --from table")
