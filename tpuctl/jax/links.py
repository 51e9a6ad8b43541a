"""What the runtime says of a slice's links, which its devices do not show: the wraparound, and any twist."""

import os
from collections.abc import Callable

from tpuctl.core.base.errors import ApiError
from tpuctl.core.base.messages import warn
from tpuctl.core.hardware import runtime_vars
from tpuctl.core.hardware.generations import Generation, Shape
from tpuctl.core.hardware.topology import Topology, usual_topology

Variable = Callable[[str], str | None]
_METADATA_SECONDS = 30


class LeaveToJaxError(Exception):
    """This mesh is JAX's to make. The message says why."""


def live_topology(shape: Shape, generation: Generation) -> Topology:
    """The generation's usual links, unless the runtime's variables say otherwise of a slice of this shape."""
    usual = usual_topology(shape, generation)
    variable: Variable = os.environ.get
    if usual.is_twist_assumed and not (_stated_twists(variable) or variable(runtime_vars.SKIP_METADATA)):
        variable = _with_vm_metadata(variable)
    # A compiler's devices may be those of another slice than this machine's.
    is_described = (variable(runtime_vars.TOPOLOGY) or str(usual)).strip().lower().partition("_")[0] == str(usual)
    twists = _stated_twists(variable)
    if True in twists:
        if len(twists) > 1 or not (is_described and usual.is_twist_assumed):
            raise LeaveToJaxError(f"it is not certain that these {usual} chips are twisted, as a variable says")
        return usual_topology(shape, generation, twisted=True)
    if usual.is_twist_assumed and not twists:
        warn(
            f"a {usual} slice may be twisted, and this one is assumed not to be; "
            f"say which with {runtime_vars.TWIST}=true or false on every worker"
        )
    regular = usual_topology(shape, generation, twisted=False)
    wrap = runtime_vars.parse_wrap(variable(runtime_vars.WRAP) or "")
    return regular.with_wrap(wrap) if wrap and is_described else regular


def _stated_twists(variable: Variable) -> set[bool]:
    suffix = (variable(runtime_vars.TOPOLOGY) or "").strip().lower().partition("_")[2]
    said = ({"twisted": True, "untwisted": False}.get(suffix), runtime_vars.parse_twist(variable(runtime_vars.TWIST)))
    return {each for each in said if each is not None}


def _with_vm_metadata(variable: Variable) -> Variable:
    """On a TPU VM the runtime reads these from the metadata. A machine with no chips is not asked."""
    from tpuctl.core.host.chips import find_host
    from tpuctl.core.settings import Settings

    settings = Settings(environ={**os.environ, "NO_GCE_CHECK": "", "GCE_METADATA_TIMEOUT": str(_METADATA_SECONDS)})
    if find_host(None, settings) is None:
        return variable
    from tpuctl.core.backends.this_machine.own_slice import Vm
    from tpuctl.core.base.deadline import Deadline
    from tpuctl.core.gcp.metadata import Metadata

    metadata = Metadata(settings, Deadline(3 * _METADATA_SECONDS))
    if metadata.zone() is None:  # a guess could give this process another mesh than the rest
        raise ApiError(
            f"the metadata server did not say whether this slice is twisted; set {runtime_vars.TWIST} to true or false",
            "Set it on every worker.",
        )
    vm = Vm(metadata)
    return lambda name: variable(name) or vm(name).optional_text()
