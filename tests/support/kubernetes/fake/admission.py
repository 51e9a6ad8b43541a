"""What the API server fills in, and what it refuses, when an object is made."""

import base64
import re
import uuid

from tests.support.kubernetes.fake.store import new_identity
from tests.support.kubernetes.pools import TPU
from tests.support.kubernetes.rest import KINDS, Refusal, has_ended, merged, name_of

BATCH = "batch.kubernetes.io/"
_QUOTA = f"requests.{TPU}"
_NAME = r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?"
_LABEL = r"([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?"


def create(store, manifest, *, dry_run=False):
    metadata = manifest["metadata"]
    name = metadata.get("name") or metadata["generateName"][:58] + uuid.uuid4().hex[:5]
    item = merged(manifest, {"metadata": {"name": name, **new_identity()}})
    if item["kind"] == "Job":
        item = _job(item)
    elif item["kind"] == "Pod":
        item = merged({"spec": {"terminationGracePeriodSeconds": 30}}, item) | {"status": {"phase": "Pending"}}
        _admit_pod(store, item, metadata.get("name") or metadata["generateName"])
    _validate(item)
    return store.add(item, dry_run=dry_run)


def chips_of(pod):
    return sum(int(each.get("resources", {}).get("limits", {}).get(TPU, 0)) for each in pod["spec"]["containers"])


def invalid(item, field, why):
    title = f"{item['kind']}.{KINDS[item['kind']].group}".rstrip(".")
    return Refusal(422, "Invalid", f'{title} "{name_of(item)}" is invalid: {field}: {why}')


def update_quotas(store):
    for quota in store.all("ResourceQuota"):
        used = {_QUOTA: str(_chips_in_use(store, quota["metadata"]["namespace"]))}
        store.patch(quota, {"status": {"hard": quota["spec"]["hard"], "used": used}})


def _job(job):
    own = {"job-name": name_of(job), "controller-uid": job["metadata"]["uid"]}
    labels = own | {BATCH + key: value for key, value in own.items()}
    defaults = {"parallelism": 1, "completions": 1, "backoffLimit": 6, "suspend": False, "completionMode": "NonIndexed"}
    job = merged(merged({"spec": defaults}, job), {"spec": {"template": {"metadata": {"labels": labels}}}})
    return merged({"metadata": {"labels": job["spec"]["template"]["metadata"]["labels"]}}, job) | {"status": {}}


def _validate(item):
    if not re.fullmatch(_NAME, name_of(item)):
        why = "a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.'"
        raise invalid(item, "metadata.name", f'Invalid value: "{name_of(item)}": {why}')
    for value in item["metadata"].get("labels", {}).values():
        if not re.fullmatch(_LABEL, value, re.ASCII):
            why = "a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or '.'"
            why = "must be no more than 63 bytes" if len(value) > 63 else why
            raise invalid(item, "metadata.labels", f'Invalid value: "{value}": {why}')
    if sum(len(base64.b64decode(value)) for value in item.get("data", {}).values()) > 1 << 20:
        raise invalid(item, "data", "Too long: may not be more than 1048576 bytes")


def _admit_pod(store, pod, given_name):
    def forbidden(name, why):
        return Refusal(403, "Forbidden", f'pods "{name}" is forbidden: {why}')

    namespace, account = pod["metadata"]["namespace"], pod["spec"].get("serviceAccountName", "default")
    if not store.find("ServiceAccount", namespace, account):
        why = f'error looking up service account {namespace}/{account}: serviceaccount "{account}" not found'
        raise forbidden(given_name, why)
    if priority := pod["spec"].get("priorityClassName"):
        raise forbidden(given_name, f"no PriorityClass with name {priority} was found")
    for quota in store.all("ResourceQuota", namespace):
        wanted, used, limit = chips_of(pod), _chips_in_use(store, namespace), int(quota["spec"]["hard"][_QUOTA])
        if wanted and wanted + used > limit:
            amounts = f"requested: {_QUOTA}={wanted}, used: {_QUOTA}={used}, limited: {_QUOTA}={limit}"
            raise forbidden(name_of(pod), f"exceeded quota: {name_of(quota)}, {amounts}")


def _chips_in_use(store, namespace):
    return sum(chips_of(pod) for pod in store.all("Pod", namespace) if not has_ended(pod))
