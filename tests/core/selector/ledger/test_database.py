"""A ledger that is aged or deleted under live leases."""

import fcntl
import os
import shutil
import time

import pytest

from tests.support.leases import SELECT, running, status, take, waiting


def test_a_deleted_ledger_keeps_every_lease_its_queue_and_its_ids(tpuctl):
    job = running(tpuctl)
    for options in (f"--owner {os.getpid()}", "--ttl 1h", "--label café"):
        tpuctl(f"{SELECT} {options}")
    (tpuctl.folder / "state/ledger.sqlite").unlink()
    assert "made again from its copy" in tpuctl.fails(5, "select-core --no-wait")
    waiter = waiting(tpuctl)
    (tpuctl.folder / "state/ledger.sqlite").unlink()
    job.stdin.close()
    assert waiter.stdout.read() == "0\n"
    assert [chip["holders"][0]["request_id"] for chip in status(tpuctl)["chips"]] == [5, 2, 3, 4]


def test_with_its_copy_gone_too_nothing_is_granted_under_a_job(tpuctl):
    running(tpuctl)
    for name in ("ledger.sqlite", "ledger.spare"):
        (tpuctl.folder / "state" / name).unlink()
    assert "deleted while jobs held leases" in tpuctl.fails(1, SELECT)


@pytest.mark.parametrize("damage", [(b"first", b"other"), (b"(1,", b"(2,"), (b")])", b""), (b"first", b"\xff")])
def test_a_damaged_copy_is_an_error_and_never_a_grant(tpuctl, damage):
    tpuctl(f"{SELECT} --label first")
    spare = tpuctl.folder / "state/ledger.spare"
    spare.write_bytes(spare.read_bytes().replace(*damage))
    (tpuctl.folder / "state/ledger.sqlite").unlink()
    assert "ledger.spare is damaged" in tpuctl.fails(1, SELECT)


def test_a_job_keeps_a_lock_on_the_folder(tpuctl):
    running(tpuctl)
    folder = os.open(tpuctl.folder / "state", os.O_RDONLY)
    with pytest.raises(BlockingIOError):
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    os.close(folder)


@pytest.mark.skipif(not shutil.which("systemd-tmpfiles"), reason="needs systemd-tmpfiles")
def test_the_cleaner_spares_a_lease_that_no_process_guards(tpuctl):
    tpuctl.env["TPUCTL_STATE_DIR"] = str(tpuctl.folder / "tmp/tpuctl")
    tpuctl(SELECT)
    litter = tpuctl.write("tmp/tpuctl/litter", "")
    rule = tpuctl.write("tmp.conf", f"d {tpuctl.folder}/tmp - - - 1ms")
    time.sleep(0.05)
    assert tpuctl.program("systemd-tmpfiles", "--clean", rule).code == 0
    assert not litter.exists() and (tpuctl.folder / "tmp/tpuctl/ledger.sqlite").exists()
    assert take(tpuctl, "")["chips"] == [1]
