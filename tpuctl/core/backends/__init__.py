"""Backends: all that is known about each kind of place. Use cases reach them through `registry`."""
