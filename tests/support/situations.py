"""The places where a job starts, and what it should come to in each.

The default tests hold tpuctl to the expected values. `make peers` holds JAX and torch_xla to them too.
"""

import itertools
from typing import NamedTuple

from tests.support.cloud import ZONE, as_metadata_server, node
from tpuctl.core.base.frozen import FrozenDict

FIRST, SECOND = ("10.0.0.9", "10.0.0.2"), ("10.0.1.7", "10.0.1.3")


class Job(NamedTuple):
    """The count and rank are across slices. `hosts` are this slice's, and this process is on the one at `host`."""

    processes: int
    rank: int
    coordinator: str
    hosts: tuple[str, ...]
    host: int


class Situation(NamedTuple):
    job: Job
    variables: dict = FrozenDict()
    metadata: dict = FrozenDict()
    arguments: str = ""


def attributes(**values):
    return {f"instance/attributes/{key.replace('_', '-')}": value for key, value in values.items()}


def tpu_env(**entries):
    return "".join(f"{key}: '{value}'\n" for key, value in entries.items())


def tpu_vm(name="train", addresses=FIRST, **entries):
    """The metadata of worker 1 of a v5p-16."""
    usual = {"ACCELERATOR_TYPE": "v5p-16", "TOPOLOGY": "2x2x2", "WRAP": "false,false,false", "WORKER_ID": 1}
    usual |= {"HOST_BOUNDS": "1,1,2", "CHIPS_PER_HOST_BOUNDS": "2,2,1"}
    usual |= {"TPU_PROCESS_BOUNDS": "1,1,2", "TPU_CHIPS_PER_PROCESS_BOUNDS": "2,2,1"}
    return {"project/project-id": "demo", "instance/zone": f"projects/123/zones/{ZONE}"} | attributes(
        instance_id=name,
        accelerator_type="v5p-16",
        agent_worker_number="1",
        worker_network_endpoints=",".join(f"unknown:unknown:{address}" for address in addresses),
        tpu_env=tpu_env(**usual | entries),
    )


def pod(hosts, number, **others):
    """What GKE gives a pod of a v6e-16."""
    return {
        "KUBERNETES_SERVICE_HOST": "127.0.0.1",
        "TPU_SKIP_MDS_QUERY": "true",
        "TPU_ACCELERATOR_TYPE": "v6e-16",
        "TPU_TOPOLOGY": "4x4",
        "TPU_TOPOLOGY_WRAP": "false,false,false",
        "TPU_HOST_BOUNDS": "2,2,1",
        "TPU_CHIPS_PER_HOST_BOUNDS": "2,2,1",
        "TPU_WORKER_HOSTNAMES": ",".join(hosts),
        "TPU_WORKER_ID": str(number),
        **others,
    }


def megascale(slices, slice_id, coordinator):
    values = {"NUM_SLICES": str(slices), "SLICE_ID": str(slice_id), "COORDINATOR_ADDRESS": coordinator}
    return {f"MEGASCALE_{key}": value for key, value in values.items()}


def endpoints(hosts, ports):
    return ",".join(f"{host}:{port}" for host in hosts for port in ports)


def two_containers(hosts, listed, first_port):
    """The second container of the second pod of a tpu7x-16."""
    return {
        "TPU_ACCELERATOR_TYPE": "tpu7x-16",
        "TPU_TOPOLOGY": "2x2x2",
        "TPU_NAME": hosts[0].partition(".")[0],
        "TPU_WORKER_HOSTNAMES": ",".join(listed),
        "TPU_WORKER_ID": "3",
        "TPU_PROCESS_PORT": str(first_port + 1),
        "TPU_PROCESS_ADDRESSES": endpoints(hosts, (first_port, first_port + 1)),
    }


