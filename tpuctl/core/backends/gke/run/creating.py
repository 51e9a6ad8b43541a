"""Making a workload and what it owns: all of it, or nothing.

The Secrets and the Service need the workload's uid, so it comes first, and its pods wait for their mount meanwhile.
"""

from functools import partial

from tpuctl.core.backends.gke.run import control
from tpuctl.core.backends.gke.run.api import Api, ConflictError, collection_of
from tpuctl.core.backends.gke.run.checks import create
from tpuctl.core.backends.gke.run.manifests import Manifests
from tpuctl.core.backends.gke.run.patches import Manifest
from tpuctl.core.backends.gke.run.records import INCOMPLETE, JOB_LABEL
from tpuctl.core.base.errors import ApiError, TpuctlError
from tpuctl.core.base.messages import warn
from tpuctl.core.base.threads import all_in_parallel
from tpuctl.core.inputs.fields import Field
from tpuctl.core.jobs.model import InUseError

_SECONDS_TO_UNDO = 5


def create_all(api: Api, namespace: str, manifests: Manifests, name: str, deleting_command: str) -> Field:
    """The workload, as the server has it. `name` is what messages call it."""
    workload, metadata = manifests.workload, manifests.workload["metadata"]
    if manifests.dependents:
        workload = workload | {"metadata": metadata | {"annotations": metadata["annotations"] | {INCOMPLETE: "true"}}}
    path = f"{collection_of(Field(workload, name), namespace)}/{metadata['name']}"

    def ours(seconds: float | None = None) -> Field | None:
        found = api.find(path, seconds)
        return (
            found if found and found["metadata"]["labels"][JOB_LABEL].value == metadata["labels"][JOB_LABEL] else None
        )

    owner = None
    try:
        try:
            owner = create(api, namespace, workload)
        except ConflictError:  # perhaps with our own first try, whose reply was lost
            if not (owner := ours()):
                raise InUseError(
                    f"another run has just submitted {name}", "Run the command again to follow it."
                ) from None
        if manifests.dependents:
            all_in_parallel(partial(_make_dependent, api, namespace, owner), manifests.dependents)
            control.annotate(api, owner, {INCOMPLETE: None})
    except BaseException as reason:
        is_unsure = owner is None and (isinstance(reason, ApiError) or not isinstance(reason, TpuctlError))
        is_undone = False
        try:
            if owner := owner or (ours(_SECONDS_TO_UNDO) if is_unsure else None):
                control.delete(api, owner, seconds=_SECONDS_TO_UNDO)
            is_undone = owner is not None or not is_unsure  # a write with no answer may still take effect
        except TpuctlError:
            pass
        finally:
            if not is_undone:
                exists = "exists" if owner else "may exist"
                warn(f"{name} {exists}, but was not submitted whole; {deleting_command} deletes it")
        raise
    return owner


def _make_dependent(api: Api, namespace: str, owner: Field, manifest: Manifest) -> None:
    reference = {key: owner[key].text() for key in ("apiVersion", "kind")}
    reference |= {key: owner["metadata"][key].text() for key in ("name", "uid")}
    try:
        create(api, namespace, manifest | {"metadata": manifest["metadata"] | {"ownerReferences": [reference]}})
    except ConflictError:  # its name has the job's id in it, so it is from a try whose reply was lost
        return
