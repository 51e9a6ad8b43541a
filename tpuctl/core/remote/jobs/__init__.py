"""Jobs: one command on several workers, from its start to the verdict on how it ended."""
