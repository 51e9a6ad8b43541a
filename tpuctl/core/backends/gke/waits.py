"""Asking a live cluster why a workload waits."""

from collections.abc import Sequence
from contextlib import suppress

from tpuctl.core.backends.gke.kubectl import Kubectl
from tpuctl.core.backends.gke.objects import Objects, Workload
from tpuctl.core.backends.gke.pods import Pod
from tpuctl.core.backends.gke.related import AskedRelated
from tpuctl.core.base.errors import TpuctlError
from tpuctl.core.inputs.fields import Field


def reason_for_waiting(kubectl: Kubectl, owner: Field | None, pods: Sequence[Pod]) -> str | None:
    """In one line, why not all of a workload's pods run: its queue or quota, the scheduler, an image or a mount.

    It is None where nothing says, or what would say cannot be read. Nothing is asked when all the pods run.
    """
    objects = Objects()
    with suppress(TpuctlError):
        if owner:
            objects.take(owner)
        named = [name for name, _ in objects.owned_pods]
        for pod in pods:
            objects.take(pod.record, "pod")
        for (name, _), owned in objects.owned_pods.items():
            if name == named[0] if named else not owned.is_child:
                return Workload(name, owned, AskedRelated(kubectl)).waiting_reason
    return next(filter(None, (pod.waiting_reason for pod in pods if pod.is_live and not pod.is_running)), None)
