"""`manifest_patch`: the user's additions to what is submitted."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from tpuctl.core.backends.gke.names import JOB, JOBSET, POD, Kind
from tpuctl.core.base.limits import MAX_CONFIG_BYTES
from tpuctl.core.cluster import OUR_LABELS
from tpuctl.core.inputs.fields import Field
from tpuctl.core.inputs.files import read_file

CONTAINER = "main"
SERVICE = "Service"
Manifest = dict[str, Any]
_NEEDED: dict[str, type] = dict.fromkeys(("metadata", "labels", "annotations", "spec", "template"), dict)
_NEEDED |= {"containers": list, "replicatedJobs": list}
_KEYS = ("mountPath", "containerPort", "name")  # the first that an entry has tells it from the others in its list


class Patch(NamedTuple):
    kind: str
    content: Manifest


def read_patches(path: str, workload: Kind) -> tuple[Patch, ...]:
    """One for each document. With no `kind`, it is for the pods unless it has what only a Job or a JobSet has."""
    file = replace(read_file(path, MAX_CONFIG_BYTES), is_typed=True)
    kinds = [POD.title, JOB.title, JOBSET.title if workload is JOBSET else SERVICE]
    patches = []
    for document in file.documents or [file.document()]:
        document.allow_only(["apiVersion", "kind", "metadata", "spec"])
        spec = document["spec"]
        implied = JOBSET if "replicatedJobs" in spec else JOB if "template" in spec else POD
        if (kind := document["kind"].optional_text() or implied.title) not in kinds:
            raise document.error(
                f"is for a {kind}, and no such thing is submitted", f"Patch one of: {', '.join(kinds)}."
            )
        _check_keeps_ours(document)
        document["metadata"].allow_only(["name", "namespace", "labels", "annotations", "finalizers"])
        # A name is there only because kubectl's patches need one.
        metadata = {key: each.value for key, each in document["metadata"].entries() if key not in ("name", "namespace")}
        patches.append(Patch(kind, {"metadata": metadata} | ({"spec": spec.value} if spec.entries() else {})))
    return tuple(patches)


def _check_keeps_ours(part: Field) -> None:
    """Our script tells a preemption from a bug, and has to be the container's first process."""
    if isinstance(part.value, list):
        for each in part.items():
            _check_keeps_ours(each)
    elif isinstance(part.value, dict):
        for container in part["containers"].items():
            if container["name"].value in (None, CONTAINER) and ("command" in container or "args" in container):
                raise container.error("would replace the command", "Give the command after --.")
        for key, each in part.entries():
            if key in _NEEDED and not isinstance(each.value, _NEEDED[key]):
                raise each.error("would remove what the workload needs")
            if key.startswith(OUR_LABELS):
                raise each.error("is one of tpuctl's own", "Use another key.")
            _check_keeps_ours(each)
    elif not isinstance(part.value, (str, int, float, type(None))):
        raise part.error("is not text or a number", "Put quotes around it.")


def patched(manifest: Manifest, kind: str, patches: Iterable[Patch]) -> Manifest:
    for patch in patches:
        if patch.kind == kind:
            manifest = _merged(manifest, patch.content)
    return manifest


def _merged(ours: Any, theirs: Any, key: str = "") -> Any:
    """Mappings are merged, and null removes. In a list of mappings an entry joins that of its name, or else is added.

    >>> _merged({"a": 1, "volumes": [{"name": "x", "b": 2}]}, {"a": None, "volumes": [{"name": "x", "c": 3}, {"d": 4}]})
    {'volumes': [{'name': 'x', 'b': 2, 'c': 3}, {'d': 4}]}
    """
    if isinstance(theirs, dict):
        ours = ours if isinstance(ours, dict) else {}
        merged = ours | {name: _merged(ours.get(name), value, name) for name, value in theirs.items()}
        return {name: value for name, value in merged.items() if value is not None}
    if not (
        isinstance(ours, list) and isinstance(theirs, list) and all(isinstance(each, dict) for each in ours + theirs)
    ):
        return theirs
    entries = list(ours)
    for entry in theirs:
        by = next((each for each in _KEYS if each in entry), None)
        same = [at for at, each in enumerate(entries) if by and each.get(by) == entry[by]]
        if key in ("containers", "replicatedJobs") and not by:  # ours is the only one
            same = [0]
        if same:
            entries[same[0]] = _merged(entries[same[0]], entry)
        else:
            entries.append(entry)
    return entries
