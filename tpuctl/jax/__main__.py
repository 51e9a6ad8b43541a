"""`python -m tpuctl.jax [--program FILE] (SCRIPT | -m MODULE) [ARGS]`."""

from tpuctl.jax.runner import main

main()
