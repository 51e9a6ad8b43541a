"""Generations, topologies and the devices of a slice."""
