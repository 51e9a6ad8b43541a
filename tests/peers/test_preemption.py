"""A real JAX program that saves with Orbax on a preemption's SIGTERM and exits 0, as Orbax's guide and MaxText do."""

import json
import signal
import socket

import pytest

from tests.support.command import wait_until
from tests.support.peers import OFFLINE, installed_version, python_of
from tests.support.worker_metadata import PREEMPTED

STEPS = 90
TRAIN = f"""
import os, sys, time
import jax, jax.numpy as jnp, numpy, orbax.checkpoint as ocp
from jax.sharding import NamedSharding, PartitionSpec

jax.distributed.initialize(
    os.environ["JAX_COORDINATOR_ADDRESS"],
    int(os.environ["JAX_NUM_PROCESSES"]),
    int(os.environ["JAX_PROCESS_ID"]),
    cluster_detection_method="deactivate",
    coordinator_bind_address=os.environ["JAX_COORDINATOR_ADDRESS"],
)
sharding = NamedSharding(jax.sharding.Mesh(numpy.array(jax.devices()), ("data",)), PartitionSpec("data"))
state = {{"sums": jax.jit(lambda: jnp.zeros(2), out_shardings=sharding)()}}
update, total = jax.jit(lambda sums, step: sums + step), jax.jit(jnp.sum)
manager = ocp.CheckpointManager(sys.argv[1], options=ocp.CheckpointManagerOptions(save_interval_steps=1000))
if (latest := manager.latest_step()) is not None:
    state = manager.restore(latest, args=ocp.args.StandardRestore(state))
for step in range(0 if latest is None else latest + 1, {STEPS} + 1):
    state = {{"sums": update(state["sums"], step)}}
    print("step", step, int(total(state["sums"])))
    time.sleep(0.1)
    manager.save(step, args=ocp.args.StandardSave(state))
    if manager.reached_preemption(step):
        manager.wait_until_finished()
        print("saved", step)
        sys.exit(0)
manager.close()
"""


@pytest.mark.skipif(installed_version("orbax", "orbax-checkpoint") is None, reason="Orbax is pinned for Python 3.12")
def test_it_is_preempted_twice_and_reaches_its_last_step(tpuctl, pod, service):
    service.describe = lambda node: {"networkEndpoints": [{"ipAddress": worker.address} for worker in pod.workers]}
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # One path for both ranks, as real workers would have. With a copy in each home, the first collective hangs.
    script = tpuctl.write("train.py", TRAIN)
    job = tpuctl.start(
        f"run train --create -t v5p-16 --spot --delete-after --report report.json --coordinator-port {port}",
        [f"--env={name}={value}" for name, value in OFFLINE.items()],
        ["--", python_of("orbax"), script, tpuctl.folder / "checkpoints"],
        stderr=(tpuctl.folder / "errors").open("w"),
    )
    steps, saved, noticed = [], [], {10: 1, 45: 0}  # the rank that is preempted, by step
    for line in job.stdout:
        rank, kind, *numbers = line.split()
        if (rank, kind) == ("[0]", "step"):
            steps.append(tuple(map(int, numbers)))
            if (preempted := noticed.pop(steps[-1][0], None)) is not None:
                pod.workers[preempted].metadata |= PREEMPTED
                pod.signal_job(preempted, signal.SIGTERM)
        elif kind == "saved" and len(saved := [*saved, rank]) % 2 == 0:
            _preempt(tpuctl, pod, service, len(saved) // 2)
    assert job.wait() == 0, (tpuctl.folder / "errors").read_text()[-3000:]
    # No step is lost or done twice, and the state is that of a run that nothing interrupted.
    assert steps == [(step, step * (step + 1)) for step in range(STEPS + 1)]
    report = json.loads((tpuctl.folder / "report.json").read_text())
    assert (report["preemptions"], report["attempts"], service.states()) == (2, 3, {})


def _preempt(tpuctl, pod, service, count):
    """The machines go once both ranks have exited 0, and only then does the API say so."""
    wait_until(lambda: (tpuctl.folder / "errors").read_text().count("has not reported the preemption") == count)
    for rank in (0, 1):
        pod.reboot(rank)
    service.preempt(service.find("train", "nodes"))
