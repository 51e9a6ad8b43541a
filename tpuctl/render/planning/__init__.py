"""Plans, in each of their formats."""
