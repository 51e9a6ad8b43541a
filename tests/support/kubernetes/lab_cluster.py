"""`cluster` in the lab: a namespace of the real cluster, which the command reaches as a plain user, through a relay."""

import os
import signal
import ssl
import uuid
from contextlib import suppress
from functools import partial
from http.client import HTTPSConnection
from pathlib import Path
from types import SimpleNamespace

from tests.support.command import wait_until, write_script
from tests.support.kubernetes.cluster import CONTEXT, Cluster
from tests.support.kubernetes.lab_programs import HUB, PORT
from tests.support.kubernetes.lab_shell import IMAGE, PAUSE, PROGRAMS, sh
from tests.support.kubernetes.manifests import definition
from tests.support.kubernetes.pools import CHIPS_OF_A_NODE, TAINT, USER
from tests.support.kubernetes.rest import KINDS, SERVED, Refusal, condition, name_of
from tests.support.relay import Relay

_VERBS = ("get", "list", "watch", "create", "patch", "delete")
_JOBSET = KINDS["JobSet"]


class LabCluster(Cluster):
    """Its tests run one at a time, since they share the nodes and the user."""

    image = IMAGE

    def __init__(self, tpuctl, folder):
        self._folder, self._lost = Path(folder), set()
        tokens = {line.split(",")[1]: line.split(",")[0] for line in (self._folder / "tokens").read_text().split()}
        trust = ssl.create_default_context(cafile=self._folder / "cert")
        connect, namespace = partial(HTTPSConnection, HUB, PORT, context=trust), f"test-{uuid.uuid4().hex[:8]}"
        super().__init__(tpuctl, connect, namespace, {"Authorization": f"Bearer {tokens['admin']}"})
        self.create({"kind": "Namespace", "metadata": {"name": namespace}})
        self._grant_rights()
        if not self._has_jobsets():
            self.create(definition(_JOBSET.title, *_JOBSET.version.split("/")))
            wait_until(self._has_jobsets)
        wait_until(lambda: self.get("ServiceAccount", "default"))
        self._point(tpuctl, tokens[USER])
        self._jobsets.start()

    def lose_node(self, node_name, *, network=False):
        self._lost.add(node_name)
        if network:
            sh(f"ip link set {node_name} down")
        os.kill(int((self._folder / node_name / "kubelet.pid").read_text()), signal.SIGKILL)

    def restore_node(self, node_name):
        def registrations():
            return (self._folder / f"{node_name}.log").read_bytes().count(b"Successfully registered node")

        def is_usable():
            node = self.get("Node", node_name)
            return condition(node, "Ready") and node["spec"]["taints"] == [TAINT]

        before = registrations()
        sh(f"ip link set {node_name} up")
        (self._folder / node_name / "again").write_text("\n")
        wait_until(lambda: registrations() > before, 60)
        self.patch("Node", f"{node_name}/status", {"status": CHIPS_OF_A_NODE})  # a new kubelet sets them to none
        wait_until(is_usable, 60)
        self._lost.remove(node_name)

    def forbid(self, verb, resource):
        # kubectl asks for a WebSocket first, which counts as `get`.
        self._rights[resource] -= {"get", verb} if resource == "pods/exec" else {verb}
        self.patch("ClusterRole", self.namespace, {"rules": self._rules()})
        wait_until(lambda: not self._may(verb, resource))

    def cut(self):
        self._relay.cut(stays_down=True)

    def restore(self):
        self._relay.restore()

    def remove_jobsets(self):
        self._jobsets.close()
        self.delete("CustomResourceDefinition", _JOBSET.resource)
        wait_until(lambda: not self._has_jobsets() and not self.get("CustomResourceDefinition", _JOBSET.resource))

    def close(self):
        self._relay.close()
        self._jobsets.close()
        for kind in ("ClusterRoleBinding", "ClusterRole", "Namespace"):  # no pod can be made from now on
            self.delete(kind, self.namespace)
        for node_name in sorted(self._lost):
            self.restore_node(node_name)
        wait_until(self._end_pods, 120)

    def _end_pods(self):
        """True once none is left. A forced deletion would return while the kubelet still held the chips."""
        pods = self.list("Pod")
        for pod in pods:
            if pod["metadata"].get("deletionGracePeriodSeconds", 2) > 1:
                self.delete("Pod", name_of(pod), gracePeriodSeconds=1)
        for pid in self.processes():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return not pods

    def processes(self):
        return {pid: line for pid, line in super().processes().items() if line != PAUSE}

    def _is_in_a_pod(self, pid):
        return "/k8s.io/" in Path(f"/proc/{pid}/cgroup").read_text()

    def _has_jobsets(self):
        with suppress(Refusal):
            return self.list("JobSet") is not None
        return False

    def _grant_rights(self):
        resources = (*(kind.plural for kind in SERVED), "pods/log", "pods/exec", "pods/portforward")
        self._rights = {resource: set(_VERBS) for resource in resources}
        metadata, role = {"name": self.namespace}, {"kind": "ClusterRole", "name": self.namespace}
        self.create({"kind": "ClusterRole", "metadata": metadata, "rules": self._rules()})
        subjects = [{"kind": "User", "name": USER}]
        self.create({"kind": "ClusterRoleBinding", "metadata": metadata, "roleRef": role, "subjects": subjects})
        wait_until(lambda: self._may("get", "pods"))

    def _rules(self):
        rights = self._rights.items()
        return [{"apiGroups": ["*"], "resources": [name], "verbs": sorted(verbs)} for name, verbs in rights if verbs]

    def _may(self, verb, resource):
        resource, _, part = resource.partition("/")
        spec = {"user": USER, "resourceAttributes": {"verb": verb, "resource": resource, "subresource": part}}
        return self.create({"kind": "SubjectAccessReview", "spec": spec})["status"]["allowed"]

    def _point(self, tpuctl, token):
        told = SimpleNamespace(env={})  # to the relay, the API server is a pod's only worker
        self._relay = Relay(told, SimpleNamespace(workers=[SimpleNamespace(address=HUB)], port=PORT))
        server = f"https://{HUB}:{told.env['TPUCTL_SSH_PORT']}"
        parts = {
            "cluster": {"server": server, "certificate-authority": str(self._folder / "cert")},
            "user": {"token": token},
            "context": {"cluster": CONTEXT, "user": CONTEXT, "namespace": self.namespace},
        }
        config = {f"{key}s": [{"name": CONTEXT, key: part}] for key, part in parts.items()}
        path = tpuctl.write("kubeconfig", {"apiVersion": "v1", "kind": "Config", "current-context": CONTEXT, **config})
        write_script(tpuctl.folder / "bin/kubectl", f'exec {PROGRAMS}/bin/kubectl "$@"')
        tpuctl.env |= {"KUBECONFIG": str(path), "no_proxy": HUB}
