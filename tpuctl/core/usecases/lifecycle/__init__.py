"""The use cases that make and delete TPUs. They serve only the command line."""
