"""Driving the system's OpenSSH: its settings, keys and shared connections, and a shell on each worker."""
