"""Several real JAX processes on CPUs, joined on loopback."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

from tests.support.peers import OFFLINE, OURS

# A script's start, with the variables that `tpuctl run` would set.
JOIN = """
import json, os, sys, time
import jax, numpy
me = int(os.environ["JAX_PROCESS_ID"])
jax.distributed.initialize(num_processes=int(os.environ["JAX_NUM_PROCESSES"]), process_id=me)
"""


def on_each_process(tpuctl, words, processes, devices_each):
    """Each one's result."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    shared = OFFLINE | OURS | {"JAX_NUM_PROCESSES": str(processes), "JAX_NUM_CPU_DEVICES": str(devices_each)}
    shared |= {"JAX_COORDINATOR_ADDRESS": address, "JAX_COORDINATOR_BIND_ADDRESS": address, "https_proxy": None}

    def run(number):
        return tpuctl.program(*words, env=shared | {"JAX_PROCESS_ID": str(number)}, timeout=110)

    with ThreadPoolExecutor(processes) as threads:
        return list(threads.map(run, range(processes)))


def answers(tpuctl, python, script, processes, devices_each):
    """What each process of a script has put in `answer`."""
    ending = '\nwith open(f"answer{me}.json", "w") as file:\n    json.dump(answer, file)\n'
    results = on_each_process(tpuctl, [python, "-c", JOIN + script + ending], processes, devices_each)
    assert [result.code for result in results] == [0] * processes, [result.err[-2000:] for result in results]
    return [json.loads((tpuctl.folder / f"answer{number}.json").read_text()) for number in range(processes)]
