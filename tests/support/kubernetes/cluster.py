"""The interface of the `cluster` fixture. What the fake and the lab do in the same way is here."""

import os
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path

from tests.support.command import wait_until
from tests.support.kubernetes.jobsets import JobSetController
from tests.support.kubernetes.pools import TPU
from tests.support.kubernetes.rest import Client

CONTEXT = "tpus"


def host_folder(name, path, read_only=False):
    """A volume, and its mount at the same path."""
    mount = {"name": name, "mountPath": str(path), "readOnly": read_only}
    return {"name": name, "hostPath": {"path": str(path)}}, mount


class Cluster(Client, ABC):
    """Its own calls are an administrator's, which `forbid` and `cut` leave alone.

    `shared` is a folder of the test's. A pod with `shared_volume` and `shared_mount` has it at the same path.
    `problems` fail the test when it ends.
    """

    image = None
    is_fake = False
    context = CONTEXT

    def __init__(self, tpuctl, connect, namespace, headers=None):
        super().__init__(connect, namespace, headers)
        self.shared = tpuctl.folder / "shared"
        self.shared.mkdir()
        self.shared_volume, self.shared_mount = host_folder("shared", self.shared)
        self.problems = []
        self._jobsets = JobSetController(self, self.problems)

    def evict(self, pod_name):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod_name}}
        self.call("POST", self.path("Pod", f"{pod_name}/eviction"), eviction)

    def set_quota(self, chips):
        hard = {f"requests.{TPU}": str(chips)}
        if self.get("ResourceQuota", "chips"):
            self.patch("ResourceQuota", "chips", {"spec": {"hard": hard}})
        else:
            self.create({"kind": "ResourceQuota", "metadata": {"name": "chips"}, "spec": {"hard": hard}})
        wait_until(lambda: self.get("ResourceQuota", "chips").get("status", {}).get("hard") == hard)

    def processes(self):
        """The command line of each live process in a pod, by its id outside the pod."""
        found = {}
        for pid in filter(str.isdecimal, os.listdir("/proc")):
            with suppress(OSError):
                if self._is_in_a_pod(pid) and (line := Path(f"/proc/{pid}/cmdline").read_bytes()):
                    found[int(pid)] = line.replace(b"\0", b" ").decode(errors="replace").strip()
        return found

    def count(self, command):
        return list(self.processes().values()).count(command)

    @abstractmethod
    def lose_node(self, node_name, *, network=False):
        """Its kubelet dies, and its containers go on. It is marked as not ready only after a while."""

    @abstractmethod
    def restore_node(self, node_name):
        """Its kubelet starts again."""

    @abstractmethod
    def forbid(self, verb, resource):
        """The command's user loses a right, such as `create` on `secrets` or on `pods/exec`."""

    @abstractmethod
    def cut(self):
        """The command's streams from the API server break, and its new requests fail."""

    @abstractmethod
    def restore(self):
        """Undoes `cut`."""

    @abstractmethod
    def remove_jobsets(self):
        """The cluster no longer knows the kind."""

    @abstractmethod
    def close(self):
        """Leaves no process, and every chip free."""

    @abstractmethod
    def _is_in_a_pod(self, pid): ...
