"""Real processes racing for chips while some are killed. Each job proves with file locks that its chips are its own."""

import random
import signal
import time

# flock(1) on a file for each chip: a second holder fails at once, and leaves a mark.
_JOB = """
descriptor=3
for chip in $(echo "$TPU_VISIBLE_CHIPS" | tr , ' '); do
  eval "exec $descriptor>chip$chip"
  flock -n $descriptor || echo "$chip" >> collisions
  descriptor=$((descriptor + 1))
done
echo ran >> runs
exec sleep "$1"
"""


def race(tpuctl, jobs, seed):
    """What went wrong, if anything, and how many jobs ran and were killed."""
    chance = random.Random(seed)
    processes = []
    for _ in range(jobs):
        cores, seconds = chance.choice([1, 1, 1, 2, 3, 4]), f"{chance.uniform(0, 0.06):.3f}"
        processes.append(
            tpuctl.start(f"select-core -t v6e-8 --cores-per-replica {cores} -- sh -c", [_JOB, "job", seconds])
        )
    victims = chance.sample(processes, jobs // 3)
    for victim in victims:
        time.sleep(chance.uniform(0, 0.25))
        victim.send_signal(signal.SIGKILL)
    codes = [process.wait(600) for process in processes]
    status = tpuctl("cores -t v6e-8 -o json").json
    collisions = tpuctl.folder / "collisions"
    return {
        "held_twice": collisions.read_text().split() if collisions.exists() else [],
        "leaked": [chip["chip"] for chip in status["chips"] if chip["state"] != "free"] + status["queue"],
        "failed": [code for code, process in zip(codes, processes, strict=True) if code and process not in victims],
        "ran": len((tpuctl.folder / "runs").read_text().split()),
        "killed": codes.count(-signal.SIGKILL),
    }
