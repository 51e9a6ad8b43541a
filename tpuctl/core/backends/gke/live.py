"""Fetching one workload of a live cluster, by its name."""

from functools import partial

from tpuctl.core.backends.gke.kinds.parents import child_of
from tpuctl.core.backends.gke.kubectl import Kubectl
from tpuctl.core.backends.gke.names import CHILD_KINDS, DEPLOYMENT, POD, Name
from tpuctl.core.backends.gke.objects import Objects, Workload
from tpuctl.core.backends.gke.ownership import OwnedPods, pod_selector
from tpuctl.core.backends.gke.related import AskedRelated
from tpuctl.core.base.errors import AccessError, NotFoundError, TpuctlError
from tpuctl.core.base.threads import in_parallel
from tpuctl.core.inputs.fields import Field


def fetch_workload(kubectl: Kubectl, name: Name) -> Workload:
    """Its owner and its pods as they are now, or NotFoundError. A parent is followed to the child that has the pods.

    Whatever else the workload needs to know, it asks when it is first used.
    """
    name, objects = name._replace(parts=()), Objects()
    unread: TpuctlError | None = None
    if name.kind is POD:
        objects.take(kubectl.get(POD.resource, name=name.name))
    elif name.kind in CHILD_KINDS:
        objects.take(parent := kubectl.get(name.kind.resource, name=name.name))
        if child := child_of(name, parent):  # until that is made, the parent says what it will be
            _take_with_pods(kubectl, child, objects)
    else:
        unread = _take_with_pods(kubectl, name, objects)
    owned = next((owned for (each, _), owned in objects.owned_pods.items() if each == name), OwnedPods())
    if unread and (isinstance(unread, NotFoundError) or not owned.pods):
        raise unread
    workload = Workload(name, owned, AskedRelated(kubectl))
    if unread:
        workload.notes.append(f"only the labels of its pods say how many {name} should have: {unread}")
    return workload


def _take_with_pods(kubectl: Kubectl, name: Name, objects: Objects) -> AccessError | NotFoundError | None:
    """Returns why the owner could not be read. Both are asked for at once, unless the owner has the pods' selector."""
    get_owner = partial(kubectl.get, name.kind.resource, name=name.name)
    calls = [get_owner]
    if name.kind is not DEPLOYMENT:
        calls.append(partial(kubectl.get, POD.resource, selector=pod_selector(name, OwnedPods())))
    owner, *pods = in_parallel(lambda call: call(), calls)
    if isinstance(owner, NotFoundError):
        return owner
    if isinstance(owner, Field):
        objects.take(owner)
    elif not isinstance(owner, AccessError):
        raise owner
    known = OwnedPods(owner if isinstance(owner, Field) else None)
    answer = pods[0] if pods else kubectl.get(POD.resource, selector=pod_selector(name, known))
    if isinstance(answer, TpuctlError):
        raise answer
    objects.take(answer)
    return owner if isinstance(owner, AccessError) else None
