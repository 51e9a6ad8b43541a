"""Backends: all that is known about each kind of place. Only `registry` is imported from outside."""
