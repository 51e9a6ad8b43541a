"""This machine's side of copying files, which is the same whatever carries them to a worker."""

RESULTS = "tpuctl-results"  # the folder that a job's files are fetched to
