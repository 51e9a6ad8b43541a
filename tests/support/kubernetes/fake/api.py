"""The API server's answers. A request that it does not know raises `Unknown`."""

import json
import re
import time
from datetime import datetime

from tests.support.kubernetes.fake import admission
from tests.support.kubernetes.fake.store import Unknown
from tests.support.kubernetes.pools import USER
from tests.support.kubernetes.rest import SERVED, Refusal, merged, name_of, with_condition

_PATH = r"/(?:api/(v1)|apis/([^/]+/[^/]+))(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?(?:/([^/]+))?"
_LISTING = {"labelSelector", "fieldSelector", "resourceVersion"}
_PARAMETERS = {
    "get": set(),
    "list": _LISTING,
    "watch": {*_LISTING, "watch", "allowWatchBookmarks", "timeoutSeconds"},
    "create": {"dryRun", "fieldManager", "fieldValidation"},
    "patch": {"fieldManager"},
    "delete": set(),
    "get log": {"container", "timestamps", "follow", "sinceTime", "tailLines", "limitBytes"},
    "create eviction": set(),
}


class Api:
    """Hold the store's lock to use it. An answer is an object or a stream, which yields None when it has to wait."""

    def __init__(self, store, kubelet):
        self._store, self._kubelet = store, kubelet
        self.kinds = {(kind.version, kind.plural): kind for kind in SERVED}
        self.forbidden = set()

    def answer(self, method, path, query, body, *, is_admin):
        if not (match := re.fullmatch(_PATH, path)):
            raise Unknown(path)
        version, (namespace, plural, name, part) = match[1] or match[2], match.groups()[2:]
        if plural == "selfsubjectaccessreviews":
            asked = body["spec"]["resourceAttributes"]
            right = asked["verb"], "/".join(filter(None, (asked["resource"], asked["subresource"])))
            return body | {"status": {"allowed": right not in self.forbidden}}
        if not (kind := self.kinds.get((version, plural))):
            if plural != "jobsets":
                raise Unknown(path)
            raise Refusal(404, None, "404 page not found\n")
        reading = "get" if name else "watch" if query.get("watch") in ("true", "1") else "list"
        verb = {"GET": reading, "POST": "create", "PATCH": "patch", "DELETE": "delete"}[method]
        action = f"{verb} {part}" if part else verb
        if action not in _PARAMETERS or query.keys() - _PARAMETERS[action]:
            raise Unknown(f"{action} {path} with {query}")
        if not is_admin:
            self.authorize(verb, kind, namespace, name, part)
        if action == "create":
            return self._create(kind, namespace, body, "dryRun" in query)
        if action in ("list", "watch"):
            return (self._list if action == "list" else self._watch)(kind, namespace, query)
        handlers = {"patch": self._patch, "delete": self._delete, "get log": self._log, "create eviction": self._evict}
        item = self._store.get(kind.title, namespace, name)
        return item if action == "get" else handlers[action](kind, item, body or query)

    def authorize(self, verb, kind, namespace, name=None, part=None):
        resource = f"{kind.plural}/{part}" if part else kind.plural
        if (verb, resource) in self.forbidden:
            subject = f'{kind.resource} "{name}"' if name else kind.resource
            where = f'in the namespace "{namespace}"' if namespace else "at the cluster scope"
            why = f'User "{USER}" cannot {verb} resource "{resource}" in API group "{kind.group}" {where}'
            raise Refusal(403, "Forbidden", f"{subject} is forbidden: {why}")

    def container_of(self, pod, name):
        """None until it has started."""
        if name and name != pod["spec"]["containers"][0]["name"]:
            raise Refusal(400, "BadRequest", f"container {name} is not valid for pod {name_of(pod)}")
        return self._kubelet.containers.get(pod["metadata"]["uid"]) if pod["status"]["phase"] != "Pending" else None

    def is_out_of_reach(self, pod):
        return pod["spec"].get("nodeName") in self._kubelet.lost

    def _create(self, kind, namespace, body, dry_run):
        if (body.get("apiVersion"), body.get("kind")) != (kind.version, kind.title):
            raise Unknown(f"a {kind.title} that does not say so")
        return admission.create(self._store, merged(body, {"metadata": {"namespace": namespace}}), dry_run=dry_run)

    def _list(self, kind, namespace, query):
        items = sorted(filter(_chooser(kind, namespace, query), self._store.all(kind.title)), key=name_of)
        if kind.title != "JobSet":  # only a custom resource's items say what they are
            items = [merged(item, {"kind": None, "apiVersion": None}) for item in items]
        metadata = {"resourceVersion": str(len(self._store.history))}
        return {"kind": f"{kind.title}List", "apiVersion": kind.version, "metadata": metadata, "items": items}

    def _watch(self, kind, namespace, query):
        is_chosen, history = _chooser(kind, namespace, query), self._store.history
        since = int(query.get("resourceVersion") or 0)
        present = [] if since else [("ADDED", item) for item in self._store.all(kind.title)]

        def stream(events, seen):
            while True:
                events, seen = events + history[seen:], len(history)
                lines = [
                    json.dumps({"type": event, "object": item}) + "\n" for event, item in events if is_chosen(item)
                ]
                yield "".join(lines).encode() or None
                events = []

        return stream(present, since or len(history))

    def _patch(self, kind, item, changes):
        given, metadata = changes.get("metadata", {}), item["metadata"]
        if given.get("resourceVersion", metadata["resourceVersion"]) != metadata["resourceVersion"]:
            why = "the object has been modified; please apply your changes to the latest version and try again"
            raise _conflict(kind.resource, item, why)
        if given.get("uid", metadata["uid"]) != metadata["uid"]:
            raise admission.invalid(item, "metadata.uid", f'Invalid value: "{given["uid"]}": field is immutable')
        return self._store.patch(item, changes)

    def _delete(self, kind, item, options):
        uid = item["metadata"]["uid"]
        if (given := options.get("preconditions", {}).get("uid", uid)) != uid:
            why = f"the UID in the precondition ({given}) does not match the UID in record ({uid})"
            title = f"{kind.title}.{kind.group}".rstrip(".")
            raise _conflict(title, item, f"{why}. The object might have been deleted and then recreated")
        policy = options.get("propagationPolicy", "Orphan" if kind.title == "Job" else "Background")
        if policy == "Orphan":
            raise Unknown("a deletion that leaves the dependents, as a Job's does by default")
        left = self._store.delete(item, options.get("gracePeriodSeconds"), foreground=policy == "Foreground")
        is_returned = kind.title in ("Pod", "Service") or left["metadata"].get("finalizers")
        return left if is_returned else {"kind": "Status", "apiVersion": "v1", "status": "Success"}

    def _evict(self, kind, pod, _):
        why = {"reason": "EvictionByEvictionAPI", "message": "Eviction API: evicting"}
        self._store.delete(self._store.patch(pod, {"status": with_condition(pod["status"], "DisruptionTarget", **why)}))
        return {"kind": "Status", "apiVersion": "v1", "status": "Success"}

    def _log(self, kind, pod, query):
        container, name = self.container_of(pod, query.get("container")), pod["spec"]["containers"][0]["name"]
        if "nodeName" not in pod["spec"]:
            return None
        if self.is_out_of_reach(pod):
            node = f"{pod['spec']['nodeName']}:10250"
            url = f"https://{node}/containerLogs/{pod['metadata']['namespace']}/{name_of(pod)}/{name}"
            raise Refusal(500, None, f'Get "{url}": dial tcp {node}: connect: connection refused')
        if not container:
            why = "is waiting to start: ContainerCreating"
            raise Refusal(400, "BadRequest", f'container "{name}" in pod "{name_of(pod)}" {why}')
        return self._lines(pod, container, query)

    def _lines(self, pod, container, query):
        seen = max(0, len(container.lines) - int(query.get("tailLines", len(container.lines))))
        room = int(query.get("limitBytes", 1 << 62))
        # The fraction of a second is lost on the way to the kubelet.
        since = datetime.fromisoformat(re.sub(r"(\.\d+)?Z", "+00:00", query.get("sinceTime", "1970-01-01T00:00:00Z")))
        first, label = since.timestamp() * 10**9, _stamp if query.get("timestamps") == "true" else lambda _: b""
        while not self.is_out_of_reach(pod):
            is_last = container.finished or query.get("follow") != "true"
            data = b"".join(label(when) + line for when, line in container.lines[seen:] if when >= first)[:room]
            seen, room = len(container.lines), room - len(data)
            if data or not is_last:
                yield data or None
            if is_last or not room:
                return


def _stamp(nanoseconds):
    seconds, rest = divmod(nanoseconds, 10**9)
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(seconds))}.{rest:09}Z ".encode()


def _conflict(title, item, why):
    return Refusal(409, "Conflict", f'Operation cannot be fulfilled on {title} "{name_of(item)}": {why}')


def _chooser(kind, namespace, query):
    wanted = [(("kind",), kind.title), *([(("metadata", "namespace"), namespace)] if namespace else [])]
    for parameter, form in (
        ("labelSelector", r"[\w./-]+"),
        ("fieldSelector", r"metadata\.name|involvedObject\.\w+|reason|type"),
    ):
        for term in filter(None, query.get(parameter, "").split(",")):
            if not (match := re.fullmatch(rf"({form})(?:==?([\w.-]*))?", term)):
                raise Unknown(f"the selector {term}")
            keys = ("metadata", "labels", match[1]) if parameter == "labelSelector" else match[1].split(".")
            wanted.append((keys, match[2]))

    def holds(found, keys, value):
        for key in keys:
            found = (found or {}).get(key)
        return found is not None if value is None else found == value

    return lambda item: all(holds(item, keys, value) for keys, value in wanted)
