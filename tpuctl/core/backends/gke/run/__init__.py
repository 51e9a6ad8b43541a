"""Running on GKE. A workload is a job by itself, and its live pods also take commands, as a VM's workers do.

runner          submits a workload, follows its attempts and ends it
shells          commands, copies and logins in live pods, through `kubectl exec`
manifests       what is submitted, with wrapper.sh as the first process of each pod
watch           one attempt: the pods' logs, and `attempt` for what has become of each rank
api             the requests, which all go through one `kubectl proxy`
"""
