"""The changes that we make to a workload that exists. Each names its uid, so none reaches a later one of its name."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Literal

from tpuctl.core.backends.gke.names import JOB, JOBSET
from tpuctl.core.backends.gke.pods import QUEUE_LABEL
from tpuctl.core.backends.gke.run.api import Api, ConflictError, own_path
from tpuctl.core.backends.gke.run.records import CANCELLED, JOB_LABEL, WORD, Record
from tpuctl.core.base.deadline import Backoff, Deadline
from tpuctl.core.base.errors import InputError, NotFoundError, NotReadyError
from tpuctl.core.base.threads import all_in_parallel
from tpuctl.core.inputs.fields import Field

Word = Literal[
    "go",  # every rank is set up
    "stop",  # the command, and keep the pod
    "kill",
    "release",  # stop it, and end the pod with the command's own result
    "restart",  # stop it, and end the pod as a preemption would
]
_LOOKS = Backoff(first=0.1, growth=1.3, longest=3)


def annotate(api: Api, record: Field, annotations: Mapping[str, str | None], seconds: float | None = None) -> None:
    _patch(api, record, {"metadata": {"annotations": annotations}}, seconds)


def tell(api: Api, pods: Iterable[Field], word: Word, seconds: float | None = None) -> None:
    """A kubelet rewrites a pod's file of annotations as soon as they change."""
    all_in_parallel(lambda pod: annotate(api, pod, {WORD: word}, seconds), list(pods))


def halt(api: Api, owner: Field, seconds: float | None = None) -> None:
    """End its pods, and let no others start. Kueue would resume a workload that was suspended, so that is deleted."""
    if owner["metadata"]["labels"][QUEUE_LABEL]:
        delete(api, owner, seconds=seconds)
    else:
        _patch(api, owner, {"spec": {"suspend": True}}, seconds)


def last_word(owner: Field, record: Record) -> list[str]:
    """kubectl's words for stopping our own job, and for keeping any results that its pods are to hold."""
    selector, kind = f"--selector={JOB_LABEL}={record.job.id}", JOBSET if owner["kind"].value == JOBSET.title else JOB
    if record.holds:
        return ["annotate", "pods", selector, "--overwrite", f"{WORD}=stop"]
    if owner["metadata"]["labels"][QUEUE_LABEL]:
        return ["delete", kind.resource, selector, "--wait=false"]
    metadata = {"uid": owner["metadata"]["uid"].text(), "annotations": {CANCELLED: "true"}}
    patch = json.dumps({"metadata": metadata, "spec": {"suspend": True}})
    return ["patch", kind.resource, owner["metadata"]["name"].text(), "--type=merge", f"--patch={patch}"]


def deletion(record: Field, *, is_awaited: bool = False) -> dict[str, object]:
    """One that `is_awaited` keeps the object until its pods have gone."""
    policy = "Foreground" if is_awaited else "Background"
    return {"propagationPolicy": policy, "preconditions": {"uid": record["metadata"]["uid"].text()}}


def delete(api: Api, record: Field, *, is_awaited: bool = False, seconds: float | None = None, **more: object) -> None:
    with suppress(NotFoundError, ConflictError):
        api.request("DELETE", own_path(record), deletion(record, is_awaited=is_awaited) | more, seconds)


def wait_until_gone(api: Api, record: Field, name: str, deadline: Deadline) -> None:
    def look() -> None:
        now = api.find(own_path(record))
        if now and now["metadata"]["uid"].value == record["metadata"]["uid"].value:
            hint = "It goes by itself once they have. A pod on a node that is lost may take until that is repaired."
            raise NotReadyError(f"{name} is being deleted, and still has pods after {deadline.seconds:g} s", hint)

    deadline.retry(look, _LOOKS, lambda error, _: isinstance(error, NotReadyError))


def _patch(api: Api, record: Field, patch: dict[str, dict[str, object]], seconds: float | None) -> None:
    metadata = {**patch.get("metadata", {}), "uid": record["metadata"]["uid"].text()}
    try:
        with suppress(NotFoundError, ConflictError):
            api.request("PATCH", own_path(record), patch | {"metadata": metadata}, seconds)
    except InputError as error:
        if "metadata.uid" not in str(error):  # which is how some kinds say that it is another's
            raise
