"""A stand-in for JobSet's controller and its webhook's defaults, which needs only the REST API.

It follows the controller's source, and has not been compared with a running one. Every Job must succeed, and all start
at once. A slice keeps to one pool by the affinity of all its pods, where the real one places pod 0 first.
"""

import hashlib
import socket
import threading
import traceback
from contextlib import closing, suppress
from http.client import HTTPException

from tests.support.kubernetes.rest import (
    Refusal,
    condition,
    is_deleted,
    merged,
    name_of,
    owners_of,
    reference_to,
    warning_about,
    with_condition,
)

SET = "jobset.sigs.k8s.io/"
EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"
_FAILURES = {
    "FailedJobs": "jobset failed due to one or more job failures",
    "FailJobSetFailurePolicyAction": "applying FailJobSet failure policy action",
    "ReachedMaxRestarts": "jobset failed due to reaching max number of restarts",
}


class JobSetController:
    def __init__(self, client, problems):
        self._client, self._problems = client, problems
        self._changed, self._is_closed = threading.Event(), False
        self._sockets, self._threads = [], []

    def start(self):
        for kind in ("JobSet", "Job"):
            connection = self._client.send("GET", self._client.path(kind, watch="true", resourceVersion=0))
            self._sockets.append(connection.sock)
            self._threads.append(threading.Thread(target=self._watch, args=(connection,), daemon=True))
        self._threads.append(threading.Thread(target=self._work, daemon=True))
        for thread in self._threads:
            thread.start()

    def close(self):
        self._is_closed = True
        self._changed.set()
        for each in self._sockets:
            with suppress(OSError):
                socket.socket.shutdown(each, socket.SHUT_RDWR)  # beneath TLS, which another thread is reading
        for thread in self._threads:
            thread.join()

    def _watch(self, connection):
        with closing(connection), suppress(OSError, HTTPException), connection.getresponse() as reply:
            for _ in reply:
                self._changed.set()

    def _work(self):
        while not self._is_closed and self._changed.wait():
            self._changed.clear()
            try:
                for jobset in self._client.list("JobSet"):
                    if not is_deleted(jobset):
                        self._reconcile(jobset)
            except Exception as error:
                # Somebody else has changed the object, and that brings another turn.
                if not (isinstance(error, Refusal) and error.code in (404, 409)):
                    self._problems.append(traceback.format_exc())

    def _reconcile(self, jobset):
        metadata = jobset["metadata"]
        status = {"restarts": 0} | jobset.get("status", {})
        jobs = [job for job in self._client.list("Job") if metadata["uid"] in owners_of(job)]
        current = [job for job in jobs if _label(job, "restart-attempt") == str(status["restarts"])]
        failed = [job for job in current if condition(job, "Failed")]
        active = [job for job in current if job not in failed and not condition(job, "Complete")]
        wanted = list(_jobs_of(jobset, status["restarts"]))
        status["replicatedJobsStatus"] = [_tally(role["name"], current) for role in jobset["spec"]["replicatedJobs"]]
        for job in active if "terminalState" in status else [job for job in jobs if job not in current]:
            if not is_deleted(job):
                self._client.delete("Job", name_of(job), propagationPolicy="Foreground")
        if "terminalState" in status:
            pass
        elif failed:
            status = _after_failure(jobset["spec"].get("failurePolicy"), status, failed)
        elif len(current) == len(wanted) and not active:
            status = _ended(status, "Completed", "AllJobsCompleted", "jobset completed successfully")
        else:
            is_blocking = jobset["spec"].get("failurePolicy", {}).get("restartStrategy") == "BlockingRecreate"
            if not (is_blocking and jobs != current):
                self._create(jobset, [job for job in wanted if name_of(job) not in map(name_of, jobs)])
            status = self._suspend_or_resume(jobset, status, active)
        if status != jobset.get("status"):
            changes = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status}
            self._client.patch("JobSet", name_of(jobset), changes)

    def _create(self, jobset, jobs):
        subdomain = _subdomain(jobset)
        if jobs and subdomain and not self._client.get("Service", subdomain):
            spec = {"clusterIP": "None", "selector": {f"{SET}jobset-name": name_of(jobset)}}
            spec["publishNotReadyAddresses"] = jobset["spec"].get("network", {}).get("publishNotReadyAddresses", True)
            metadata = {"name": subdomain, "ownerReferences": [reference_to(jobset)]}
            self._client.create({"kind": "Service", "metadata": metadata, "spec": spec})
        for job in jobs:
            try:
                self._client.create(job)
            except Refusal as refusal:
                message = f'job "{name_of(job)}" creation failed with error: {refusal}'
                with suppress(Refusal):  # it has been said already
                    self._client.create(warning_about(jobset, "JobCreationFailed", message))

    def _suspend_or_resume(self, jobset, status, active):
        is_suspended = jobset["spec"].get("suspend", False)
        for job in active:
            if job["spec"]["suspend"] != is_suspended:
                self._client.patch("Job", name_of(job), {"spec": {"suspend": is_suspended}})
        if is_suspended:
            return with_condition(status, "Suspended", reason="SuspendedJobs", message="jobset is suspended")
        if condition(jobset, "Suspended"):
            return with_condition(status, "Suspended", "False", reason="ResumeJobs", message="jobset is resumed")
        return status


