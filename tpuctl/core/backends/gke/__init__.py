"""GKE, through kubectl or from its saved output. A *workload* owns pods, and numbers them.

tpuctl runs kubectl in place of a Kubernetes library. That adds no dependency, starts sooner than those that were tried,
follows every kubeconfig, and means that tpuctl never holds a cluster's token.
"""
