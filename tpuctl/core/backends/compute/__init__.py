"""Compute Engine. A slice of one host is a VM, and one of several is a managed instance *group*."""
