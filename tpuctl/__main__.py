"""`python -m tpuctl`, which is the same as the `tpuctl` command."""

from tpuctl.cli.main import main

main()
