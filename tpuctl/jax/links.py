"""What the runtime says of a slice's links, which its devices do not show: the wraparound, and any twist."""

import os
from collections.abc import Callable
from dataclasses import replace

from tpuctl.core.errors import ApiError
from tpuctl.core.hardware import runtime_vars
from tpuctl.core.hardware.generations import Generation, Shape
from tpuctl.core.hardware.topology import Topology, can_twist, usual_topology

Variable = Callable[[str], str | None]
_METADATA_SECONDS = 30


def live_topology(shape: Shape, generation: Generation) -> Topology:
    """The generation's usual links, unless the runtime's variables say otherwise of a slice of this shape."""
    usual = usual_topology(shape, generation)
    variable: Variable = os.environ.get
    is_stated = variable(runtime_vars.TWIST) or variable(runtime_vars.SKIP_METADATA)
    if can_twist(shape, generation) and not is_stated:
        variable = _with_vm_metadata(variable)
    described, _, twist = (variable(runtime_vars.TOPOLOGY) or str(usual)).strip().lower().partition("_")
    if twist == "twisted" or (variable(runtime_vars.TWIST) or "").strip().lower() == "true":
        return replace(usual, twisted=True)
    wrap = runtime_vars.parse_wrap(variable(runtime_vars.WRAP) or "")
    # A compiler's devices may be those of another slice than this machine's.
    return usual.with_wrap(wrap) if wrap and described == str(usual) else usual


def _with_vm_metadata(variable: Variable) -> Variable:
    """On a TPU VM the runtime reads these from the metadata. A machine with no chips is not asked."""
    from tpuctl.core.host.chips import find_host
    from tpuctl.core.settings import Settings

    settings = Settings(environ={**os.environ, "NO_GCE_CHECK": "", "GCE_METADATA_TIMEOUT": str(_METADATA_SECONDS)})
    if find_host(None, settings) is None:
        return variable
    from tpuctl.core.cluster.sources.this_machine.vm import Vm
    from tpuctl.core.deadline import Deadline
    from tpuctl.core.gcp.metadata import Metadata

    metadata = Metadata(settings, Deadline(3 * _METADATA_SECONDS))
    if metadata.zone() is None:  # a guess could give this process another mesh than the rest
        raise ApiError(
            f"the metadata server did not say whether this slice is twisted; set {runtime_vars.TWIST} to true or false",
            "Set it on every worker.",
        )
    vm = Vm(metadata)
    return lambda name: variable(name) or vm(name).optional_text()
