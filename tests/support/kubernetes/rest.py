"""Kubernetes' REST API: its kinds and their paths, a client, and small readers of its objects."""

import json
import socket
import time
from contextlib import closing
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import urlencode

MERGE_PATCH = "application/merge-patch+json"


class Kind(NamedTuple):
    title: str
    version: str = "v1"
    is_namespaced: bool = True

    @property
    def plural(self):
        return f"{self.title.lower()}s"

    @property
    def group(self):
        return self.version.rpartition("/")[0]

    @property
    def resource(self):
        """As messages name it."""
        return f"{self.plural}.{self.group}".rstrip(".")

    def path(self, namespace, name=None):
        start = f"/apis/{self.version}" if self.group else "/api/v1"
        return "/".join(filter(None, [start, self.is_namespaced and f"namespaces/{namespace}", self.plural, name]))


SERVED = (  # by the fake too
    *map(Kind, ("Pod", "Secret", "Service", "Event", "ResourceQuota", "ServiceAccount")),
    Kind("Node", is_namespaced=False),
    Kind("Job", "batch/v1"),
    Kind("JobSet", "jobset.x-k8s.io/v1alpha2"),
)
_LAB_ONLY = (
    Kind("Namespace", is_namespaced=False),
    Kind("CustomResourceDefinition", "apiextensions.k8s.io/v1", False),
    Kind("ClusterRole", "rbac.authorization.k8s.io/v1", False),
    Kind("ClusterRoleBinding", "rbac.authorization.k8s.io/v1", False),
    Kind("SubjectAccessReview", "authorization.k8s.io/v1", False),
)
KINDS = {word: kind for kind in (*SERVED, *_LAB_ONLY) for word in (kind.title, kind.plural)}


class Refusal(Exception):
    def __init__(self, code, reason, message):
        super().__init__(message)
        self.code, self.reason, self.message = code, reason, message


class UnixConnection(HTTPConnection):
    def __init__(self, path):
        super().__init__("localhost")
        self._path = str(path)

    def connect(self):
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.connect(self._path)


class Client:
    """Threads may share it. A kind is a title or a plural, such as `Pod` or `pods`."""

    def __init__(self, connect, namespace, headers=None):
        self.namespace, self._connect, self._headers = namespace, connect, headers or {}

    def path(self, kind, name=None, **query):
        query = urlencode({key: value for key, value in query.items() if value is not None})
        return KINDS[kind].path(self.namespace, name) + (query and f"?{query}")

    def send(self, method, path, body=None):
        """The connection, from which the caller reads the reply."""
        connection = self._connect()
        headers = self._headers | {"Content-Type": MERGE_PATCH if method == "PATCH" else "application/json"}
        connection.request(method, path, None if body is None else json.dumps(body).encode(), headers)
        return connection

    def call(self, method, path, body=None):
        with closing(self.send(method, path, body)) as connection:
            reply = connection.getresponse()
            text = reply.read().decode(errors="replace")
        answer = json.loads(text) if reply.getheader("Content-Type") == "application/json" else text
        if reply.status >= 400:
            status = answer if isinstance(answer, dict) else {"message": answer}
            raise Refusal(reply.status, status.get("reason"), status["message"])
        return answer

    def create(self, manifest, **query):
        body = {"apiVersion": KINDS[manifest["kind"]].version, **manifest}
        return self.call("POST", self.path(manifest["kind"], **query), body)

    def get(self, kind, name):
        """None if it is absent."""
        return self._unless_absent("GET", self.path(kind, name))

    def list(self, kind, selector=None, fields=None):
        return self.call("GET", self.path(kind, labelSelector=selector, fieldSelector=fields))["items"]

    def patch(self, kind, name, changes):
        return self.call("PATCH", self.path(kind, name), changes)

    def delete(self, kind, name, **options):
        """`options` are DeleteOptions' fields. It may be gone already."""
        return self._unless_absent("DELETE", self.path(kind, name), {"propagationPolicy": "Background", **options})

    def log(self, pod, **query):
        return self.call("GET", self.path("Pod", f"{pod}/log", **query))

    def _unless_absent(self, *request):
        try:
            return self.call(*request)
        except Refusal as refusal:
            if refusal.code != 404:
                raise
        return None


def now(later=0):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + later))


def merged(document, patch):
    """A JSON merge patch, which changes neither argument."""
    if not isinstance(patch, dict):
        return patch
    old = document if isinstance(document, dict) else {}
    new = old | {key: merged(old.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in new.items() if value is not None}


def name_of(item):
    return item["metadata"]["name"]


def is_deleted(item):
    return "deletionTimestamp" in item["metadata"]


def has_ended(pod):
    return pod["status"]["phase"] in ("Succeeded", "Failed")


def condition(item, kind, status="True"):
    """None unless the object has it, with that status."""
    found = item.get("status", {}).get("conditions", [])
    return next((each for each in found if (each["type"], each["status"]) == (kind, status)), None)


def with_condition(status, kind, value="True", **fields):
    """A copy of the status. The time changes only with the value."""
    conditions = {each["type"]: each for each in status.get("conditions", [])}
    old = conditions.get(kind, {})
    since = old["lastTransitionTime"] if old.get("status") == value else now()
    conditions[kind] = {"type": kind, "status": value, "lastTransitionTime": since, **fields}
    return status | {"conditions": list(conditions.values())}


def reference_to(owner):
    names = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name_of(owner)}
    return names | {"uid": owner["metadata"]["uid"], "controller": True, "blockOwnerDeletion": True}


def owners_of(item):
    return [each["uid"] for each in item["metadata"].get("ownerReferences", [])]


def warning_about(item, reason, message):
    """An Event, whose name is the same each time that the object has that trouble."""
    uid, namespace = item["metadata"]["uid"], item["metadata"]["namespace"]
    involved = {"apiVersion": item["apiVersion"], "kind": item["kind"], "name": name_of(item), "uid": uid}
    return {
        "kind": "Event",
        "metadata": {"name": f"{uid}.{reason.lower()}", "namespace": namespace},
        "involvedObject": involved | {"namespace": namespace},
        "type": "Warning",
        "reason": reason,
        "message": message,
        "count": 1,
        "firstTimestamp": now(),
        "lastTimestamp": now(),
    }
