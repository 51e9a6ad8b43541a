"""Why a workload waits, from a file and from a cluster."""

import pytest

from tests.support.kubernetes import manifests
from tests.support.kubernetes.manifests import admission, conditions, container_status, job, job_spec, template, warning
from tests.support.kubernetes.saved import resolve, running, with_pods, within
from tests.support.kubernetes.scene import QUEUE
from tpuctl import core

EARLY, LATE = "2026-01-01T00:00:00Z", "2026-01-02T00:00:00Z"
SETTING_UP = {"containerStatuses": [container_status("waiting", reason="ContainerCreating")]}
FOLLOWER = warning("Job", "a-slice-0", "FailedCreate", "leader pod not yet scheduled, not creating follower pod")


def reason(tpuctl, objects):
    """What follows the state."""
    with pytest.raises(core.NotReadyError) as caught:
        resolve(tpuctl, [*objects, *running([manifests.pod("other", template(chips=0), {})])])
    return str(caught.value).partition(": ")[2]


def pending(pod, status):
    return pod | {"status": {"phase": "Pending", **status}}


def test_the_latest_refusal_of_this_very_job(tpuctl):
    owner = job("a")
    owner["metadata"] |= {"uid": "now", "namespace": "default"}
    events = [
        warning("Job", "a", "FailedCreate", "exceeded quota", "now", lastTimestamp=LATE),
        warning("Job", "a", "FailedCreate", "no service account", "now", lastTimestamp=EARLY),
    ]
    others = [warning("Job", "a", "FailedCreate", "old", "earlier"), warning("Job", "b", "FailedCreate", "another's")]
    assert reason(tpuctl, [owner, *events, *others]) == "exceeded quota"
    assert reason(tpuctl, [owner, *others, *within("elsewhere", events)]) == ""
    with pytest.raises(core.NotReadyError, match="exceeded quota"):  # though the file has no pod at all
        resolve(tpuctl, [owner, *events])


def test_a_refusal_is_history_once_the_pods_are_there(tpuctl):
    owner, first, second = with_pods(job("a"))
    refused = warning("Job", "a", "FailedCreate", "exceeded quota")
    assert reason(tpuctl, [owner, first, pending(second, SETTING_UP), refused]) == "ContainerCreating"
    assert reason(tpuctl, [owner, pending(first, SETTING_UP), refused]) == "exceeded quota"


def test_a_jobsets_refusals_are_on_its_jobs_and_followers_are_a_symptom(tpuctl):
    owner, first, _ = with_pods(manifests.jobset("a", {"slice": (1, job_spec(2, template()))}))
    owner["metadata"]["creationTimestamp"] = LATE
    quota = warning("Job", "a-slice-0", "FailedCreate", "exceeded quota")
    assert reason(tpuctl, [owner, quota, FOLLOWER]) == "exceeded quota"
    assert reason(tpuctl, [owner, quota | {"lastTimestamp": EARLY}, FOLLOWER]) == ""
    unscheduled = pending(first, conditions("Insufficient google.com/tpu", PodScheduled=False))
    assert reason(tpuctl, [owner, unscheduled, FOLLOWER]) == "Insufficient google.com/tpu"


def test_the_refusals_of_other_kinds(tpuctl):
    leader_set = next(manifests.lws("a", 1, 2, template()))
    assert reason(tpuctl, [leader_set, warning("StatefulSet", "a-0", "FailedCreate", "no quota")]) == "no quota"
    deployment = next(manifests.deployment("a", 1, template("2x2")))
    assert reason(tpuctl, [deployment | {"status": conditions("no quota", ReplicaFailure=True)}]) == "no quota"


def test_a_head_that_holds_up_the_rest(tpuctl):
    owner, head, *_ = manifests.ray("a", 1, 2, template())
    assert (
        reason(tpuctl, [owner, pending(head, conditions("Insufficient cpu", PodScheduled=False))]) == "Insufficient cpu"
    )


def test_an_image_and_a_mount(tpuctl):
    owner, first, second = with_pods(job("a"))
    pull = container_status("waiting", reason="ErrImagePull", message="trainer: not found")
    said = reason(tpuctl, [owner, pending(first, SETTING_UP), pending(second, {"containerStatuses": [pull]})])
    assert said == "container main-0 of pod a-1 is in ErrImagePull: trainer: not found"
    about = {"kind": "Pod", "name": "a-1"}
    newer = {"kind": "Event", "reason": "FailedMount", "regarding": about, "note": "no `zone`\n\x1b[2Jsecret"}
    said = reason(tpuctl, [owner, pending(first, SETTING_UP), pending(second, SETTING_UP), newer])
    assert said == "pod a-1 cannot start: no 'zone' [2Jsecret"


@pytest.mark.parametrize(
    ("status", "said"),
    [
        (conditions("8 chips short", QuotaReserved=False), ": 8 chips short"),
        (conditions("Preempted", Evicted=True, QuotaReserved=False), ": Preempted"),
        (
            {"admissionChecks": [{"name": "flex", "state": "Pending", "message": "no capacity"}]},
            ": the admission check flex is Pending: no capacity",
        ),
        (conditions("over", Finished=True, QuotaReserved=False), ""),
        ({"conditions": "garbled"}, ""),
    ],
)
def test_what_kueue_says(tpuctl, status, said):
    owner = with_pods(job("a", labels=QUEUE, suspend=True))[0]
    others = admission("another", **conditions("not ours", QuotaReserved=False))
    assert reason(tpuctl, [owner, others, admission("uid-of-a", **status)]) == f"it waits in the queue research{said}"


def test_a_pod_that_kueue_holds_back(tpuctl):
    pod = manifests.pod("a", template("2x2"), QUEUE, schedulingGates=[{"name": "kueue.x-k8s.io/admission"}])
    pod["metadata"]["uid"] = "uid"
    short = admission("uid", **conditions("4 chips short", QuotaReserved=False))
    assert reason(tpuctl, [pending(pod, {}), short]) == "it waits in the queue research: 4 chips short"
