"""Requests from those who already hold a lease: dividing it, and never waiting for it."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.leases import SELECT, all_free, running, status, take, waiting
from tests.support.sysfs import add_chips
from tpuctl.core import CoreRequest, Cores, NotReadyError

OWNED = f"--owner {os.getpid()}"


def lease_variables(tpuctl, options):
    return take(tpuctl, f"-t v6e-4 {options}")["env"]


def test_an_owner_waits_for_others_but_not_for_itself(tpuctl):
    tpuctl(f"{SELECT} {OWNED}")
    assert "itself" in tpuctl.fails(5, f"{SELECT} {OWNED} --chips 4")
    other = running(tpuctl, "--chips 2")
    waiter = waiting(tpuctl, f"{OWNED} --chips 2")
    other.stdin.close()
    assert waiter.stdout.read() == "2\n"
    waiting(tpuctl, "--chips 4 -- true")
    assert "itself" in tpuctl.fails(5, f"{SELECT} {OWNED}")


def test_a_script_does_not_wait_for_itself_but_its_background_jobs_may(tpuctl):
    script = f"""
    tpuctl {SELECT} --owner $$ --chips 2
    tpuctl select-core --chips 4 -- true; echo $?
    mkfifo said; tpuctl select-core --chips 4 -- echo whole 2> said &
    read waiting < said
    tpuctl select-core -- true; echo $?
    tpuctl release-core --request 1; wait
    """
    result = tpuctl.program("sh", "-c", script)
    assert result.lines == ["0", "124", "124", "whole"] and result.err.count("This script holds request 1") == 2


def test_two_owners_do_not_wait_for_each_other(tpuctl):
    owners = [os.getpid(), tpuctl.start_program("cat").pid]
    for chip, owner in enumerate(owners):
        tpuctl(f"{SELECT} --owner {owner} --ordinal {chip}")
    waiting(tpuctl, f"--owner {owners[0]} --ordinal 1")
    assert "itself" in tpuctl.fails(5, f"{SELECT} --owner {owners[1]} --ordinal 0")


def test_a_block_does_not_wait_for_the_one_around_it_but_another_thread_does():
    def in_a_block(on_wait):
        with Cores().lease(CoreRequest(chips=4), on_wait) as lease:
            return lease.chips

    is_waiting = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        with Cores("v6e-4").lease():
            with Cores().lease() as inner:
                assert inner.chips == (1,)
            with pytest.raises(NotReadyError) as refused:
                in_a_block(None)
            other = thread.submit(in_a_block, lambda message: is_waiting.set())
            assert "itself" in refused.value.hint and is_waiting.wait(30)
            with pytest.raises(NotReadyError, match="earlier request"):
                Cores().acquire()
        assert other.result(30) == (0, 1, 2, 3)


def test_a_process_does_not_wait_for_a_chip_that_it_has_open(tpuctl):
    add_chips(tpuctl.folder / "sysroot", "0x006f", range(4))
    with open(tpuctl.folder / "sysroot/dev/vfio/0"), pytest.raises(NotReadyError, match=f"open in pid {os.getpid()}"):
        Cores().acquire(CoreRequest(chips=4))
    script = "exec 3< sysroot/dev/vfio/0; tpuctl select-core --within-lease 3<&-; echo $?"
    assert tpuctl("select-core -- sh -c", [script]).out == "5\n"


def test_parts_of_a_lease_wait_for_each_other_and_for_nobody_outside(tpuctl):
    inside = lease_variables(tpuctl, "--chips 2 --ordinal 2")
    outsider = waiting(tpuctl, "--chips 4")
    parts = [running(tpuctl, "--within-lease", env=inside) for _ in range(2)]
    third = waiting(tpuctl, "--within-lease -- printenv TPU_VISIBLE_CHIPS", env=inside)
    assert [(each["request_id"], each["within"]) for each in status(tpuctl)["chips"][3]["holders"]] == [
        (1, None),
        (4, 1),
    ]
    assert "4 in 1" in tpuctl("cores").out
    parts[1].stdin.close()
    assert third.stdout.read() == "3\n"
    assert "request 1" in tpuctl.fails(8, "select-core --within-lease --chips 4", env=inside)
    orphan = waiting(tpuctl, "--within-lease --chips 2", env=inside)
    tpuctl("release-core --request 1")
    assert orphan.wait(30) == 5 and outsider.poll() is None  # a part keeps its chip after the whole has ended
    parts[0].stdin.close()
    assert outsider.stdout.read() == "0\n"


def test_a_part_can_be_divided_again_in_the_jobs_own_folder(tpuctl):
    inner = "tpuctl select-core --within-lease"
    command = f"--chips 4 --ordinal 4 --state-dir other -- {inner} --chips 2 --ordinal 6 -- {inner} --"
    assert tpuctl(f"select-core -t v6e-8 {command} printenv TPU_VISIBLE_CHIPS").out == "6\n"


def test_a_job_whose_variables_were_cleared_still_finds_its_lease(tpuctl):
    cleared = "env -u TPUCTL_REQUEST_ID -u TPUCTL_LEDGER"
    assert tpuctl(f"{SELECT} --ordinal 3 -- {cleared} tpuctl select-core --within-lease --ttl 0.01").out == "3\n"
    assert all_free(tpuctl)


def test_a_block_is_divided_by_the_blocks_inside_it():
    cores, part = Cores("v6e-4"), CoreRequest(within_lease=True)
    with cores.lease(CoreRequest(chips=2, ordinal=2)), cores.lease(part) as lease:
        assert lease.chips == (2,)
