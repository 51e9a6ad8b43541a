"""`cluster` with no Kubernetes: an API server and its controllers in the test's process, and real processes for pods.

`requests` has the method and the path of each request that the command has sent.
"""

import os
import signal
import sys
import tempfile
import threading
import traceback
from functools import partial
from pathlib import Path

from tests.support.command import write_script
from tests.support.kubernetes.cluster import Cluster
from tests.support.kubernetes.fake import kubectl_program
from tests.support.kubernetes.fake.admission import update_quotas
from tests.support.kubernetes.fake.api import Api
from tests.support.kubernetes.fake.jobs import JobController
from tests.support.kubernetes.fake.kubectl import Call
from tests.support.kubernetes.fake.kubelet import Kubelet
from tests.support.kubernetes.fake.scheduler import schedule
from tests.support.kubernetes.fake.serving import Handler, Listener
from tests.support.kubernetes.fake.store import Store
from tests.support.kubernetes.pools import TAINT, TPU, node_labels
from tests.support.kubernetes.rest import KINDS, UnixConnection, with_condition


class FakeCluster(Cluster):
    image = "fake.invalid/python:1"
    is_fake = True

    def __init__(self, tpuctl):
        self._sockets = tempfile.TemporaryDirectory(dir="/tmp")  # a socket's path must be short
        admin, calls = Path(self._sockets.name, "admin"), Path(self._sockets.name, "kubectl")
        super().__init__(tpuctl, partial(UnixConnection, admin), "team")
        self.requests, self.cuts, self.is_cut, self.is_closed = [], 0, False, False
        self._store, self._is_due, self._timers = Store(), False, []
        self.changed = self._store.changed
        self._kubelet = Kubelet(self._store, tpuctl.folder / "pods", self._wake, self.problems)
        self.api = Api(self._store, self._kubelet)
        self.add_pool("pool-0")
        self.add_pool("pool-1")
        self._listeners = [Listener(admin, partial(Handler, self, True)), Listener(calls, partial(Call, self))]
        self.create({"kind": "ServiceAccount", "metadata": {"name": "default"}})
        program = f"{sys.executable} -I -S {kubectl_program.__file__}"
        write_script(tpuctl.folder / "bin/kubectl", f'exec {program} {calls} "$@"')
        tpuctl.env["KUBECONFIG"] = str(tpuctl.write("kubeconfig", {"current-context": self.context}))
        threading.Thread(target=self._control, daemon=True).start()
        self._jobsets.start()

    def add_pool(self, pool, topology="4x4", hosts=4, *, chips=4, labels=None, **hardware):
        """Only the fake can. `hardware` may have an `accelerator` and a `machine`."""
        labels = node_labels(pool, topology, chips=chips, **hardware) | (labels or {})
        with self.changed:
            first = len(self._store.all("Node")) + 1
            for number in range(first, first + hosts):
                name, address = f"node-{number}", f"127.3.{number // 200}.{number % 200}"
                status = {key: {TPU: str(chips)} for key in ("capacity", "allocatable")}
                status["addresses"] = [
                    {"type": "InternalIP", "address": address},
                    {"type": "Hostname", "address": name},
                ]
                node = {"kind": "Node", "metadata": {"name": name, "labels": labels | {"kubernetes.io/hostname": name}}}
                node["spec"] = {"taints": [TAINT], "providerID": f"gce://lab-project/us-east5-b/{name}"}
                self._store.add(node | {"status": with_condition(status, "Ready", reason="KubeletReady")})

    def lose_node(self, node_name, *, network=False):
        if network:
            raise NotImplementedError("only the lab's nodes have a network of their own")
        with self.changed:
            self._store.get("Node", None, node_name)
            self._kubelet.lose(node_name)
            self._wake(0)

    def restore_node(self, node_name):
        with self.changed:
            del self._kubelet.lost[node_name]
            self._kubelet.reconcile()
            self._wake(0)

    def forbid(self, verb, resource):
        self.api.forbidden.add((verb, resource))

    def cut(self):
        with self.changed:
            self.is_cut, self.cuts = True, self.cuts + 1
            self.changed.notify_all()

    def restore(self):
        self.is_cut = False

    def remove_jobsets(self):
        self._jobsets.close()
        del self.api.kinds[KINDS["JobSet"].version, "jobsets"]

    def close(self):
        self._jobsets.close()
        with self.changed:
            self.is_closed = True
            self.changed.notify_all()
            for container in self._kubelet.containers.values():
                container.signal(signal.SIGKILL)
        for container in self._kubelet.containers.values():
            container.join()
        for timer in self._timers:
            timer.cancel()
        for listener in self._listeners:
            listener.close()
        self._sockets.cleanup()

    def _is_in_a_pod(self, pid):
        namespace = os.readlink(f"/proc/{pid}/ns/pid")
        return any(container.namespace == namespace for container in list(self._kubelet.containers.values()))

    def _wake(self, seconds):
        with self.changed:
            if seconds:
                self._timers.append(timer := threading.Timer(seconds, self._wake, [0]))
                timer.daemon = True
                timer.start()
            else:
                self._is_due = True
                self.changed.notify_all()

    def _control(self):
        """Every controller has a turn after any change, until none of them changes anything more."""
        store, jobs, seen = self._store, JobController(self._store), 0
        turns = (jobs.reconcile, partial(schedule, store), self._kubelet.reconcile, store.collect_garbage)
        while True:
            with self.changed:
                while not (self.is_closed or self._is_due or len(store.history) > seen):
                    self.changed.wait()
                if self.is_closed:
                    return
                seen, self._is_due = len(store.history), False
                try:
                    for turn in (*turns, partial(update_quotas, store)):
                        turn()
                except Exception:
                    self.problems.append(traceback.format_exc())
                    traceback.print_exc()  # the test will now wait in vain, and this says why
                    return
