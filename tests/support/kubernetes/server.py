"""A real etcd, kube-apiserver and Job controller on loopback, from the environment that `make peers` installs.

There is no scheduler and no kubelet, so `run` does what they would. Nothing ever connects to a pod's address.
"""

import socket
import subprocess
from contextlib import ExitStack, suppress

import requests
import yaml

from tests.support.command import ROOT, wait_until, write_script
from tests.support.keys import private_key_pem

BIN = ROOT / ".peers/kubernetes/bin"
KUBECTL = BIN / "kubectl"
_USERS = {"admin": ",system:masters", "forbidden": "", "pod-reader": "", "tenant": ""}
_PATHS = {
    "Job": "apis/batch/v1/namespaces/{}/jobs",
    "JobSet": "apis/jobset.x-k8s.io/v1alpha2/namespaces/{}/jobsets",
    "LeaderWorkerSet": "apis/leaderworkerset.x-k8s.io/v1/namespaces/{}/leaderworkersets",
    "RayCluster": "apis/ray.io/v1/namespaces/{}/rayclusters",
    "RayJob": "apis/ray.io/v1/namespaces/{}/rayjobs",
    "RayService": "apis/ray.io/v1/namespaces/{}/rayservices",
    "PathwaysJob": "apis/pathways-job.pathways.domain/v1/namespaces/{}/pathwaysjobs",
    "Workload": "apis/kueue.x-k8s.io/v1beta2/namespaces/{}/workloads",
    "Deployment": "apis/apps/v1/namespaces/{}/deployments",
    "ResourceClaimTemplate": "apis/resource.k8s.io/v1/namespaces/{}/resourceclaimtemplates",
    "Event": "api/v1/namespaces/{}/events",
    "RoleBinding": "apis/rbac.authorization.k8s.io/v1/namespaces/{}/rolebindings",
    "Pod": "api/v1/namespaces/{}/pods",
    "Node": "api/v1/nodes",
    "Namespace": "api/v1/namespaces",
    "CustomResourceDefinition": "apis/apiextensions.k8s.io/v1/customresourcedefinitions",
    "ClusterRole": "apis/rbac.authorization.k8s.io/v1/clusterroles",
    "ClusterRoleBinding": "apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
}


