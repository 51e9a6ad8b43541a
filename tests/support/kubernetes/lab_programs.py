"""Starts Kubernetes' own programs. This runs inside the lab's namespaces, in its folder."""

import json
import os
from pathlib import Path

from tests.support.command import wait_until
from tests.support.kubernetes.lab_shell import IMAGE, PROGRAMS, sh, write
from tests.support.kubernetes.pools import CHIPS_OF_A_NODE, TAINT, USER, node_labels

HUB, PORT = "10.8.0.1", 6443  # the API server, and DNS. Node N is 10.8.N.1, and its pods are 10.8.N.2 and up.
_CONTAINERD = """version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{image}"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {{ bin_dir = "{plugins}", conf_dir = "{folder}/cni" }}
"""


def start_cluster(folder, nodes):
    start_control_plane(folder)
    for number in range(1, nodes + 1):
        start_node(folder / f"node-{number}", number)
    wait_until(lambda: sh("sleep 0.3; kubectl get nodes 2>&1").count(" Ready ") == nodes, 120)
    chips = json.dumps({"status": CHIPS_OF_A_NODE})
    sh(f"kubectl patch $(kubectl get nodes -o name) --subresource=status --type=merge -p '{chips}'")
    wait_until(lambda: "default" in sh("kubectl get serviceaccounts 2>&1"), 120)
    wait_until(lambda: "not-ready" not in sh("kubectl get nodes -o jsonpath={..taints}"), 120)


def start_control_plane(folder):
    token = os.urandom(16).hex()
    Path("tokens").write_text(f"{token},admin,1,system:masters\n{os.urandom(16).hex()},{USER},2\n")
    sh(f"""openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=lab \
        -addext subjectAltName=IP:{HUB} 2>/dev/null
        kubectl config set-cluster lab --server=https://{HUB}:{PORT} --certificate-authority=cert --embed-certs
        kubectl config set-credentials admin --token={token}
        kubectl config set-context lab --cluster=lab --user=admin; kubectl config use-context lab""")
    start("etcd", "etcd --data-dir=/run/etcd")
    # With WatchList, a watch that names no version waits for news that an etcd this old does not send.
    start("apiserver", f"""kube-apiserver --feature-gates=WatchList=false \
        --etcd-servers=http://127.0.0.1:2379 --advertise-address={HUB} \
        --tls-cert-file=cert --tls-private-key-file=key --token-auth-file=tokens --authorization-mode=RBAC \
        --service-account-key-file=key --service-account-signing-key-file=key --service-account-issuer=https://lab \
        --service-cluster-ip-range=10.96.0.0/24 --kubelet-preferred-address-types=InternalIP""")  # fmt: skip
    wait_until(lambda: sh("sleep 0.3; kubectl get --raw /readyz 2>&1 || true") == "ok", 120)
    client = "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0"
    start("scheduler", f"kube-scheduler {client}")
    patience = "--node-monitor-grace-period=10s --node-monitor-period=1s"  # by default a lost node takes 50 s
    start("controllers", f"kube-controller-manager {client} {patience} --flex-volume-plugin-dir=lib --kube-api-qps=200")
    Path("Corefile").write_text(f". {{\nkubernetes cluster.local {{\nkubeconfig {folder}/kubeconfig lab\n}}\n}}\n")
    start("dns", "coredns")


def start_node(folder, number):
    """Each has its own network, mounts, containerd and kubelet. A line in its `again` restarts a killed kubelet."""
    name, net = folder.name, f"10.8.{number}"
    sh(f"""mkdir -p {name}/cni {name}/lib {name}/log; mkfifo {name}/again; ip netns add {name}
        ip link add {name} up master hub type veth peer eth0 netns {name}
        ip -n {name} link set lo up; ip -n {name} link add cni0 up type bridge
        ip -n {name} link set eth0 up master cni0; ip -n {name} address add {net}.1/16 dev cni0""")
    ipam = {"type": "host-local", "subnet": "10.8.0.0/16", "rangeStart": f"{net}.2", "rangeEnd": f"{net}.254"}
    write(folder / "cni/lab.conf", {"cniVersion": "0.4.0", "name": "lab", "type": "bridge", "ipam": ipam})
    plugins = next(PROGRAMS.glob("**/host-local")).parent
    (folder / "containerd.toml").write_text(_CONTAINERD.format(image=IMAGE, plugins=plugins, folder=folder))
    kubelet = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "registerWithTaints": [TAINT],
        "providerID": f"gce://lab-project/us-east5-b/{name}",
        "clusterDNS": [HUB],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "makeIPTablesUtilChains": False,
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "oomScoreAdj": 0,
        "failSwapOn": False,
        "evictionHard": {"memory.available": "1Mi"},
        "imageGCHighThresholdPercent": 100,
        "nodeLeaseDurationSeconds": 8,  # renewed four times as often
        "volumePluginDir": "/var/lib/volumes",
    }
    write(folder / "kubelet.json", kubelet)
    labels = ",".join(f"{key}={value}" for key, value in node_labels(f"pool-{(number - 1) // 4}").items())
    (folder / "start").write_text(f"""hostname {name}
        mount --bind {name}/lib /var/lib; mount --bind {name}/log /var/log; mount -t tmpfs none /run
        mount --make-rshared /
        containerd --config {name}/containerd.toml &
        # ctr waits for a socket that is missing, but not for one that does not listen yet.
        until ctr version >/dev/null; do sleep 0.1; done
        ctr --namespace k8s.io images import {PROGRAMS}/image.tar
        while :; do
            kubelet --config {name}/kubelet.json --kubeconfig kubeconfig --node-ip {net}.1 --node-labels {labels} &
            echo $! >{name}/kubelet.pid; wait $! || read -r _ <{name}/again
        done""")
    start(name, f"nsenter --net=/run/netns/{name} unshare --mount --uts sh -e {name}/start")


def start(name, command):
    sh(f"setsid {command} >{name}.log 2>&1 &")
