"""`python -m tpuctl.jax [--program FILE] (SCRIPT | -m MODULE) [ARGS]`, or `python -m tpuctl.jax --measure`."""

from tpuctl.jax.runner import main

main()
