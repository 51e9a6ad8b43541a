"""A job's output on its worker: whole, bounded, and never in the job's way."""

import os
import re
from datetime import datetime

import pytest

from tests.support.command import wait_until
from tests.support.workers import bash, by_rank

FILL = "cat /dev/zero > ~/filler 2> /dev/null"
LINES = "seq -f %099.0f"  # of 100 bytes each


def test_every_byte_arrives_whether_it_trickles_or_pours(tpuctl, pod):
    content = bytes(range(256)) + b"\0\0\1\x7f\1\1\xc3" + os.urandom(3 << 20)
    (pod.workers[0].home / "content").write_bytes(content)
    line = "for n in $(seq 0 262); do dd if=content bs=1 skip=$n count=1 status=none; done; tail -c +264 content"
    tpuctl("run train --workers 0 --show none --log-dir logs", bash(line))
    assert (tpuctl.folder / "logs/0.log").read_bytes() == content


def test_a_job_may_reopen_its_output(tpuctl, pod):
    assert tpuctl("run train --workers 0", bash("echo a; echo b > /dev/stdout")).lines == ["[0] a", "[0] b"]


def test_the_newest_is_kept_within_a_part_of_the_disk_and_the_gap_is_marked(tpuctl, pod):
    pod.give_small_disk(0, "16m")
    tpuctl("run train --workers 0 --detach", bash(f"{LINES} 120000 && head -c 11m /dev/zero > result"))
    tpuctl("logs train --follow --tail 0")
    result = tpuctl("logs train")
    first, *_ = kept = [int(line[4:]) for line in result.lines]
    assert kept == list(range(first, 120001)) and 1e6 < 100 * len(kept) < 4 << 20
    assert f"[0] tpuctl: at least {100 * (first - 1)} bytes of standard output were not kept here" in result.err


def test_its_own_client_misses_nothing_of_more_than_is_kept(tpuctl, pod):
    pod.give_small_disk(0, "12m")
    result = tpuctl(f"run train --workers 0 -- {LINES} 80000")
    assert (result.err, len(result.raw), result.raw[-7:]) == ("", 104 * 80000, b"080000\n")


def test_a_job_runs_and_is_read_on_a_full_disk(tpuctl, pod):
    pod.give_small_disk(0, "1m")
    assert tpuctl("run train --workers 0", bash(f"echo before; {FILL}; seq 3 >&2; echo after")).lines == [
        "[0] before",
        "[0] after",
    ]
    tpuctl("run train --workers 0 --detach", bash("seq 5000; exit 3"))
    result = tpuctl("logs train --follow", code=9)
    assert by_rank(result.out)[0] == list(map(str, range(1, 5001)))
    assert [job["state"] for job in tpuctl("jobs train -o json").json["jobs"]] == ["failed", "succeeded"]


def test_a_disk_that_fills_under_much_output_costs_the_job_nothing_and_the_loss_is_marked(tpuctl, pod):
    pod.give_small_disk(0, "200k")
    result = tpuctl(f"run train --workers 0 -- {LINES} 20000")
    kept = [int(line[4:]) for line in result.lines]
    assert kept == sorted(set(kept)) and kept[-1] == 20000 and len(kept) > 19000
    assert all(len(line) == 103 for line in result.lines) and "were not kept here" in result.err


@pytest.mark.parametrize(
    ("also", "code", "said"), [("", 9, "reached the time limit"), ("/dev/shm", 7, "not written down")]
)
def test_a_time_limit_on_a_full_disk_is_never_a_success(tpuctl, pod, also, code, said):
    pod.give_small_disk(0, "1m")
    if also:
        pod.give_small_disk(0, "4k", also)
    line = f"trap 'exit 0' TERM; {FILL}; {'cat /dev/zero > /dev/shm/filler;' * bool(also)} sleep 300 & wait"
    tpuctl("run train --workers 0 --detach --time-limit 1", bash(line))
    assert said in tpuctl("logs train --follow", code=code).err and pod.count("sleep 300") == 0


def test_a_job_that_can_have_no_record_is_started_nowhere(tpuctl, pod):
    (pod.workers[1].home / ".tpuctl").touch()
    assert sorted(tpuctl("run train -- echo ok").lines) == ["[0] ok", "[1] ok"]
    pod.close_shared_connections()
    pod.give_small_disk(1, "4k,ro", "/dev/shm")
    for options in ("", "--detach"):
        assert "could not be started on rank 1" in tpuctl.fails(9, f"run train {options} -- sleep 300")
        wait_until(lambda: pod.count("sleep 300") == 0)


@pytest.mark.parametrize("count", [0, 1, 3, 6000, 10**12])
def test_the_tail(tpuctl, pod, count):
    tpuctl("run train --workers 0 --show none", bash(f"{LINES} 12000; echo a >&2; printf b >&2"))
    result = tpuctl(f"logs train --tail {count}")
    assert [int(line[4:]) for line in result.lines] == list(range(max(1, 12001 - count), 12001))
    assert by_rank(result.err).get(0, []) == ["a", "b"][max(0, 2 - count) :]


def test_a_timestamp_is_the_time_of_writing(tpuctl, pod):
    tpuctl("run train --workers 0", bash("date +%s.%N; seq 300; sleep 1; date +%s.%N >&2; sleep 0.6; date +%s.%N"))
    result = tpuctl("logs train --timestamps")
    lines = by_rank(result.out)[0]
    assert len(lines) == 302 and all(re.match(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z \d", line) for line in lines)
    for stamp, written in map(str.split, [lines[0], *by_rank(result.err)[0], lines[-1]]):
        assert -0.002 < datetime.fromisoformat(stamp.replace("Z", "+00:00")).timestamp() - float(written) < 0.55


def test_old_jobs_are_pruned_and_quick_ones_push_out_no_other(tpuctl, pod):
    kept = tpuctl("run train --workers 0 --detach -- echo kept").out.strip()
    tpuctl("run train --workers 0 -- true")
    (folder,) = pod.workers[0].home.glob(".tpuctl/v2/*/jobs")
    (quick,) = (path.stem for path in wait_until(lambda: list(folder.glob("*.quick"))))

    def copy(job, name):
        for file in list(folder.glob(f"{job}.*")):
            (folder / file.name.replace(job, name)).write_text(file.read_text().replace(job, name))

    for number in range(45):
        copy(quick, f"3-{number}")
    tpuctl("run train --workers 0 -- true")
    wait_until(lambda: len(list(folder.glob("*.record"))) <= 22)
    assert tpuctl(f"logs train --job {kept}").out == "[0] kept\n"
    for number in range(205):
        copy(kept, f"1-{number:03}")
    # Claiming 600 MB for each of two jobs is quicker than writing it.
    du = pod.workers[0].folder / "bin/du"
    du.write_text("#!/bin/sh\ncase $3 in *1-20[34].*) echo 600000 x;; *) echo 1 x;; esac\n")
    du.chmod(0o755)
    tpuctl("run train --workers 0 --detach -- true")
    wait_until(lambda: not (folder / "1-000.record").exists())
    assert tpuctl("logs train --job 1-204").out == "[0] kept\n"
    pruned = tpuctl("logs train --job 1-203")
    assert pruned.out == "" and "has been deleted, to make room" in pruned.err and "succeeded" in pruned.err
