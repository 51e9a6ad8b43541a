"""Verifying: checking the placement in a file."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from tpuctl.core import arguments
from tpuctl.core.errors import blaming
from tpuctl.core.hardware.stated import stated_beside_file
from tpuctl.core.inputs.files import read_file
from tpuctl.core.inputs.kinds import naming_misfits
from tpuctl.core.messages import warn
from tpuctl.core.placement.request import program_argument
from tpuctl.core.placement.verify.rules import Report, verify_file

if TYPE_CHECKING:
    from tpuctl.core.placement.program.model import Program


def verify(
    path: str | os.PathLike[str],
    accelerator_type: str | None = None,
    topology: str | None = None,
    weights: Mapping[str, float] | None = None,
    *,
    program: "Program | None" = None,
) -> Report:
    """Check the placement in a file. A broken rule is in the report; a file that cannot be read is an error.

    The type and `topology` give the hardware where the file does not name it. `weights` are by axis, as for `assign`,
    and replace any that the file has. A `program` is timed on the placement, as `report.assignment.step`.
    """
    weights = arguments.mapping_of(arguments.number)("weights", weights)
    program = arguments.optional(program_argument)("program", program)
    stated = stated_beside_file(accelerator_type, topology)
    with blaming("path"):
        file = read_file(arguments.path("path", path))
    with naming_misfits([file], "verify"):
        report = verify_file(file, stated, weights, program)
    warn(*report.notes)
    return report
