"""Which workload each pod belongs to, and which parent each workload."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from tpuctl.core.backends.gke.kinds.parents import borrowed_cluster, child_of
from tpuctl.core.backends.gke.names import CHILD_KINDS, DEPLOYMENT, JOB, WORKLOADS, Name, is_object_name
from tpuctl.core.backends.gke.workloads import state_of
from tpuctl.core.inputs.fields import Field

Key = tuple[Name, str | None]  # with the namespace
REVISION_LABEL = "pod-template-hash"  # on each pod of a Deployment
_LABELLING = [kind for kind in WORKLOADS if kind.label]


@dataclass
class OwnedPods:
    """A workload's owner, and its pods by name. `is_child` is for one that is a part of another, as a JobSet's Job is.

    For a kind that has a child, `parent` is the object that is named, and the rest is the child's.
    """

    owner: Field | None = None
    pods: dict[str, Field] = field(default_factory=dict)
    is_child: bool = False
    namespace: str | None = None
    parent: Field | None = None
    child: Name | None = None


def workloads_of(pod: Field) -> Iterator[Name]:
    """Anyone may give a pod any label, so one that cannot be a workload's name says nothing."""
    metadata = pod["metadata"]
    labels = metadata["labels"]
    names = {kind: labels[kind.label].optional_text() for kind in _LABELLING}
    # Before version 1.27 a Job's labels had no prefix. A pod that the server has stored has both of them.
    older = None if names[JOB] else labels["job-name"].optional_text()
    if older and (labels["controller-uid"] or not metadata["uid"] or _maker(metadata, JOB.title)):
        names[JOB] = older
    if (revision := labels[REVISION_LABEL].optional_text()) and (maker := _maker(metadata, "ReplicaSet")):
        names[DEPLOYMENT] = maker.removesuffix(f"-{revision}")
    return (Name(kind, name) for kind, name in names.items() if name and is_object_name(name))


def _maker(metadata: Field, kind: str) -> str | None:
    makers = (each for each in metadata["ownerReferences"].items() if each["kind"].value == kind)
    return next((each["name"].optional_text() for each in makers), None)


def joined(taken: Mapping[Key, OwnedPods]) -> dict[Key, OwnedPods]:
    """With manifests put beside their pods, and with each parent leading to its child."""
    workloads = _placed(taken)
    for (name, namespace), owned in list(workloads.items()):
        if name.kind in CHILD_KINDS and owned.owner:
            del workloads[name, namespace]
            workloads |= dict(_led(name, owned.owner, namespace, workloads))
    return workloads


def _placed(taken: Mapping[Key, OwnedPods]) -> dict[Key, OwnedPods]:
    """A manifest often has no namespace, and then goes with what has its name in any."""
    placed: dict[Key, OwnedPods] = {}
    with_a_namespace = {name for name, namespace in taken if namespace}
    for (name, namespace), owned in taken.items():
        if namespace and (loose := taken.get((name, None))):
            placed[name, namespace] = replace(owned, owner=owned.owner or loose.owner, pods=loose.pods | owned.pods)
        elif namespace or name not in with_a_namespace:
            placed[name, namespace] = replace(owned)
    return {key: placed[key] for key in taken if key in placed}


def _led(
    name: Name, parent: Field, namespace: str | None, workloads: Mapping[Key, OwnedPods]
) -> list[tuple[Key, OwnedPods]]:
    """The parent, once for each namespace that has its child. A parent's manifest has no status to name that."""
    child, is_borrowed = child_of(name, parent), bool(borrowed_cluster(parent))
    found: dict[Key, OwnedPods] = {}
    for (each, place), owned in workloads.items():
        if each.kind is CHILD_KINDS[name.kind] and (not namespace or place in (namespace, None)):
            maker = _maker(owned.owner["metadata"], name.kind.title) if owned.owner else None
            if each == child if child else maker == name.name:
                home = place or namespace
                found[name, home] = OwnedPods(owned.owner, owned.pods, is_borrowed, home, parent, each)
                # A cluster that has outlived its RayJob still holds chips, so it goes by its own name again.
                owned.is_child |= not is_borrowed and (not state_of(parent, []) or bool(state_of(owned.owner, [])))
    return list(found.items()) or [((name, namespace), OwnedPods(None, {}, is_borrowed, namespace, parent, child))]


def pod_selector(name: Name, owned: OwnedPods) -> str:
    """The labels that list its pods. A bare pod has none, and a parent's select nothing until it names its child."""
    if name.kind in CHILD_KINDS:
        return f"{CHILD_KINDS[name.kind].label}={owned.child.name if owned.child else ''}"
    if name.kind is not DEPLOYMENT:
        return name.kind.label and f"{name.kind.label}={name.name}"
    if not owned.owner:
        revisions = {pod["metadata"]["labels"][REVISION_LABEL].text() for pod in owned.pods.values()}
        return f"{REVISION_LABEL} in ({','.join(sorted(revisions))})" if revisions else REVISION_LABEL
    selector = owned.owner["spec"]["selector"]
    terms = [f"{key}={value}" for key, value in selector["matchLabels"].texts().items()]
    for term in selector["matchExpressions"].items():
        key, operator = term["key"].text(), term["operator"].text().lower()
        values = ",".join(value.optional_text() or "" for value in term["values"].items())
        terms.append({"exists": key, "doesnotexist": f"!{key}"}.get(operator, f"{key} {operator} ({values})"))
    return ",".join(terms)
