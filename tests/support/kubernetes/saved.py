"""Objects as kubectl would have saved them, for states that the recorded cluster was not put in."""

import copy

from tests.support.kubernetes.manifests import jobs_of, pod
from tests.support.kubernetes.replay import as_list
from tpuctl import core


def query(tpuctl, objects, *names, **options):
    path = tpuctl.write("saved.json", as_list(objects) if isinstance(objects, list) else objects)
    return core.TpuQuery(names=names, from_file=path, **options)


def resolve(tpuctl, objects, *names, **options):
    return core.resolve(query(tpuctl, objects, *names, **options))


def shapes(tpuctl, objects, *names):
    """The topology and the count of hosts of each slice that `assign` would place on."""
    return [(str(each.topology), len(each.hosts)) for each in core.find_slices(query=query(tpuctl, objects, *names))]


def addresses(cluster):
    return [[worker.internal_ip for worker in tpu.workers] for tpu in cluster.slices]


def running(objects, network=0):
    """Copies, in which each pod runs at the next address."""
    objects = [copy.deepcopy(each) for each in objects]
    for number, each in enumerate(each for each in objects if each["kind"] == "Pod"):
        each["status"] = {"phase": "Running", "podIP": f"10.8.{network}.{number}"}
    return objects


def with_pods(owner):
    """A Job or a JobSet, and then its pods, which run."""
    owner["metadata"].setdefault("uid", f"uid-of-{owner['metadata']['name']}")
    jobs = [owner] if owner["kind"] == "Job" else jobs_of(owner)
    return running([owner, *(each for job in jobs for each in _pods_of(job))])


def _pods_of(job):
    name, template = job["metadata"]["name"], job["spec"]["template"]
    for index in range(job["spec"]["completions"]):
        labels = {"batch.kubernetes.io/job-name": name, "batch.kubernetes.io/job-completion-index": index}
        yield pod(f"{name}-{index}", template, template["metadata"]["labels"] | labels)


def within(namespace, objects):
    return [each | {"metadata": each["metadata"] | {"namespace": namespace}} for each in objects]
