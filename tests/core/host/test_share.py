"""Only our share of a host is granted."""

import pytest

from tests.support.leases import states, status, take, waiting
from tests.support.sysfs import add_chips

VISIBLE = "printenv TPU_VISIBLE_CHIPS"


@pytest.fixture(autouse=True)
def host(tpuctl):
    add_chips(tpuctl.folder / "sysroot", "0x006f", [1, 0, 3, 2])


def test_a_container_with_some_of_the_device_nodes(tpuctl):
    for group in (0, 1):
        (tpuctl.folder / f"sysroot/dev/vfio/{group}").unlink()
    assert states(tpuctl) == ["unavailable", "unavailable", "free", "free"]
    assert f"chip 0 is not granted here: no device node {tpuctl.folder}/sysroot/dev/vfio/1" in tpuctl("cores").lines
    assert "no device node" in tpuctl.fails(8, "select-core --chips 4")
    assert [take(tpuctl, options)["chips"] for options in ("", "--shared")] == [[2], [3]]


@pytest.mark.parametrize("name", ["TPU_VISIBLE_CHIPS", "TPU_VISIBLE_DEVICES"])
def test_chips_that_somebody_else_named(tpuctl, name):
    tpuctl.env[name] = " 2, 3"
    assert [chip["reason"] for chip in status(tpuctl)["chips"]] == [f"outside {name}=2,3"] * 2 + [None] * 2
    assert f"(outside {name}=2,3: chip 0, 1)" in tpuctl.fails(8, "select-core --ordinal 0")
    # The job's own variable is no limit, but the one that it replaced still is.
    script = f"{VISIBLE}; tpuctl select-core -- sh -c '{VISIBLE}; tpuctl select-core'; echo $?"
    assert tpuctl("select-core -- sh -c", [script]).lines == ["3", "2", "5"]


def test_chips_that_a_launcher_named_inside_a_lease(tpuctl):
    script = f"TPU_VISIBLE_CHIPS=2 tpuctl select-core --within-lease -- {VISIBLE}"
    assert tpuctl("select-core --chips 4 -- sh -c", [script]).out == "2\n"


def test_a_waiter_reserves_only_its_own_share(tpuctl):
    theirs = {"TPU_VISIBLE_CHIPS": "2,3"}
    tpuctl("select-core --chips 2", env=theirs)
    waiting(tpuctl, env=theirs)
    assert take(tpuctl, "")["chips"] == [0]


def test_a_list_that_makes_no_sense_or_names_no_chip_of_ours(tpuctl):
    assert "TPU_VISIBLE_CHIPS is 'all'" in tpuctl.fails(2, "select-core", env={"TPU_VISIBLE_CHIPS": "all"})
    assert "TPU_VISIBLE_CHIPS=9" in tpuctl.fails(8, "select-core", env={"TPU_VISIBLE_CHIPS": "9"})
    assert tpuctl("select-core", env={"TPU_VISIBLE_CHIPS": ""}).out == "0\n"
