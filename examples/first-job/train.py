"""Stands in for a training program: it counts steps, and outlives its TPU by keeping a checkpoint elsewhere.

$CHECKPOINTS is a folder that outlives the TPU, such as a mounted bucket. Without it, every start is from step 0.
"""

import argparse
import os
import signal
import sys
import time
from pathlib import Path


def save(checkpoint, step):
    """Under another name first, so that a power cut never leaves half a file."""
    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    partial = checkpoint.with_suffix(".partial")
    partial.write_text(f"{step}\n")
    partial.replace(checkpoint)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.5, help="for each step")
    options = parser.parse_args()

    # A preemption comes as SIGTERM. The step under way is finished first.
    signals = []
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))

    rank, workers = os.environ.get("TPUCTL_RANK", "0"), os.environ.get("TPUCTL_WORKERS", "1")
    print(f"rank {rank} of {workers}")
    folder = os.environ.get("CHECKPOINTS")
    checkpoint = Path(folder, f"rank-{rank}.step") if folder else None
    first = int(checkpoint.read_text()) if checkpoint and checkpoint.exists() else 0
    if first:
        print(f"resuming after step {first}")

    for step in range(first + 1, options.steps + 1):
        time.sleep(options.seconds)
        print(f"step {step} of {options.steps}")
        if checkpoint and (signals or step % 2 == 0):
            save(checkpoint, step)
        if signals:
            print(f"SIGTERM: {'saved' if checkpoint else 'stopped'} after step {step}")
            sys.exit(128 + signal.SIGTERM)

    Path("out").mkdir(exist_ok=True)
    resumed = f", resumed after step {first}" if first else ""
    Path("out/result.txt").write_text(f"rank {rank} of {workers} finished {options.steps} steps{resumed}\n")
    if checkpoint:
        checkpoint.unlink(missing_ok=True)  # so that the next job starts from step 0
    print("wrote out/result.txt")


if __name__ == "__main__":
    main()
