"""What the lab and the fake cluster have in common: how their nodes look, and who the command is."""

GKE = "cloud.google.com/gke-"
TPU = "google.com/tpu"
TAINT = {"key": TPU, "value": "present", "effect": "NoSchedule"}
CHIPS_OF_A_NODE = {"capacity": {TPU: "4"}, "allocatable": {TPU: "4"}}
USER = "user"


def node_labels(pool, topology="4x4", accelerator="tpu-v6e-slice", machine="ct6e-standard-4t", chips=4):
    own = {"nodepool": pool, "tpu-accelerator": accelerator, "tpu-topology": topology, "accelerator-count": str(chips)}
    standard = {"node.kubernetes.io/instance-type": machine, "topology.kubernetes.io/zone": "us-east5-b"}
    return {GKE + key: value for key, value in own.items()} | standard
