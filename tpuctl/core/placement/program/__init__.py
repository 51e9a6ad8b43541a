"""Programs: the collectives of a compiled XLA module, and the time that they take on a placement.

model         what is kept of a module
reader        from a file or text to that
computations  a module's instructions, and how often each computation runs
shapes        the bytes of a collective
groups        the ways of writing who takes part
timing        the model of a step
"""
