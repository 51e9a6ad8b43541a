"""Every node's kubelet, and the controller that notices when one is lost."""

import base64
import re
import signal
import time

from tests.support.command import CLOSED
from tests.support.kubernetes.fake.containers import Container
from tests.support.kubernetes.fake.store import Unknown
from tests.support.kubernetes.pools import TAINT
from tests.support.kubernetes.rest import condition, has_ended, is_deleted, name_of, warning_about, with_condition

_ENV = {"PATH": "/usr/bin:/bin", "HOME": "/root", "GCE_METADATA_HOST": CLOSED, "GCE_METADATA_IP": CLOSED}
_UNREACHABLE = {"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}
_LEAST_GRACE = 2  # the real one's too
_NOTICED_AFTER = 0.5


class Kubelet:
    """`wake(seconds)` asks for another turn."""

    def __init__(self, store, folder, wake, problems):
        self._store, self._folder, self._wake, self._problems = store, folder, wake, problems
        self.containers = {}  # by the pod's uid
        self.lost = {}  # when each lost node will be noticed
        self._deadlines, self._addresses, self._written = {}, {}, {}
        folder.mkdir()
        (folder / "hosts").write_text("127.0.0.1 localhost\n")

    def lose(self, node_name):
        self.lost[node_name] = time.monotonic() + _NOTICED_AFTER
        self._wake(_NOTICED_AFTER)

    def reconcile(self):
        noticed = {name for name, when in self.lost.items() if time.monotonic() >= when}
        for node in self._store.all("Node"):
            self._mark(node, name_of(node) in noticed)
        pods = {pod["metadata"]["uid"]: pod for pod in self._store.all("Pod") if "nodeName" in pod["spec"]}
        for uid, pod in pods.items():
            if pod["spec"]["nodeName"] not in self.lost:
                self._sync(uid, pod)
            elif pod["spec"]["nodeName"] in noticed and condition(pod, "Ready"):
                self._store.patch(pod, {"status": with_condition(pod["status"], "Ready", "False")})
        for uid in self.containers.keys() - pods.keys():
            self._stop(uid, 0)

    def _mark(self, node, is_lost):
        if is_lost and condition(node, "Ready"):
            why = {"reason": "NodeStatusUnknown", "message": "Kubelet stopped posting node status."}
            status = with_condition(node["status"], "Ready", "Unknown", **why)
            self._store.patch(node, {"spec": {"taints": [TAINT, _UNREACHABLE]}, "status": status})
        elif not is_lost and not condition(node, "Ready"):
            status = with_condition(node["status"], "Ready", reason="KubeletReady")
            self._store.patch(node, {"spec": {"taints": [TAINT]}, "status": status})

    def _sync(self, uid, pod):
        if has_ended(pod):  # which an earlier turn has reported
            if is_deleted(pod):
                self._store.delete(pod)
            return
        if uid not in self.containers and not is_deleted(pod) and self._has_secrets(pod):
            self.containers[uid] = self._start(uid, pod)
        if container := self.containers.get(uid):
            self._write_fields(pod, container)
            if is_deleted(pod):
                self._stop(uid, pod["metadata"]["deletionGracePeriodSeconds"])
        self._store.patch(pod, {"status": self._status(pod, container)})

    def _stop(self, uid, grace):
        container = self.containers[uid]
        if not container.is_running:
            return
        if uid not in self._deadlines:
            container.terminate()
            self._deadlines[uid] = time.monotonic() + max(grace, _LEAST_GRACE)
            self._wake(max(grace, _LEAST_GRACE))
        elif time.monotonic() >= self._deadlines[uid]:
            container.signal(signal.SIGKILL)

    def _has_secrets(self, pod):
        for volume in pod["spec"].get("volumes", []):
            for name in (source["secret"]["name"] for source in volume.get("projected", {}).get("sources", [])):
                if not self._store.find("Secret", pod["metadata"]["namespace"], name):
                    message = f'MountVolume.SetUp failed for volume "{volume["name"]}" : secret "{name}" not found'
                    self._store.add_once(warning_about(pod, "FailedMount", message))
                    return False
        return True

    def _start(self, uid, pod):
        (spec,) = pod["spec"]["containers"]
        container = Container(self._folder / uid, self._store.changed, self._on_change)
        container.bind(self._folder / "hosts", "/etc/hosts", read_only=True)
        for mount, volume in _mounts(pod):
            if "hostPath" in volume:
                container.bind(volume["hostPath"]["path"], mount["mountPath"], mount.get("readOnly"))
            elif volume.keys() & {"emptyDir", "projected", "downwardAPI"}:
                folder = container.inside(mount["mountPath"])
                container.bind(self._fill(folder, pod, volume), mount["mountPath"], "emptyDir" not in volume)
            else:
                raise Unknown(f"the volume {volume}")
        self._write_fields(pod, container)
        env = {}
        for each in spec.get("env", []):
            source = each.get("valueFrom")
            env[each["name"]] = self._field(pod, source) if source else _expand(each.get("value", ""), env)
        words = [_expand(word, env) for word in (*spec["command"], *spec.get("args", []))]
        host = pod["spec"].get("hostname", name_of(pod))
        container.start(words, _ENV | {"HOSTNAME": host} | env, host, spec.get("workingDir", "/"))
        return container

    def _on_change(self, problem):
        self._problems += filter(None, [problem])
        self._wake(0)

    def _fill(self, folder, pod, volume):
        folder.mkdir(parents=True, exist_ok=True)
        for source in (each["secret"] for each in volume.get("projected", {}).get("sources", [])):
            data = self._store.get("Secret", pod["metadata"]["namespace"], source["name"]).get("data", {})
            for item in source.get("items") or [{"key": key, "path": key} for key in data]:
                (folder / item["path"]).parent.mkdir(parents=True, exist_ok=True)
                (folder / item["path"]).write_bytes(base64.b64decode(data[item["key"]]))
        return folder

    def _write_fields(self, pod, container):
        for mount, volume in _mounts(pod):
            for item in volume.get("downwardAPI", {}).get("items", []):
                path, text = container.inside(mount["mountPath"]) / item["path"], self._field(pod, item)
                if self._written.get(path) != text:
                    (self._folder / "new").write_text(text)
                    (self._folder / "new").replace(path)
                    self._written[path] = text

    def _field(self, pod, source):
        path = source["fieldRef"]["fieldPath"]
        if match := re.fullmatch(r"metadata\.(labels|annotations)\['(.+)'\]", path):
            return pod["metadata"].get(match[1], {}).get(match[2], "")
        part, key = path.split(".")
        return self._address(pod) if path == "status.podIP" else pod[part][key]

    def _address(self, pod):
        """One on loopback for each host name, which every pod can then look up."""
        host, subdomain = pod["spec"].get("hostname", name_of(pod)), pod["spec"].get("subdomain")
        if host not in self._addresses:
            self._addresses[host] = f"127.2.{len(self._addresses) // 200}.{len(self._addresses) % 200 + 2}"
            full = f"{host}.{subdomain}.{pod['metadata']['namespace']}.svc.cluster.local"
            with (self._folder / "hosts").open("a") as hosts:
                print(self._addresses[host], *([full, f"{host}.{subdomain}"] if subdomain else []), host, file=hosts)
        return self._addresses[host]

    def _status(self, pod, container):
        phase, state = "Pending", {"waiting": {"reason": "ContainerCreating"}}
        if container and container.finished:
            phase, reason = ("Failed", "Error") if container.code else ("Succeeded", "Completed")
            ending = {"exitCode": container.code, "reason": reason}
            if message := container.inside("/dev/termination-log").read_bytes()[-4096:]:
                ending["message"] = message.decode(errors="replace")
            state = {"terminated": ending | {"startedAt": container.started, "finishedAt": container.finished}}
        elif container and container.started:
            phase, state = "Running", {"running": {"startedAt": container.started}}
        elif not container and is_deleted(pod):
            phase, state = "Failed", {"terminated": {"exitCode": 137, "reason": "ContainerStatusUnknown"}}
        spec, is_ready, address = pod["spec"]["containers"][0], phase == "Running", self._address(pod)
        own = {"name": spec["name"], "image": spec["image"], "state": state, "ready": is_ready, "restartCount": 0}
        status = with_condition(with_condition(pod["status"], "ContainersReady", str(is_ready)), "Ready", str(is_ready))
        status |= {"phase": phase, "containerStatuses": [own], "podIP": None if phase == "Pending" else address}
        return {"startTime": pod["metadata"]["creationTimestamp"]} | status


def _mounts(pod):
    """Outer folders first."""
    volumes = {volume["name"]: volume for volume in pod["spec"].get("volumes", [])}
    mounts = sorted(pod["spec"]["containers"][0].get("volumeMounts", []), key=lambda mount: mount["mountPath"])
    return [(mount, volumes[mount["name"]]) for mount in mounts]


def _expand(text, env):
    """
    >>> _expand("$(A) $$(A) $(B) $$ $A $(echo $$)", {"A": "1"})
    '1 $(A) $(B) $ $A $(echo $$)'
    """
    return re.sub(r"\$\$|\$\(([^)]*)\)", lambda match: "$" if match[0] == "$$" else env.get(match[1], match[0]), text)
