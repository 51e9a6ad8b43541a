"""`select-core -- COMMAND`, and the queue."""

import os
import shutil
import signal
import sqlite3
import sys
import time
from contextlib import closing

import pytest

from tests.support.command import wait_until
from tests.support.leases import CONTAINER, SELECT, all_free, needs_containers, running, states, status, waiting
from tests.support.racing import race

CLOSING = "import os; os.closerange(3, 4096); print('started', flush=True); os.read(0, 1)"
WAITING_FOR_ALL = "import os\ntry: os.wait()\nexcept OSError as error: print(error)"
# The attribute outlasts exec.
AS_SUBREAPER = (
    sys.executable,
    "-c",
    "import ctypes, os, sys; ctypes.CDLL(None).prctl(36, 1); os.execv(sys.argv[1], sys.argv[1:])",
)


def as_a_shells_job():
    """Ctrl-Z does nothing to an orphaned process group, or where it is ignored, and CI may give either."""
    os.setpgrp()
    signal.signal(signal.SIGTSTP, signal.SIG_DFL)


def stop(process, sent):
    process.send_signal(sent)
    os.waitpid(process.pid, os.WUNTRACED)


def test_streams_status_and_variables_are_the_commands_own(tpuctl):
    script = 'cat; echo "$TPU_VISIBLE_CHIPS ${MEGASCALE_X-unset} $KEPT $1" >&2; exit 42'
    env = {"TPU_VISIBLE_CHIPS": "0,1,2,3", "MEGASCALE_X": "stale", "KEPT": "kept"}
    result = tpuctl(f"{SELECT} -- sh -c", [script, "sh", "--help"], code=42, stdin=b"\xff\x00", env=env)
    assert (result.raw, result.err) == (b"\xff\x00", "0 unset kept --help\n")
    assert set(states(tpuctl)) == {"free"}


def test_signals_are_as_if_it_ran_alone(tpuctl):
    masks = ["grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"]
    assert tpuctl(f"{SELECT} --", masks).out == tpuctl.program(*masks).out
    job = running(tpuctl)
    job.terminate()
    assert job.wait(30) == -signal.SIGTERM


@pytest.mark.parametrize(
    "before",
    [(), AS_SUBREAPER, pytest.param(CONTAINER, marks=needs_containers)],
    ids=["as usual", "as a subreaper", "as pid 1"],
)
def test_the_job_has_no_child_that_it_did_not_start(tpuctl, before):
    job = tpuctl.start(f"{SELECT} --", [sys.executable, "-Ec", WAITING_FOR_ALL], before=before)
    assert job.wait(30) == 0 and "No child processes" in job.stdout.read()


def test_its_own_exit_codes_follow_timeout(tpuctl):
    tpuctl.write("plain", "echo no-shebang")
    tpuctl.fails(127, f"{SELECT} -- no-such-command")
    tpuctl.fails(126, f"{SELECT} -- ./plain")
    (tpuctl.folder / "plain").chmod(0o755)
    assert tpuctl(f"{SELECT} -- ./plain").out == "no-shebang\n"
    for options in ("--cores-per-replica 9", "--no-such-flag", "--ttl 5", "-o json"):
        tpuctl.fails(125, f"{SELECT} {options} -- true")
    tpuctl(f"{SELECT} --cores-per-replica 4 --no-wait")
    tpuctl.fails(124, f"{SELECT} --timeout 0.1 -- true")
    tpuctl.fails(127, f"{SELECT} -- no-such-command")


def test_sigkill_frees_the_chips_for_a_waiter(tpuctl):
    job = running(tpuctl, "--cores-per-replica 4")
    waiter = waiting(tpuctl, "-- echo next")
    job.kill()
    assert waiter.stdout.read() == "next\n"


def test_the_lease_follows_a_child_that_outlives_the_command(tpuctl):
    job = running(tpuctl, script="exec 3<&0; cat <&3 & echo started; echo $!")
    job.wait(30)
    (holder,) = status(tpuctl)["chips"][0]["holders"]
    assert (holder["pid"], holder["command"]) == (int(job.stdout.readline()), "cat")
    job.stdin.close()
    assert all_free(tpuctl)


@pytest.mark.parametrize(
    "before", [(), pytest.param(CONTAINER, marks=needs_containers)], ids=["here", "in a container"]
)
def test_a_job_that_closes_its_descriptors_keeps_its_lease(tpuctl, before):
    job = running(tpuctl, script=f'exec {sys.executable} -c "{CLOSING}"', before=before)
    assert tpuctl(SELECT).out == "1\n"
    job.kill()
    wait_until(lambda: states(tpuctl)[0] == "free")


@needs_containers
def test_holders_that_a_container_cannot_see_are_not_dead(tpuctl):
    running(tpuctl, script=f'exec {sys.executable} -c "{CLOSING}"')
    tpuctl(f"{SELECT} --owner {os.getpid()}")
    assert tpuctl.program(*CONTAINER, "tpuctl", *SELECT.split()).out == "2\n"
    assert tpuctl.program(*CONTAINER[:-1], "tpuctl", *SELECT.split()).out == "3\n"


