"""Running on GKE. A workload is a job by itself, and its live pods also take commands, as a VM's workers do.

runner          submits a workload, follows its attempts and ends it
shells          commands, copies and logins in live pods, through `kubectl exec`
manifests       what is submitted, with wrapper.sh as the first process of each pod
watch           one attempt: the pods' logs, and `attempt` for what has become of each rank
api             the requests, which all go through one `kubectl proxy`

Each pod's first process is a script in the manifest. It reports in the pod's log, and is told to stop through an
annotation that the kubelet writes to a file, so neither takes a connection to the pod. Copies, the doctor and commands
in live pods use the shells of `ssh/`, for which `ssh/transport.py` says what a transport must offer. A
proxy is used, since a kubectl for each pod's log would take gigabytes.
"""
