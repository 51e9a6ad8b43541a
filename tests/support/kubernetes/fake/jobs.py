"""The Job controller, for Indexed Jobs whose pods all run at once. A finalizer keeps a pod until it is counted."""

from tests.support.kubernetes.fake import admission
from tests.support.kubernetes.fake.admission import BATCH
from tests.support.kubernetes.fake.store import Unknown
from tests.support.kubernetes.rest import (
    Refusal,
    condition,
    has_ended,
    is_deleted,
    merged,
    name_of,
    now,
    owners_of,
    reference_to,
    warning_about,
    with_condition,
)

_INDEX, _TRACKING = f"{BATCH}job-completion-index", f"{BATCH}job-tracking"


class JobController:
    def __init__(self, store):
        self._store = store
        self._completed = {}  # each Job's indexes

    def reconcile(self):
        jobs = {job["metadata"]["uid"]: job for job in self._store.all("Job") if not is_deleted(job)}
        pods = {uid: [] for uid in jobs}
        for pod in self._store.all("Pod"):
            if owner := next(filter(jobs.get, owners_of(pod)), None):
                pods[owner].append(pod)
            else:
                self._store.release(pod, _TRACKING)
        for uid, job in jobs.items():
            if not (condition(job, "Complete") or condition(job, "Failed")):
                self._reconcile(job, pods[uid], self._completed.setdefault(uid, set()))

    def _reconcile(self, job, pods, completed):
        spec, live = job["spec"], [pod for pod in pods if not has_ended(pod)]
        if spec["completionMode"] != "Indexed" or spec["parallelism"] != spec["completions"]:
            raise Unknown("a Job that is not Indexed, or whose pods take turns")
        status = self._count(job, pods, completed)
        active = [pod for pod in live if not is_deleted(pod)]
        if target := condition({"status": status}, "FailureTarget"):
            for pod in active:
                self._store.delete(pod)
            for pod in live:  # so one that was deleted by force goes, whatever its node does
                self._store.release(pod, _TRACKING)
            if not live and condition(job, "FailureTarget"):
                status = with_condition(status, "Failed", reason=target["reason"], message=target["message"])
        elif len(completed) == spec["completions"]:
            why = {"reason": "CompletionsReached", "message": "Reached expected number of succeeded pods"}
            status = with_condition(with_condition(status, "SuccessCriteriaMet", **why), "Complete", **why)
            status["completionTime"] = now()
        elif spec["suspend"]:
            for pod in active:  # these count as nothing
                self._store.delete(self._store.release(pod, _TRACKING))
            status = with_condition(status, "Suspended", reason="JobSuspended", message="Job suspended")
        else:
            if condition(job, "Suspended"):
                status = with_condition(status, "Suspended", "False", reason="JobResumed", message="Job resumed")
            status = {"startTime": now()} | status
            taken = {_index(pod) for pod in (live if "podFailurePolicy" in spec else active)}
            self._create_pods(job, sorted(set(range(spec["completions"])) - completed - taken))
        counts = {"active": len(active) or None, "terminating": len(live) - len(active)}
        counts |= {"ready": sum(bool(condition(pod, "Ready")) for pod in active), "succeeded": len(completed) or None}
        self._store.patch(job, {"status": status | counts})

    def _count(self, job, pods, completed):
        """The Job's status, once the pods that have just ended are in it. With no policy, a deleted pod has failed."""
        status, failure = dict(job["status"]), None
        for pod in pods:
            is_over = has_ended(pod) or (is_deleted(pod) and "podFailurePolicy" not in job["spec"])
            if not is_over or _TRACKING not in pod["metadata"].get("finalizers", []):
                continue
            if pod["status"]["phase"] == "Succeeded":
                completed.add(_index(pod))
            else:
                action, message = _judge(job, pod)
                if action != "Ignore":
                    status["failed"] = status.get("failed", 0) + 1
                if action == "FailJob":
                    failure = failure or {"reason": "PodFailurePolicy", "message": message}
            self._store.release(pod, _TRACKING)
        if not failure and status.get("failed", 0) > job["spec"]["backoffLimit"]:
            failure = {"reason": "BackoffLimitExceeded", "message": "Job has reached the specified backoff limit"}
        is_news = failure and not condition(job, "FailureTarget")
        return with_condition(status, "FailureTarget", **failure) if is_news else status

    def _create_pods(self, job, indexes):
        for index in indexes:
            try:
                admission.create(self._store, _pod(job, index))
            except Refusal as refusal:
                self._store.add_once(warning_about(job, "FailedCreate", f"Error creating: {refusal}"))
                return


def _index(pod):
    return int(pod["metadata"]["annotations"][_INDEX])


def _pod(job, index):
    template, host = job["spec"]["template"], f"{name_of(job)}-{index}"
    variable = {
        "name": "JOB_COMPLETION_INDEX",
        "valueFrom": {"fieldRef": {"fieldPath": f"metadata.labels['{_INDEX}']"}},
    }
    containers = [each | {"env": [*each.get("env", []), variable]} for each in template["spec"]["containers"]]
    metadata = {"generateName": f"{host}-", "namespace": job["metadata"]["namespace"], "finalizers": [_TRACKING]}
    metadata |= {"labels": {_INDEX: str(index)}, "annotations": {_INDEX: str(index)}}
    metadata["ownerReferences"] = [reference_to(job)]
    return merged(template, {"kind": "Pod", "metadata": metadata, "spec": {"hostname": host, "containers": containers}})


def _judge(job, pod):
    """The action of the first rule that fits a failed pod, and the message that goes with FailJob."""
    where = f"{pod['metadata']['namespace']}/{name_of(pod)}"
    for number, rule in enumerate(job["spec"].get("podFailurePolicy", {}).get("rules", [])):
        matching = f"matching {rule['action']} rule at index {number}"
        for wanted in rule.get("onPodConditions", []):
            if condition(pod, wanted["type"], wanted.get("status", "True")):
                return rule["action"], f"Pod {where} has condition {wanted['type']} {matching}"
        codes = rule.get("onExitCodes")
        for container in pod["status"].get("containerStatuses", []) if codes else []:
            name, code = container["name"], container["state"].get("terminated", {}).get("exitCode")
            if (
                code
                and codes.get("containerName", name) == name
                and (code in codes["values"]) == (codes["operator"] == "In")
            ):
                return rule["action"], f"Container {name} for pod {where} failed with exit code {code} {matching}"
    return "Count", None