JOB = tuple(f"train-{index}.train" for index in range(4))
JOBSET = tuple(f"set-slice-job-1-{index}.set" for index in range(4))
LWS = ("serve-0.serve", *(f"serve-0-{index}.serve" for index in (1, 2, 3)))
RAY = tuple(f"group-0-{index}.ray-headless" for index in range(4))
INSTANCES = ("group-7kq2", "group-b1xz")
IN_MULTISLICE = tpu_vm("b", SECOND, **megascale(2, 1, f"{FIRST[0]}:8080"))
COMPUTE_ENGINE = attributes(
    worker_network_endpoints=",".join(INSTANCES),
    tpu_env=tpu_env(TPU_ACCELERATOR_TYPE="v6e-8", TOPOLOGY="2x4", TPU_WORKER_ID=1, HOST_BOUNDS="1,2,1"),
)
ON_A_VM, ON_THE_SECOND_SLICE = Job(2, 1, "10.0.0.9:8482", FIRST, 1), Job(4, 3, "10.0.0.9:8482", SECOND, 1)
SITUATIONS = {
    "a TPU VM": Situation(ON_A_VM, metadata=tpu_vm()),
    "a TPU VM by name": Situation(ON_A_VM, metadata=tpu_vm("a"), arguments="a --from nodes.json"),
    "one slice of a multislice": Situation(
        Job(2, 1, "10.0.1.7:8482", SECOND, 1), metadata=IN_MULTISLICE, arguments="b --from nodes.json"
    ),
    "a whole multislice": Situation(ON_THE_SECOND_SLICE, metadata=IN_MULTISLICE, arguments="a b --from nodes.json"),
    "a VM of a multislice": Situation(ON_THE_SECOND_SLICE, metadata=IN_MULTISLICE),
    "a Compute Engine VM": Situation(Job(2, 1, "group-7kq2:8482", INSTANCES, 1), metadata=COMPUTE_ENGINE),
    "a Job": Situation(Job(4, 3, f"{JOB[0]}:8482", JOB, 3), pod(JOB, 3)),
    "a JobSet": Situation(
        Job(8, 6, "set-slice-job-0-0.set:8482", JOBSET, 2), pod(JOBSET, 2, **megascale(2, 1, "set-slice-job-0-0.set"))
    ),
    "a LeaderWorkerSet": Situation(Job(4, 2, f"{LWS[0]}:8482", LWS, 2), pod(LWS, 2, TPU_NAME="serve-0")),
    "KubeRay": Situation(Job(4, 0, f"{RAY[0]}:8482", RAY, 0), pod(RAY, 0, TPU_NAME="group-0")),
    "two containers in a LeaderWorkerSet": Situation(
        Job(4, 3, f"{LWS[0]}:8482", LWS[:2], 1), two_containers(LWS[:2], [LWS[0], LWS[0], LWS[1], LWS[1]], 8476)
    ),
    "two containers in KubeRay": Situation(
        Job(4, 3, f"{RAY[0]}:8482", RAY[:2], 1), two_containers(RAY[:2], RAY[:2], 8471)
    ),
}
# Variables that somebody set on a TPU VM, and the count, rank and coordinator that they come to.
AGAINST_METADATA = {
    "another order": ({"TPU_WORKER_HOSTNAMES": "10.0.0.2,10.0.0.9", "TPU_WORKER_ID": "0"}, [2, 0, "10.0.0.2:8482"]),
    "one host": ({"TPU_WORKER_HOSTNAMES": "localhost", "TPU_HOST_BOUNDS": "1,1,1"}, [1, 0, "localhost:8482"]),
}
OLD_HOSTS = [f"10.9.9.{number}" for number in range(8)]
ONE_CHIP = {"TPU_CHIPS_PER_PROCESS_BOUNDS": "1,1,1", "TPU_VISIBLE_CHIPS": "0", "CLOUD_TPU_TASK_ID": "0"}
# Each is a function of the job, since torch_xla leaves a list of the very same hosts.
LEFTOVERS = {
    "nothing": lambda job: {},
    "another job": lambda job: {
        "TPU_WORKER_HOSTNAMES": ",".join(OLD_HOSTS),
        "TPU_WORKER_ID": "5",
        "JAX_COORDINATOR_ADDRESS": "10.9.9.0:1234",
        "TPU_SKIP_MDS_QUERY": "true",
        "TPU_ACCELERATOR_TYPE": "v4-64",
        "TPU_TOPOLOGY": "2x4x4",
    },
    "another multislice": lambda job: megascale(3, 2, "10.9.9.0"),
    "torch_xla": lambda job: (
        ONE_CHIP
        | {"TPU_PROCESS_BOUNDS": f"2,2,{len(job.hosts)}", "TPU_PROCESS_PORT": "8476"}
        | {"TPU_PROCESS_ADDRESSES": endpoints(job.hosts, range(8476, 8480))}
    ),
    "a lease": lambda job: (
        ONE_CHIP
        | {"TPU_PROCESS_BOUNDS": "1,1,1", "TPU_PROCESS_PORT": "8576", "TPU_PROCESS_ADDRESSES": "localhost:8576"}
    ),
}
CASES = list(itertools.product(SITUATIONS, LEFTOVERS))


class Cell(NamedTuple):
    """`environment` is what the job starts with, or None if tpuctl refused for the `reason` given."""

    framework: str
    format: str
    self_contained: bool
    environment: dict | None
    reason: str


def expected_job(situation, leftover):
    job, variables = SITUATIONS[situation][:2]
    if leftover == "another multislice" and variables and "MEGASCALE_NUM_SLICES" not in variables:
        # A pod has only its variables, so nothing can show that these are not its own.
        return job._replace(processes=3 * job.processes, rank=2 * job.processes + job.rank, coordinator="10.9.9.0:8482")
    return job


def cells(tpuctl, cloud, situation, leftover):
    """Run the command in every way, and apply its output as a shell or a CI system does."""
    job, variables, metadata, arguments = SITUATIONS[situation]
    tpuctl.write("nodes.json", [node("a", FIRST), node("b", SECOND)])
    before = tpuctl.env | as_metadata_server(cloud, metadata) | LEFTOVERS[leftover](job) | variables
    for framework, kind, self_contained in itertools.product(("jax", "torch-xla"), ("env", "dotenv"), (False, True)):
        options = f"--framework {framework} -o {kind} {'--self-contained' * self_contained}"
        result = tpuctl("resolve", arguments, options, env=before, code=None)
        assert result.code in (0, 2), result.err
        after = None
        if result.code == 0:
            after = evaluated(tpuctl, result.out, **before) if kind == "env" else before | result.variables
        yield Cell(framework, kind, self_contained, after, result.err)


def evaluated(tpuctl, script, **inherited):
    shown = tpuctl.program("sh", "-c", f"{script}\nenv -0", env=inherited).out
    return dict(pair.split("=", 1) for pair in shown.split("\0") if pair)
