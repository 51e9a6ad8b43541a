"""Each kind of workload: the pod groups that its owner and pods describe. A file may lack either."""
