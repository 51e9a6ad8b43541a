"""The use cases that reach a TPU's workers over ssh. They serve the command line, and are not in the public library."""
