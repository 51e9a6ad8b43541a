"""The use cases: the public functions, one module each. They check their arguments and join the parts of the core."""
