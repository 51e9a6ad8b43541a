"""The hardware of an order: a type, a shape and a runtime, checked against the catalog as far as that goes."""

import re
from typing import NamedTuple

from tpuctl.core.errors import InputError, quoted
from tpuctl.core.hardware.catalog import Accelerator, find_accelerator, parse_type
from tpuctl.core.hardware.specs import SPECS
from tpuctl.core.hardware.spellings import near_spellings, read_spelling
from tpuctl.core.tpu_spec import TpuSpec


class Size(NamedTuple):
    """One slice. `topology` is there if one was asked for, and `accelerator` if the catalog has the generation."""

    accelerator_type: str
    runtime_version: str
    topology: str | None = None
    accelerator: Accelerator | None = None


def checked_size(spec: TpuSpec) -> Size:
    if not spec.accelerator_type:
        raise InputError("no type of TPU is given", "Give `accelerator_type`, such as v6e-8; `tpuctl types` has all.")
    runtime = spec.runtime_version
    if runtime is not None and not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,127}", runtime, re.ASCII):
        raise InputError(f"{quoted(runtime)} is not a runtime version", "Give one such as v2-alpha-tpuv6e.")
    if read_spelling(spec.accelerator_type) is None and (size := _newer_than_the_catalog(spec)):
        return size
    name = parse_type(spec.accelerator_type)
    default_runtime = SPECS[name.generation.name].default_runtime
    if default_runtime is None:
        raise InputError(
            f"{name.generation.name} is not in the Cloud TPU API, which is what tpuctl asks for TPUs",
            "It is to be had through GKE, as with xpk, or through Compute Engine.",
        )
    accelerator = find_accelerator(spec.accelerator_type, spec.topology)
    topology = str(accelerator.topology) if name.topology_with(spec.topology) else None
    return Size(accelerator.name, runtime or default_runtime, topology, accelerator)


def _newer_than_the_catalog(spec: TpuSpec) -> Size | None:
    """None for what is no type at all, or more likely a slip for one of ours."""
    text = str(spec.accelerator_type).strip().lower()
    if not re.fullmatch(r"[a-z][a-z0-9]{0,31}-[1-9][0-9]{0,5}", text):
        return None
    if not spec.runtime_version:
        if near_spellings(text):
            return None
        raise InputError(
            f"{text} is of a generation that tpuctl does not know, so it has no runtime for it",
            "Check it against `tpuctl types`. If it is right, give `runtime_version`, and it is sent as it is.",
        )
    if spec.topology:
        raise InputError(f"a shape cannot be asked for with {text}, an unknown generation", "Leave out `topology`.")
    return Size(text, spec.runtime_version)
