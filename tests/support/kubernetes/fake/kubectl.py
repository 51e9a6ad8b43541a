"""What the fake kubectl's commands mean. This runs in the test's process, and `kubectl_program` asks it."""

import json
import marshal
import os
import socket
import traceback
from contextlib import closing, suppress
from functools import partial

from tests.support.kubernetes.fake.serving import Handler, Listener
from tests.support.kubernetes.fake.store import Unknown
from tests.support.kubernetes.rest import KINDS, Refusal, has_ended

_VIEW = 'jsonpath={.current-context}{"\\n"}{..namespace}'
_OPTIONS = {
    "config": {"minify", "output"},
    "proxy": {"unix-socket"},
    "get": {"selector", "field-selector", "all-namespaces", "output"},
    "exec": {"stdin", "tty", "container"},
}


class _Failure(Exception):
    pass


class Call:
    """One run of kubectl. A proxy or a command in a pod lasts as long as the connection."""

    def __init__(self, cluster, connection):
        self._cluster, self._connection = cluster, connection
        with connection.makefile("rb") as stream:
            self._folder, words = marshal.load(stream)
        try:
            self._run(words)
        except _Failure as failure:
            self._tell(err=f"{failure}\n", code=1)
        except Refusal as refusal:
            self._tell(err=f"Error from server{f' ({refusal.reason})' if refusal.reason else ''}: {refusal}\n", code=1)
        except ConnectionError:  # kubectl was killed
            pass
        except Exception:
            cluster.problems.append(f"kubectl {words}: {traceback.format_exc()}")
            self._tell(err="error: the fake kubectl does not know this command\n", code=99)

    def _run(self, words):
        end = words.index("--") if "--" in words else len(words)
        verb, *names = (word for word in words[:end] if not word.startswith("--"))
        self._options = dict(word[2:].partition("=")[::2] for word in words[:end] if word.startswith("--"))
        self._rest = words[end + 1 :]
        if self._options.keys() - {"context", "namespace", *_OPTIONS[verb]}:
            raise Unknown(self._options)
        self._namespace = self._options.get("namespace", self._cluster.namespace)
        if (context := self._options.get("context", self._cluster.context)) != self._cluster.context:
            if verb == "config":
                raise _Failure(f"error: cannot locate context {context}")
            if verb == "proxy":
                raise _Failure(f'error: context "{context}" does not exist')
            raise _Failure(f"Error in configuration: context was not found for specified context: {context}")
        if verb in ("get", "exec") and self._cluster.is_cut:
            raise _Failure('error: Get "https://cluster.invalid/api": EOF')  # the real one first tries for 10 s
        getattr(self, f"_{verb}")(*names)

    def _tell(self, **reply):
        self._connection.sendall(marshal.dumps(reply))

    def _config(self, action):
        if (action, self._options["output"], "minify" in self._options) != ("view", _VIEW, True):
            raise Unknown(action)
        # As in the real one, --namespace changes nothing here.
        self._tell(out=f"{self._cluster.context}\n{self._cluster.namespace}", code=0)

    def _proxy(self):
        path = self._options["unix-socket"]
        try:
            listener = Listener(os.path.join(self._folder, path), partial(Handler, self._cluster, False))
        except OSError as error:
            raise _Failure(f"error: failed to listen on {path}: {error}") from None
        with closing(listener):
            self._tell(out=f"Starting to serve on {path}\n")
            self._connection.recv(1)

    def _get(self, resource, name=None):
        if self._options["output"] != "json":
            raise Unknown(self._options)
        kinds = self._cluster.api.kinds.values()
        if not (kind := next((k for k in kinds if resource in (k.resource, k.plural, k.title.lower())), None)):
            raise _Failure(f'error: the server doesn\'t have a resource type "{resource.partition(".")[0]}"')
        selectors = {"labelSelector": "selector", "fieldSelector": "field-selector"}
        query = {key: self._options[option] for key, option in selectors.items() if option in self._options}
        answer = self._read(
            kind._replace(is_namespaced=False) if "all-namespaces" in self._options else kind, name, query
        )
        if not name:
            items = [{"apiVersion": kind.version, "kind": kind.title, **item} for item in answer["items"]]
            answer = {"apiVersion": "v1", "kind": "List", "metadata": {"resourceVersion": ""}, "items": items}
        self._tell(out=json.dumps(answer) + "\n", code=0)

    def _read(self, kind, name, query):
        path = kind.path(self._namespace, name)
        self._cluster.requests.append(("GET", path))
        with self._cluster.changed:
            return self._cluster.api.answer("GET", path, query, None, is_admin=False)

    def _exec(self, name):
        cluster, api, kind = self._cluster, self._cluster.api, KINDS["Pod"]
        with cluster.changed:
            pod, cuts = self._read(kind, name, {}), cluster.cuts
            if has_ended(pod):
                phase = pod["status"]["phase"]
                raise _Failure(f"error: cannot exec into a container in a completed pod; current phase is {phase}")
            cluster.requests.append(("POST", kind.path(self._namespace, f"{name}/exec")))
            api.authorize("create", kind, self._namespace, name, "exec")
            if "nodeName" not in pod["spec"]:
                raise Refusal(400, "BadRequest", f"pod {name} does not have a host assigned")
            container = api.container_of(pod, self._options["container"])
            if api.is_out_of_reach(pod):
                node = f"{pod['spec']['nodeName']}:10250"
                why = f'Post "https://{node}/exec": dial tcp {node}: connect: connection refused'
                raise _Failure(f"error: Internal error occurred: error sending request: {why}")
            if not (container and container.is_running):
                why = f'unable to upgrade connection: container not found ("{self._options["container"]}")'
                raise _Failure(f"error: Internal error occurred: {why}")
            streams = {key: key in self._options for key in ("stdin", "tty")}
            self._tell(run=[*container.entering(), *self._rest], env=container.env, **streams)
            cluster.changed.wait_for(lambda: cluster.is_closed or cluster.cuts != cuts or api.is_out_of_reach(pod))
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)