def _label(job, key):
    return job["metadata"]["labels"][SET + key]


def _subdomain(jobset):
    network = jobset["spec"].get("network", {})
    return network.get("subdomain", name_of(jobset)) if network.get("enableDNSHostnames", True) else None


def _jobs_of(jobset, attempt):
    metadata, roles = jobset["metadata"], jobset["spec"]["replicatedJobs"]
    places = [(role, index) for role in roles for index in range(role.get("replicas", 1))]
    for overall, (role, index) in enumerate(places):
        name = f"{metadata['name']}-{role['name']}-{index}"
        marks = {
            "jobset-name": metadata["name"],
            "jobset-uid": metadata["uid"],
            "replicatedjob-name": role["name"],
            "replicatedjob-replicas": role.get("replicas", 1),
            "global-replicas": len(places),
            "job-index": index,
            "job-global-index": overall,
            "job-key": hashlib.sha1(f"{metadata['namespace']}/{name}".encode()).hexdigest(),
            "restart-attempt": attempt,
        }
        labels = {SET + key: str(value) for key, value in marks.items()}
        annotations = metadata.get("annotations", {}) | role["template"].get("metadata", {}).get("annotations", {})
        topology = annotations.get(EXCLUSIVE)
        marked = {"labels": labels, "annotations": labels | {EXCLUSIVE: topology}}
        pod = {"subdomain": _subdomain(jobset), **(_exclusive(topology, labels[f"{SET}job-key"]) if topology else {})}
        spec = {"suspend": jobset["spec"].get("suspend", False), "template": {"metadata": marked, "spec": pod}}
        defaults = {"spec": {"completionMode": "Indexed", "template": {"spec": {"restartPolicy": "OnFailure"}}}}
        own = {"kind": "Job", "metadata": marked | {"name": name, "ownerReferences": [reference_to(jobset)]}}
        yield merged(merged(defaults, role["template"]), own | {"spec": spec})


def _exclusive(topology, job_key):
    def terms(*tests):
        selector = {"matchExpressions": [{"key": f"{SET}job-key", **test} for test in tests]}
        term = {"labelSelector": selector, "topologyKey": topology}
        return {"requiredDuringSchedulingIgnoredDuringExecution": [term]}

    together = terms({"operator": "In", "values": [job_key]})
    apart = terms({"operator": "Exists"}, {"operator": "NotIn", "values": [job_key]})
    return {"affinity": {"podAffinity": together, "podAntiAffinity": apart}}


def _tally(role, jobs):
    counts = dict.fromkeys(("ready", "succeeded", "failed", "active", "suspended"), 0)
    for job in (job for job in jobs if _label(job, "replicatedjob-name") == role):
        status = job["status"]
        if condition(job, "Complete") or condition(job, "Failed"):
            counts["failed" if condition(job, "Failed") else "succeeded"] += 1
        else:
            counts["ready"] += status.get("succeeded", 0) + status.get("ready", 0) >= job["spec"]["parallelism"]
            counts["active"] += status.get("active", 0) > 0
            counts["suspended"] += job["spec"]["suspend"]
    return {"name": role, **counts}


def _after_failure(policy, status, failed):
    """The first rule that fits any Job decides, and the Job that failed first is named."""
    failed = sorted(failed, key=lambda job: condition(job, "Failed")["lastTransitionTime"])
    rules = (policy or {}).get("rules", [])
    fitting = ((rule["action"], job) for rule in rules for job in failed if _fits(rule, job))
    action, job = next(fitting, ("RestartJobSet", failed[0]))
    counted = status.get("restartsCountTowardsMax", 0)
    if policy is None:
        reason = "FailedJobs"
    elif action == "FailJobSet":
        reason = "FailJobSetFailurePolicyAction"
    elif action == "RestartJobSet" and counted >= policy.get("maxRestarts", 0):
        reason = "ReachedMaxRestarts"
    else:
        counted += {"RestartJobSet": 1, "RestartJobSetAndIgnoreMaxRestarts": 0}[action]
        return status | {"restarts": status["restarts"] + 1} | ({"restartsCountTowardsMax": counted} if counted else {})
    return _ended(status, "Failed", reason, f"{_FAILURES[reason]} (first failed job: {name_of(job)})")


def _fits(rule, job):
    reason, role = condition(job, "Failed")["reason"], _label(job, "replicatedjob-name")
    return reason in (rule.get("onJobFailureReasons") or [reason]) and role in (
        rule.get("targetReplicatedJobs") or [role]
    )


def _ended(status, state, reason, message):
    return with_condition(status, state, reason=reason, message=message) | {"terminalState": state}
