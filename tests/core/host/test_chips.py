"""Finding the chips of a made-up host."""

import os

import pytest

from tests.support.leases import SELECT, states, status, take
from tests.support.sysfs import add_chips

V5E_GROUPS = [3, 2, 4, 7, 1, 5, 6, 0]


@pytest.mark.parametrize(
    ("device", "subsystem", "groups", "generation", "cores", "visible"),
    [
        ("0x0063", "0x0", V5E_GROUPS, "v5e", 4, "3,2,4,7"),
        ("0x0027", "0x004e", [9, 8, 7, 6], "v2", 4, "0,1"),
        ("0x0027", "0x004f", [9, 8, 7, 6], "v3", 1, "0"),
        ("0x0076", "0x0", V5E_GROUPS, "tpu7x", 8, "0,1,2,3"),
    ],
)
def test_detection(tpuctl, device, subsystem, groups, generation, cores, visible):
    add_chips(tpuctl.folder / "sysroot", "0x0042", [20])  # Google's network card
    add_chips(tpuctl.folder / "sysroot", device, [21], vendor="0x8086")
    add_chips(tpuctl.folder / "sysroot", device, groups, subsystem)
    assert take(tpuctl, f"--cores-per-replica {cores}")["env"]["TPU_VISIBLE_CHIPS"] == visible
    assert status(tpuctl)["generation"] == generation
    assert "Leave out -t" in tpuctl.fails(2, SELECT)


def test_a_chip_that_is_open_elsewhere_is_not_granted(tpuctl):
    add_chips(tpuctl.folder / "sysroot", "0x0063", V5E_GROUPS)
    with open(tpuctl.folder / "sysroot/dev/vfio/3"):
        assert take(tpuctl, "")["chips"] == [1]
        assert status(tpuctl)["chips"][0]["opened_by"]["pid"] == os.getpid()
        assert str(os.getpid()) in tpuctl("cores").lines[2]
        waiter = tpuctl.start("select-core --ordinal 0")
        assert f"open in pid {os.getpid()}" in waiter.stderr.readline()
    assert waiter.stdout.read() == "0\n"


def test_the_config_overrides_the_host(tpuctl):
    tpuctl.configure("host: {chip_ids: [5, 6, 7, 8], bounds: {2: [2, 1, 1]}, out_of_service: [1]}")
    env = take(tpuctl, "-t v6e-4 --cores-per-replica 2")["env"]
    assert (env["TPU_VISIBLE_CHIPS"], env["TPU_CHIPS_PER_PROCESS_BOUNDS"]) == ("7,8", "2,1,1")
    assert states(tpuctl) == ["free", "out-of-service", "leased", "leased"]
    assert "out of service" in tpuctl.fails(8, "select-core --cores-per-replica 4")


def test_a_server_may_share_the_chips_that_it_has_open(tpuctl):
    add_chips(tpuctl.folder / "sysroot", "0x0063", V5E_GROUPS)
    with open(tpuctl.folder / "sysroot/dev/vfio/3"):
        assert take(tpuctl, "--shared")["chips"] == [0]


def test_a_host_that_has_lost_a_chip(tpuctl):
    add_chips(tpuctl.folder / "sysroot", "0x0062", range(3))
    assert "warning: sysfs shows a v5p host of 3 chips, but no such host is made" in tpuctl("cores").err
    add_chips(tpuctl.folder / "sysroot", "0x0062", [3])
    assert tpuctl("cores").err == ""


@pytest.mark.parametrize(("device", "name"), [("0x0083", "TPU 8i"), ("0x007c", "TPU 8t")])
def test_a_generation_that_is_not_known_yet(tpuctl, device, name):
    add_chips(tpuctl.folder / "sysroot", device, range(4))
    assert f"{name} chips, a generation that tpuctl does not know yet" in tpuctl.fails(3, "select-core")
    assert f"warning: this machine has {name}" in tpuctl(SELECT).err


def test_releasing_a_chip_that_is_still_open_says_who_has_it(tpuctl):
    add_chips(tpuctl.folder / "sysroot", "0x0063", V5E_GROUPS)
    take(tpuctl, "--chips 2"), take(tpuctl, "")
    with open(tpuctl.folder / "sysroot/dev/vfio/2"):
        assert tpuctl("release-core --request 2").err == ""
        for options in ("--request 1", "--ordinal 1"):
            assert f"chip 1 is still open in pid {os.getpid()} (" in tpuctl(f"release-core {options}").err
