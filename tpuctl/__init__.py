"""TPU cluster and placement management. The library is `tpuctl.core`."""

__version__ = "0.1.0"
