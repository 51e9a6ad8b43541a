"""Programs: the collectives of a compiled XLA module, and the time that they take on a placement.

model         what is kept of a module
reader        from a file or text to that
instructions  a module's text as computations and instructions
computations  how often each computation runs
loops         a loop's count, from its counter
operations    each operation that sends, once
shapes        the bytes of a collective
groups        the ways of writing who takes part
timing        the model of a step
"""