class Server:
    """Its kubeconfig has a context for each user, and some that cannot work."""

    def __init__(self, folder):
        self._folder = folder
        self._processes = []
        with ExitStack() as stack:
            sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
            self._etcd, self._peers, self.address = (f"127.0.0.1:{each.getsockname()[1]}" for each in sockets)
        self.kubeconfig = folder / "kubeconfig"
        self._http = requests.Session()
        self._http.trust_env, self._http.verify = False, str(folder / "certs/apiserver.crt")
        self._http.headers["Authorization"] = "Bearer token-of-admin"
        try:
            self._start_api()
        except BaseException:
            self.close()
            raise

    def start_controller(self):
        options = "--controllers=job-controller --leader-elect=false --secure-port=0 --kube-api-qps=500"
        self._start("kube-controller-manager", f"--kubeconfig={self.kubeconfig} {options}")

    def stop_controller(self):
        controller = self._processes.pop()
        controller.kill()
        controller.wait()

    def install(self, tpuctl):
        """Make it the cluster of the command's kubectl."""
        write_script(tpuctl.folder / "bin/kubectl", f'exec {KUBECTL} --cache-dir={self._folder}/cache "$@"')
        tpuctl.env |= {"KUBECONFIG": str(self.kubeconfig), "no_proxy": "127.0.0.1"}

    def call(self, method, kind, rest="", body=None, namespace="default"):
        url = f"https://{self.address}/{_PATHS[kind].format(namespace)}{rest}"
        headers = {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {}
        reply = self._http.request(method, url, json=body, headers=headers, timeout=60)
        assert reply.ok, reply.text
        return reply.json()

    def create(self, manifest, namespace="default"):
        version = _PATHS[manifest["kind"]].split("/namespaces")[0].split("/")[1:3]
        api_version = "v1" if version[0] == "v1" else "/".join(version)
        return self.call("POST", manifest["kind"], "", {"apiVersion": api_version, **manifest}, namespace)

    def pods_of(self, job, count, namespace="default"):
        """Their names by index, once the controller has made that many that are not being deleted."""

        def live():
            pods = self.call("GET", "Pod", f"?labelSelector=job-name={job}", namespace=namespace)["items"]
            names = {pod["metadata"]["name"]: pod["metadata"] for pod in pods}
            indexes = {
                name: int(metadata["labels"].get("batch.kubernetes.io/job-completion-index", 0))
                for name, metadata in names.items()
                if "deletionTimestamp" not in metadata
            }
            return sorted(indexes, key=indexes.get) if len(indexes) == count else None

        return wait_until(live, 120)

    def run(self, pod, address, node="some-node", namespace="default", phase="Running", **status):
        binding = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": pod}, "target": {"name": node}}
        self.call("POST", "Pod", f"/{pod}/binding", binding, namespace)
        self.set_status(pod, {"phase": phase, "podIP": address, **status}, namespace)

    def set_status(self, pod, status, namespace="default"):
        self.call("PATCH", "Pod", f"/{pod}/status", {"status": status}, namespace)

    def close(self):
        for process in reversed(self._processes):
            process.kill()
            process.wait()
        self._http.close()

    def _start_api(self):
        (self._folder / "sa.key").write_text(private_key_pem())
        users = (f"token-of-{name},{name},{name}{group}\n" for name, group in _USERS.items())
        (self._folder / "tokens.csv").write_text("".join(users))
        etcd, peers = f"http://{self._etcd}", f"http://{self._peers}"
        self._start(
            "etcd",
            f"--data-dir=etcd --listen-client-urls={etcd} --advertise-client-urls={etcd} --listen-peer-urls={peers} "
            f"--initial-advertise-peer-urls={peers} --initial-cluster=default={peers}",
        )
        self._start(
            "kube-apiserver",
            f"--etcd-servers={etcd} --cert-dir=certs --secure-port={self.address.partition(':')[2]} "
            "--bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none "
            "--service-account-key-file=sa.key --service-account-signing-key-file=sa.key "
            "--service-account-issuer=https://localhost --service-cluster-ip-range=10.96.0.0/24 "
            "--token-auth-file=tokens.csv --authorization-mode=RBAC "
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
        )
        self.kubeconfig.write_text(yaml.safe_dump(self._config()))
        wait_until(self._is_ready, 120)

    def _start(self, program, options):
        with (self._folder / f"{program}.log").open("w") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            env = {"HOME": str(self._folder)}
            self._processes.append(
                subprocess.Popen([BIN / program, *options.split()], cwd=self._folder, env=env, **streams)
            )

    def _is_ready(self):
        with suppress(OSError):
            return self._http.get(f"https://{self.address}/readyz", timeout=5).ok
        return False

    def _config(self):
        def plugin(command):
            return {"exec": {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": command}}

        clusters = {
            "here": {"server": f"https://{self.address}", "certificate-authority": self._http.verify},
            "unreachable": {"server": "https://127.0.0.1:9"},
            "untrusted": {"server": f"https://{self.address}"},
        }
        users = {name: {"token": f"token-of-{name}"} for name in (*_USERS, "stranger")}
        users |= {"no-plugin": plugin("gke-gcloud-auth-plugin-that-is-absent"), "failing-plugin": plugin("false")}
        contexts = {name: {"cluster": "here", "user": name} for name in users}
        contexts |= {name: {"cluster": name, "user": "admin"} for name in ("unreachable", "untrusted")}
        parts = {"cluster": clusters, "user": users, "context": contexts}
        config = {f"{key}s": [{"name": name, key: each} for name, each in part.items()] for key, part in parts.items()}
        return {"apiVersion": "v1", "kind": "Config", "current-context": "admin", **config}
