"""The fake cluster's objects, the history of their changes, and their deletion and collection."""

import threading
import uuid

from tests.support.kubernetes.rest import KINDS, SERVED, Refusal, has_ended, is_deleted, merged, name_of, now, owners_of

FOREGROUND = "foregroundDeletion"


class Unknown(Exception):
    """The fake does not model what it was asked for, and so the test fails."""


class Store:
    """Hold `changed` to use it. A stored object is replaced and never altered, so the history needs no copies."""

    def __init__(self):
        self.changed = threading.Condition()
        self.history = []  # an event's type and its object, whose resourceVersion is its place here, from 1
        self._objects = {kind.title: {} for kind in SERVED}

    def all(self, kind, namespace=None):
        return [item for (where, _), item in self._objects[kind].items() if namespace in (None, where)]

    def find(self, kind, namespace, name):
        return self._objects[kind].get((namespace, name))

    def get(self, kind, namespace, name):
        if found := self.find(kind, namespace, name):
            return found
        raise Refusal(404, "NotFound", f'{KINDS[kind].resource} "{name}" not found')

    def add(self, manifest, *, dry_run=False):
        kind = KINDS[manifest["kind"]]
        item = merged({"apiVersion": kind.version, "metadata": new_identity()}, manifest)
        if self.find(kind.title, *_key(item)):
            raise Refusal(409, "AlreadyExists", f'{kind.resource} "{name_of(item)}" already exists')
        return item if dry_run else self._record("ADDED", item)

    def add_once(self, manifest):
        return self.find(manifest["kind"], *_key(manifest)) or self.add(manifest)

    def patch(self, item, changes):
        """It applies to the newest version. The object goes once it is deleted and nothing holds it."""
        old = self.get(item["kind"], *_key(item))
        new = merged(old, changes)
        metadata = new["metadata"]
        if is_deleted(new) and not metadata["deletionGracePeriodSeconds"] and not metadata.get("finalizers"):
            return self._record("DELETED", new)
        return old if new == old else self._record("MODIFIED", new)

    def release(self, item, finalizer):
        held = self.get(item["kind"], *_key(item))["metadata"].get("finalizers", [])
        return self.patch(item, {"metadata": {"finalizers": [each for each in held if each != finalizer] or None}})

    def delete(self, item, grace=None, *, foreground=False):
        """Only a pod that may be running has a grace period, which a later deletion can shorten."""
        metadata = item["metadata"]
        if item["kind"] != "Pod" or has_ended(item) or "nodeName" not in item["spec"]:
            grace = 0
        elif grace is None:
            grace = item["spec"]["terminationGracePeriodSeconds"]
        if is_deleted(item) and grace >= metadata["deletionGracePeriodSeconds"]:
            return item
        changes = {"deletionTimestamp": now(grace), "deletionGracePeriodSeconds": grace}
        if foreground:
            changes["finalizers"] = [*metadata.get("finalizers", []), FOREGROUND]
        return self.patch(item, {"metadata": changes})

    def collect_garbage(self):
        items = {item["metadata"]["uid"]: item for kind in self._objects.values() for item in kind.values()}
        waiting = {uid for uid, item in items.items() if FOREGROUND in item["metadata"].get("finalizers", [])}
        references = [each for item in items.values() for each in item["metadata"].get("ownerReferences", [])]
        blocked = {each["uid"] for each in references if each.get("blockOwnerDeletion")}
        for uid, item in items.items():
            owners = owners_of(item)
            if owners and not is_deleted(item) and all(each in waiting or each not in items for each in owners):
                self.delete(item, foreground=uid in blocked and bool(waiting.intersection(owners)))
        for uid in waiting - blocked:
            self.release(items[uid], FOREGROUND)

    def _record(self, event, item):
        item = merged(item, {"metadata": {"resourceVersion": str(len(self.history) + 1)}})
        if event == "DELETED":
            del self._objects[item["kind"]][_key(item)]
        else:
            self._objects[item["kind"]][_key(item)] = item
        self.history.append((event, item))
        self.changed.notify_all()
        return item


def new_identity():
    return {"uid": str(uuid.uuid4()), "creationTimestamp": now()}


def _key(item):
    return item["metadata"].get("namespace"), name_of(item)
