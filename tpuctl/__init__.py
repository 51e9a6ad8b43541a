"""TPU cluster and placement management. The library is `tpuctl.core`.

PYTEST_DONT_REWRITE: without these words, pytest warns any program that imported a package which has a plugin.
"""

__version__ = "0.1.0"
