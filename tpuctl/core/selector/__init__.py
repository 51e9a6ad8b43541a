"""The selector: handing one host's cores to jobs. `ledger/__init__.py` explains how processes agree on that.

These constants are here so that the command line can show them in its help without importing the rest.
"""

DEFERRED_ORDINAL = -8193  # TensorFlow's value for "choose when the work runs"
DEFAULT_STATE_DIR = "/var/tmp/tpuctl"
