"""Placements and topologies as other programs and files have them: what we write, and what we read back."""
