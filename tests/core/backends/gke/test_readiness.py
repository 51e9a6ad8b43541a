"""A pod whose phase is Running may still be no worker, and pods that all run may be no slice."""

import pytest

from tests.support.kubernetes.manifests import GKE, conditions, container_status, job, lws, node, ray, template
from tests.support.kubernetes.saved import resolve, running, shapes, with_pods
from tpuctl import core

KILLED = container_status("terminated", exitCode=137, reason="OOMKilled")
FINISHED = container_status("terminated", exitCode=0, reason="Completed")
LOOPING = container_status("waiting", reason="CrashLoopBackOff", last={"exitCode": 1, "reason": "Error"})


def with_statuses(objects, *statuses):
    objects[-1]["status"]["containerStatuses"] = statuses
    return objects


@pytest.mark.parametrize(
    ("policy", "status", "error", "words"),
    [
        ("OnFailure", LOOPING, core.NotReadyError, "pod a-1 is in CrashLoopBackOff, and last exited with code 1"),
        ("OnFailure", KILLED, core.NotReadyError, r"pod a-1 exited with code 137 \(OOMKilled\)"),
        ("Always", FINISHED, core.NotReadyError, "exited with code 0"),
        ("Never", KILLED, core.GoneError, r"FAILED in part: .* a-1 exited with code 137 \(OOMKilled\)"),
        ("Never", FINISHED, core.GoneError, "COMPLETED in part"),
        ("OnFailure", FINISHED, core.GoneError, "COMPLETED in part"),
    ],
)
def test_a_container_with_tpus_that_does_not_run(tpuctl, policy, status, error, words):
    with pytest.raises(error, match=words):
        resolve(tpuctl, with_statuses(with_pods(job("a", 2, template(restartPolicy=policy))), status))


def test_each_container_with_tpus_counts_and_no_other(tpuctl):
    unready, second = container_status("running"), KILLED | {"name": "main-1"}
    assert len(resolve(tpuctl, with_statuses(with_pods(job("a")), unready, LOOPING | {"name": "logs"})).workers) == 2
    with pytest.raises(core.GoneError, match="container main-1"):
        resolve(tpuctl, with_statuses(with_pods(job("a", 2, template(containers=2))), unready, second))


def test_ray_replaces_a_pod_whose_container_has_ended(tpuctl):
    with pytest.raises(core.NotReadyError, match="OOMKilled"):
        resolve(tpuctl, with_statuses(running(ray("a", 1, 2, template())), KILLED))


@pytest.mark.parametrize(
    ("indexes", "error"),
    [("3", core.GoneError), ("0,2-3", core.GoneError), ("", core.NotReadyError), ("3-", core.InputError)],
)
def test_an_index_that_is_done_is_not_waited_for(tpuctl, indexes, error):
    owner, *pods = with_pods(job("a", 4, template("4x4")))
    with pytest.raises(error, match=r"index 3 has finished|3 of 4 pods|indexes such as"):
        resolve(tpuctl, [owner | {"status": {"completedIndexes": indexes}}, *pods[:3]])


def on_nodes(owner, *nodes):
    objects = with_pods(owner)
    for pod, each in zip(objects[1:], nodes, strict=True):
        pod["spec"]["nodeName"] = each["metadata"]["name"]
    return [*objects, *nodes]


def test_only_separate_hosts_and_connected_parts_may_span_pools(tpuctl):
    nodes = [node("e", "east", "10.9.0.1"), node("w", "west", "10.9.0.2")]
    with pytest.raises(core.InputError, match="no slice: east, west"):
        resolve(tpuctl, on_nodes(job("a"), *nodes))
    assert len(resolve(tpuctl, on_nodes(job("a", 2, template("2x2")), *nodes)).slices) == 2
    for each in nodes:
        each["metadata"]["labels"][f"{GKE}gke-accelerator-topology-mode"] = "PROVISION_ONLY"
    assert len(resolve(tpuctl, on_nodes(job("a"), *nodes)).workers) == 2


def test_a_lost_node_shows_in_itself_or_else_in_its_pod(tpuctl):
    owner, first, second, *nodes = on_nodes(job("a"), node("m", "p", "10.9.0.1"), node("n", "p", "10.9.0.2"))
    with pytest.raises(core.NotReadyError, match="the node n of pod a-1 is not Ready"):
        resolve(tpuctl, [owner, first, second, node("n", "p", "10.9.0.2", ready="Unknown")])
    second["status"] |= conditions(Ready=False, ContainersReady=True)
    with pytest.raises(core.NotReadyError, match="the node n of pod a-1 is not Ready"):
        resolve(tpuctl, [owner, first, second])
    assert len(resolve(tpuctl, [owner, first, second, *nodes]).workers) == 2
    second["spec"]["readinessGates"] = [{"conditionType": "cloud.google.com/load-balancer-neg-ready"}]
    assert len(resolve(tpuctl, [owner, first, second]).workers) == 2


@pytest.mark.parametrize("read", [resolve, shapes])
def test_too_few_pods_for_the_topology(tpuctl, read):
    large = template("4x4")
    for owner in (job("a", 2, large), next(lws("a", 1, 2, large)), next(ray("a", 1, 2, large))):
        with pytest.raises(core.InputError, match=r"has 2 pods with TPUs.*but a slice of 4x4 takes 4"):
            read(tpuctl, [owner])


def test_a_paused_job_is_not_too_small(tpuctl):
    paused = job("a", 0, template("4x4"))
    del paused["spec"]["completions"]
    assert shapes(tpuctl, [paused]) == [("4x4", 4)]
