"""Placements and topologies in files."""
