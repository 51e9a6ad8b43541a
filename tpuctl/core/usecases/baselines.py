"""Reading a baseline from a file, in any form that `verify` reads."""

import os

from tpuctl.core.base.errors import InputError, command, counted, quoted
from tpuctl.core.hardware.slices import Slice
from tpuctl.core.hardware.stated import stated_hardware
from tpuctl.core.inputs.files import read_file
from tpuctl.core.inputs.kinds import naming_wrong_kinds
from tpuctl.core.placement import BASELINES
from tpuctl.core.placement.model import Assignment
from tpuctl.core.placement.verify.rules import verify_file


def read_baseline(path: str, tpu_slice: Slice) -> Assignment:
    """A file that names no hardware is taken to be for `tpu_slice`."""
    if path != "-" and not os.path.exists(path):
        hint = f"Give {', '.join(BASELINES)}, or the path of a placement."
        raise InputError(f"`baseline` names {quoted(path)}, which is neither a strategy nor a file", hint)
    file = read_file(path)
    hardware: list[str] = []
    with naming_wrong_kinds([file], "verify"):
        try:
            report = verify_file(file, None, {})
        except InputError:
            stated = stated_hardware(tpu_slice.accelerator_type, str(tpu_slice.topology))
            report = verify_file(file, stated, {})
            hardware = ["-t", tpu_slice.accelerator_type] if tpu_slice.accelerator_type else []
            hardware += ["--topology", str(tpu_slice.topology)]
    if report.assignment is None:
        problem = f"has {counted(len(report.violations), 'violation')}" if report.violations else "places no devices"
        verify = command("tpuctl", "verify", path, *hardware)
        raise InputError(f"the baseline in {file.name} {problem}", f"See what {verify} says of it.")
    return report.assignment
