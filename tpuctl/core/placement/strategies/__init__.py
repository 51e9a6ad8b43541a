"""The strategies: the ways of placing a mesh on one slice. Each has `place` and `most_replicas`."""
