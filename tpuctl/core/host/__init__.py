"""This machine: its chips and its processes."""
