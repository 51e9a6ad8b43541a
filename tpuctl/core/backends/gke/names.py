"""The names of workloads and node pools, such as `jobset/train` and `lws/serve/1`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tpuctl.core.base.errors import InputError, quoted

WHAT_HAS_TPUS = "`tpuctl list --source gke` shows those that have TPUs."
OBJECT_NAME = r"[a-z0-9](?:[a-z0-9.-]{0,251}[a-z0-9])?"
_PART = r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}"
_SHORT_WORDS = {"po": "pod", "deploy": "deployment"}


class Kind(NamedTuple):
    word: str  # before the slash in a name
    title: str  # the `kind` of its objects
    resource: str  # for kubectl, with the API's group so that no other resource is taken for it
    label: str = ""  # which has its name on each of its pods or nodes, if any does
    form: str = "NAME"


JOB = Kind("job", "Job", "jobs.batch", "batch.kubernetes.io/job-name")
JOBSET = Kind("jobset", "JobSet", "jobsets.jobset.x-k8s.io", "jobset.sigs.k8s.io/jobset-name")
LWS = Kind(
    "lws",
    "LeaderWorkerSet",
    "leaderworkersets.leaderworkerset.x-k8s.io",
    "leaderworkerset.sigs.k8s.io/name",
    "NAME[/GROUP]",
)
RAY = Kind("raycluster", "RayCluster", "rayclusters.ray.io", "ray.io/cluster", "NAME[/GROUP/REPLICA]")
POOL = Kind("nodepool", "NodePool", "nodes", "cloud.google.com/gke-nodepool")
POD = Kind("pod", "Pod", "pods")
DEPLOYMENT = Kind("deployment", "Deployment", "deployments.apps")
RAYJOB = Kind("rayjob", "RayJob", "rayjobs.ray.io", form=RAY.form)
RAYSERVICE = Kind("rayservice", "RayService", "rayservices.ray.io", form=RAY.form)
PATHWAYS = Kind("pathwaysjob", "PathwaysJob", "pathwaysjobs.pathways-job.pathways.domain")
CHILD_KINDS = {RAYJOB: RAY, RAYSERVICE: RAY, PATHWAYS: JOBSET}  # a parent makes a child, and that makes the pods
WORKLOADS = (JOB, JOBSET, LWS, RAY, POD, DEPLOYMENT, *CHILD_KINDS)
KINDS = (*WORKLOADS, POOL)


class Name(NamedTuple):
    """`parts` choose among its independent replicas."""

    kind: Kind
    name: str
    parts: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "/".join([self.kind.word, self.name, *self.parts])


def is_object_name(text: str) -> bool:
    return re.fullmatch(OBJECT_NAME, text) is not None


def kind_in(text: str) -> Kind | None:
    """Also as kubectl takes and prints it.

    >>> [kind_in(text).word for text in ("jobs/a", "JobSet/a", "leaderworkerset.leaderworkerset.x-k8s.io/a")]
    ['job', 'jobset', 'lws']
    """
    word, slash, _ = text.lower().partition("/")
    word = word.partition(".")[0].replace("-", "")
    word = _SHORT_WORDS.get(word, word)
    spelt = (kind for kind in KINDS if word in (kind.word, kind.title.lower(), f"{kind.title.lower()}s"))
    return next(spelt, None) if slash else None


def meanings(text: str) -> list[Name]:
    """One; or for a name with no kind, one of each. It becomes an argument of kubectl's, so it is checked."""
    kind = kind_in(text)
    if kind is None:
        return [Name(each, text) for each in KINDS if is_object_name(text)]
    name, *parts = text.split("/")[1:]
    are_parts_right = len(parts) <= kind.form.count("/") and all(re.fullmatch(_PART, part) for part in parts)
    if not (is_object_name(name) and are_parts_right):
        cause = f"{quoted(text)} is not the name of a {kind.title}"
        raise InputError(cause, f"Write it as {kind.word}/{kind.form}, with the name in lower case.")
    return [Name(kind, name, tuple(parts))]


def in_turns(names: Sequence[Name]) -> list[list[Name]]:
    """The meanings of a name, in the turns in which they are tried.

    A PathwaysJob has the name of its JobSet, and a pod or a Deployment often that of what it serves. So the kinds that
    label their pods or nodes come first.
    """
    turns = ([name for name in names if bool(name.kind.label) == is_first] for is_first in (True, False))
    return [turn for turn in turns if turn]
