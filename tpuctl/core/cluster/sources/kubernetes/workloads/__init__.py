"""Each kind of workload, with the `crews` that its owner and its pods describe. Either may be missing from a file."""
