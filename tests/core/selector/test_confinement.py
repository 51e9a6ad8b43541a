"""What a job sees of its lease, wherever its host is. `make peers` runs the frameworks' own code on the same."""

import pytest

from tests.support.cloud import as_metadata_server
from tests.support.leases import take
from tests.support.situations import IN_MULTISLICE, JOB, evaluated, megascale, pod


def test_a_chip_of_a_pod_slice_is_a_slice_of_its_own(tpuctl):
    inherited = pod(JOB, 3, TPU_TOPOLOGY_WRAP="true,true,false", JAX_PROCESS_ID="7", **megascale(2, 1, "a"))
    inherited |= {"TPU_PROCESS_ADDRESSES_PATH": "/list", "JAX_COORDINATOR_BIND_ADDRESS": "[::]:1"}
    seen = evaluated(tpuctl, tpuctl("select-core -t v6e-16 -o env", env=inherited).out, **inherited)
    hardware = [seen[f"TPU_{name}"] for name in ("ACCELERATOR_TYPE", "TOPOLOGY", "TOPOLOGY_WRAP", "HOST_BOUNDS")]
    assert hardware == ["v6e-1", "1x1", "false,false,false", "1,1,1"]
    unchanged = {name for name, value in inherited.items() if seen.get(name) == value}
    assert unchanged == {"KUBERNETES_SERVICE_HOST", "TPU_SKIP_MDS_QUERY"}


@pytest.mark.parametrize(("inherited", "bounds", "topology"), [(None, "2,4,1", "2x4"), ("4,2,1", "4,2,1", "4x2")])
def test_eight_chips_are_left_to_the_framework_to_divide(tpuctl, inherited, bounds, topology):
    tpuctl.env["TPU_CHIPS_PER_HOST_BOUNDS"] = inherited
    lease = take(tpuctl, "-t v5e-8 --chips 8")
    assert {"TPU_VISIBLE_CHIPS", "TPU_PROCESS_PORT", "TPU_PROCESS_BOUNDS", "CLOUD_TPU_TASK_ID"} < set(lease["unset"])
    shown = [lease["env"][name] for name in ("TPU_CHIPS_PER_HOST_BOUNDS", "TPU_TOPOLOGY", "TPUCTL_CHIPS")]
    assert shown == [bounds, topology, "0,1,2,3,4,5,6,7"]


def test_dotenv_empties_a_frameworks_variable_only_if_it_is_inherited(tpuctl):
    variables = tpuctl("select-core -t v6e-8 --chips 8 -o dotenv", env={"TPU_PROCESS_PORT": "1"}).variables
    assert variables["TPU_PROCESS_PORT"] == "" and "TPU_VISIBLE_CHIPS" not in variables


def test_launch_settings_for_the_whole_slice_replace_those_that_a_lease_left(tpuctl, cloud):
    on_the_vm = as_metadata_server(cloud, IN_MULTISLICE)
    wanted = tpuctl("resolve --self-contained -o dotenv", env=on_the_vm).variables
    script = 'eval "$(tpuctl select-core -t v5p-16 -o env)"; eval "$(tpuctl resolve -o env)"'
    seen = evaluated(tpuctl, script, **on_the_vm)
    assert {name: seen[name] for name in wanted} == wanted and "TPU_VISIBLE_CHIPS" not in seen
