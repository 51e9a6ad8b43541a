"""Reaching workers through the system's OpenSSH: its settings and keys, a shell on each worker, and the VMs' runner."""

ROUTES = ("internal", "external", "iap")
