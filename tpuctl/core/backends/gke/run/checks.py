"""Trying a workload on the server before it is made, so that what would be a silent wait is an error at once.

A JobSet's schema takes a Job that the server refuses, and a Job passes whose pods a quota or a policy would refuse. So
each is tried, down to a Pod.
"""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from tpuctl.core.backends.gke.names import JOBSET, POD
from tpuctl.core.backends.gke.pods import TPU_RESOURCE
from tpuctl.core.backends.gke.pools import Node
from tpuctl.core.backends.gke.run.api import Api, ConflictError, ForbiddenError, collection_of, path_of
from tpuctl.core.backends.gke.run.manifests import Manifests
from tpuctl.core.backends.gke.run.order import Order
from tpuctl.core.backends.gke.run.patches import Manifest
from tpuctl.core.backends.gke.run.records import Record
from tpuctl.core.base.errors import AccessError, InputError, NotFoundError, NotReadyError
from tpuctl.core.base.messages import warn
from tpuctl.core.base.threads import all_in_parallel
from tpuctl.core.hardware.gke import ACCELERATOR_LABEL, TOPOLOGY_LABEL
from tpuctl.core.inputs.fields import Field

_BY_A_ROLE = r"cannot \w+ resource"
_FREE_SOME = "Wait for others to end, or ask for a larger quota. `kubectl describe quota` shows what is used."


class QuotaError(NotReadyError):
    """The namespace has too little left of a quota."""


def fitted_to_the_nodes(api: Api, order: Order) -> Order:
    """Where a slice may be one host or two, it is two only if all the nodes of that kind are so."""
    if order.has_two_shapes:
        selector = f"{ACCELERATOR_LABEL}={order.shape.family.label},{TOPOLOGY_LABEL}={order.shape.topology}"
        with suppress(AccessError):
            nodes = map(Node, api.request("GET", path_of("v1", "nodes", None), labelSelector=selector)["items"].items())
            counts = Counter(node.hardware.chips for node in nodes if node.hardware)
            if counts and (order.shape.chips not in counts or order.slices > 1):
                return order.on_hosts_of(min(counts))
    return order


def check_on_the_server(api: Api, namespace: str, order: Order, record: Record, manifests: Manifests) -> None:
    """It changes nothing. In a queue a quota may be free by the workload's turn, so that is only a warning."""
    samples = {each["kind"]: each | {"data": {}} if "data" in each else each for each in manifests.dependents}
    made = [manifests.workload, *samples.values()]
    made_for_us = [*([manifests.job] if order.name.kind is JOBSET else []), manifests.pod]
    rights = [] if record.job.is_detached else ["list pods", "get pods/log"]
    rights += ["create pods/exec", "patch pods"] if record.holds else []
    checks: list[Callable[[], None]] = [
        *(partial(_try, api, namespace, each) for each in made),
        *(partial(_check_right, api, namespace, each) for each in rights),
        *(partial(_try, api, namespace, each, is_made_by_us=False) for each in made_for_us),
        partial(_check_quotas, api, namespace, order),
    ]
    try:
        all_in_parallel(lambda check: check(), checks)
    except QuotaError as error:
        if not order.spec.queue:
            raise
        warn(str(error))


def create(api: Api, namespace: str, manifest: Manifest, **query: object) -> Field:
    """A refusal is an error of the kind that says who can cure it."""
    kind = manifest["kind"]
    try:
        path = collection_of(Field(manifest, "a manifest"), namespace)
        return api.request("POST", path, manifest, None, fieldValidation="Strict", **query)
    except NotFoundError as error:
        if kind != JOBSET.title or "namespaces " in str(error):
            raise
        hint = "Install JobSet's controller; or for one slice, name the workload job/NAME, which needs none."
        raise NotFoundError("the cluster has no JobSets", hint) from None
    except ForbiddenError as error:
        if re.search(_BY_A_ROLE, str(error)):
            raise
        if "exceeded quota" in str(error):
            raise QuotaError(f"a quota refuses the workload: {error}", _FREE_SOME) from None
        hint = "Correct `service_account`, or give the pods what is asked for with `manifest_patch`."
        raise InputError(f"the cluster would refuse the workload's {kind}: {error}", hint) from None


def _try(api: Api, namespace: str, manifest: Manifest, *, is_made_by_us: bool = True) -> None:
    try:
        with suppress(ConflictError):  # a name is looked at last, so all else has passed
            create(api, namespace, manifest, dryRun="All")
    except ForbiddenError as error:
        if is_made_by_us:
            raise
        if manifest["kind"] == POD.title:
            warn(f"the workload's pods could not be tried first: {error}")


def _check_right(api: Api, namespace: str, right: str) -> None:
    """Now, and not when the job has run for days."""
    verb, resource, subresource, *_ = [*re.split("[ /]", right), ""]
    attributes = {"namespace": namespace, "verb": verb, "resource": resource, "subresource": subresource}
    version = "authorization.k8s.io/v1"
    review = {"apiVersion": version, "kind": "SelfSubjectAccessReview", "spec": {"resourceAttributes": attributes}}
    if not api.request("POST", path_of(version, "selfsubjectaccessreviews", None), review)["status"]["allowed"].flag():
        purpose, option = (
            ("following the job", "detach") if verb in ("list", "get") else ("fetching results", "no_fetch")
        )
        cause = f"you may not {right} in the namespace {namespace}, which {purpose} takes"
        raise AccessError(cause, f"Ask for a role such as roles/container.developer, or use `{option}=True`.")


def _check_quotas(api: Api, namespace: str, order: Order) -> None:
    """One Pod may fit where the whole workload does not, which would then hold some chips and wait."""
    wanted = {f"requests.{TPU_RESOURCE}": order.pods * order.shape.chips, "pods": order.pods, "count/pods": order.pods}
    with suppress(AccessError):
        for quota in api.request("GET", path_of("v1", "resourcequotas", namespace))["items"].items():
            hard, used = quota["status"]["hard"], quota["status"]["used"]
            for key, count in wanted.items() if not (quota["spec"]["scopes"] or quota["spec"]["scopeSelector"]) else ():
                if hard[key] and count > (left := _count(hard[key]) - _count(used[key])):
                    cause = f"the quota {quota['metadata']['name'].text()} has {max(0, left)} of {key} left"
                    raise QuotaError(f"{cause}, and the workload needs {count}", _FREE_SOME)


def _count(quantity: Field) -> int:
    """
    >>> _count(Field("2k", "")), _count(Field("16", "")), _count(Field("1Ki", ""))
    (2000, 16, 1024)
    """
    number, prefix, is_binary = re.findall(r"^(\d*)([kKMGT]?)(i?)", quantity.optional_text() or "")[0]
    return int(int(number or 0) * (1024 if is_binary else 1000) ** " KMGT".index(prefix.upper() or " "))
