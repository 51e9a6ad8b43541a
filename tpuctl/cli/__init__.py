"""The command line. Commands register at start-up, and import what they need only when they run."""

import gc

# A short run makes little garbage, and looking for it takes a tenth of its time, much of that while click is imported.
gc.set_threshold(100_000)
