"""This machine as a source: the one answer to "where am I?", from a pod's variables and a VM's metadata."""
