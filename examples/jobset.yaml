# The shape of `kubectl get pods -o yaml` for a JobSet of two slices, cut down.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Pod
  metadata:
    name: llm-slice-job-0-0-b7k2x
    labels:
      batch.kubernetes.io/job-completion-index: "0"
      jobset.sigs.k8s.io/jobset-name: llm
      jobset.sigs.k8s.io/replicatedjob-name: slice-job
      jobset.sigs.k8s.io/replicatedjob-replicas: "2"
      jobset.sigs.k8s.io/job-index: "0"
  spec:
    nodeSelector: {cloud.google.com/gke-tpu-accelerator: tpu7x, cloud.google.com/gke-tpu-topology: 2x2x2}
    containers:
    - resources: {limits: {google.com/tpu: "4"}}
  status: {phase: Running, podIP: 10.8.0.7}
- apiVersion: v1
  kind: Pod
  metadata:
    name: llm-slice-job-0-1-m4q9d
    labels:
      batch.kubernetes.io/job-completion-index: "1"
      jobset.sigs.k8s.io/jobset-name: llm
      jobset.sigs.k8s.io/replicatedjob-name: slice-job
      jobset.sigs.k8s.io/replicatedjob-replicas: "2"
      jobset.sigs.k8s.io/job-index: "0"
  spec:
    nodeSelector: {cloud.google.com/gke-tpu-accelerator: tpu7x, cloud.google.com/gke-tpu-topology: 2x2x2}
    containers:
    - resources: {limits: {google.com/tpu: "4"}}
  status: {phase: Running, podIP: 10.8.0.4}
- apiVersion: v1
  kind: Pod
  metadata:
    name: llm-slice-job-1-0-z2w6c
    labels:
      batch.kubernetes.io/job-completion-index: "0"
      jobset.sigs.k8s.io/jobset-name: llm
      jobset.sigs.k8s.io/replicatedjob-name: slice-job
      jobset.sigs.k8s.io/replicatedjob-replicas: "2"
      jobset.sigs.k8s.io/job-index: "1"
  spec:
    nodeSelector: {cloud.google.com/gke-tpu-accelerator: tpu7x, cloud.google.com/gke-tpu-topology: 2x2x2}
    containers:
    - resources: {limits: {google.com/tpu: "4"}}
  status: {phase: Running, podIP: 10.8.1.7}
- apiVersion: v1
  kind: Pod
  metadata:
    name: llm-slice-job-1-1-f8t5n
    labels:
      batch.kubernetes.io/job-completion-index: "1"
      jobset.sigs.k8s.io/jobset-name: llm
      jobset.sigs.k8s.io/replicatedjob-name: slice-job
      jobset.sigs.k8s.io/replicatedjob-replicas: "2"
      jobset.sigs.k8s.io/job-index: "1"
  spec:
    nodeSelector: {cloud.google.com/gke-tpu-accelerator: tpu7x, cloud.google.com/gke-tpu-topology: 2x2x2}
    containers:
    - resources: {limits: {google.com/tpu: "4"}}
  status: {phase: Running, podIP: 10.8.1.4}
