"""Handing one host's cores to jobs."""

DEFERRED_ORDINAL = -8193  # TensorFlow's value for "choose when the work runs"
DEFAULT_STATE_DIR = "/var/tmp/tpuctl"