def test_first_come_first_served(tpuctl):
    holder = running(tpuctl)
    whole = waiting(tpuctl, "--cores-per-replica 4 --label whole -- cat")
    small = [waiting(tpuctl, f"--cores-per-replica 3 -- sh -c echo>>{name}") for name in ("first", "second")]
    assert "earlier request" in tpuctl.fails(5, f"{SELECT} --no-wait")
    assert [request["label"] for request in status(tpuctl)["queue"]] == ["whole", None, None]
    assert "4 cores" in tpuctl("cores").out
    holder.stdin.close()
    wait_until(lambda: set(states(tpuctl)) == {"leased"})
    assert [chip["holders"][0]["label"] for chip in status(tpuctl)["chips"]] == ["whole"] * 4
    whole.stdin.close()
    assert [waiter.wait(30) for waiter in small] == [0, 0]
    assert (tpuctl.folder / "first").stat().st_mtime_ns <= (tpuctl.folder / "second").stat().st_mtime_ns


def test_a_waiter_for_one_core_holds_up_no_other(tpuctl):
    running(tpuctl)
    waiting(tpuctl, "--ordinal 0")
    assert tpuctl(f"{SELECT} --no-wait").out == "1\n"


@pytest.mark.parametrize(
    ("sent", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9), (signal.SIGSTOP, None), (None, 5)]
)
def test_a_waiter_that_leaves_or_stops_holds_up_nobody(tpuctl, sent, code):
    running(tpuctl)
    first, second = waiting(tpuctl, "--cores-per-replica 4"), waiting(tpuctl)
    if sent == signal.SIGSTOP:
        # Stopped inside a transaction it would keep the ledger locked, so the test has the lock at that moment.
        with closing(sqlite3.connect(tpuctl.folder / "state/ledger.sqlite", timeout=30)) as ledger:
            ledger.execute("BEGIN EXCLUSIVE")
            stop(first, sent)
    elif sent:
        first.send_signal(sent)
    else:
        tpuctl("release-core --request 2")
    assert second.stdout.read() == "1\n"
    assert (first.wait(30) if code else first.poll()) == code


def test_ctrl_z_during_a_write_leaves_the_ledger_unlocked(tpuctl):
    running(tpuctl)
    first = waiting(tpuctl, "--cores-per-replica 4", preexec_fn=as_a_shells_job)
    second = waiting(tpuctl, preexec_fn=as_a_shells_job)
    stop(second, signal.SIGTSTP)
    stop(first, signal.SIGTSTP)
    with closing(sqlite3.connect(tpuctl.folder / "state/ledger.sqlite", timeout=30)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM facts").fetchall()  # keeps the second waiter's grant from committing
        second.send_signal(signal.SIGCONT)
        wait_until((tpuctl.folder / "state/ledger.sqlite-journal").exists)
        second.send_signal(signal.SIGTSTP)
    assert os.WIFSTOPPED(os.waitpid(second.pid, os.WUNTRACED)[1])
    assert tpuctl(f"{SELECT} --no-wait").out == "2\n"
    second.send_signal(signal.SIGCONT)
    assert second.stdout.read() == "1\n"


@pytest.mark.parametrize("begin", ["BEGIN EXCLUSIVE", "BEGIN IMMEDIATE", "BEGIN"])
def test_ctrl_c_is_heard_while_another_process_has_the_ledger(tpuctl, begin):
    tpuctl(SELECT)
    with closing(sqlite3.connect(tpuctl.folder / "state/ledger.sqlite")) as other:
        other.execute(begin)
        other.execute("SELECT * FROM facts").fetchall()
        blocked = tpuctl.start(f"{SELECT} -v")
        assert any("sysfs" in line for line in blocked.stderr)
        time.sleep(0.3)
        blocked.send_signal(signal.SIGINT)
        assert blocked.wait(30) == 130
    assert tpuctl(SELECT).out == "1\n"


@pytest.mark.parametrize("prefix", ["", "env -u TPUCTL_REQUEST_ID"])
def test_a_job_does_not_wait_for_itself(tpuctl, prefix):
    result = tpuctl(f"{SELECT} --cores-per-replica 4 -- sh -c", [f"{prefix} tpuctl select-core; echo $?"])
    assert result.out == "5\n" and "itself" in result.err


@pytest.mark.skipif(not shutil.which("flock"), reason="needs flock")
def test_racing_and_killed_jobs_never_share_or_leak_a_chip(tpuctl):
    outcome = race(tpuctl, jobs=36, seed=1)
    assert (outcome["held_twice"], outcome["leaked"], outcome["failed"]) == ([], [], [])
    assert outcome["ran"] >= 24


def test_a_waiter_that_could_never_fit_under_our_config_still_keeps_its_turn(tpuctl):
    running(tpuctl)
    waiting(tpuctl, "--cores-per-replica 4")
    other_config = tpuctl.write("other.yaml", "host: {out_of_service: [3]}")
    assert "earlier request" in tpuctl.fails(5, f"{SELECT} --no-wait --config", other_config)
