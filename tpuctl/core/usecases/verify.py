"""Verifying: checking the placement in a file."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from tpuctl.core.base import arguments
from tpuctl.core.base.errors import InputError, blaming
from tpuctl.core.base.messages import warn
from tpuctl.core.hardware.stated import stated_beside_file
from tpuctl.core.inputs.files import read_file
from tpuctl.core.inputs.kinds import naming_wrong_kinds
from tpuctl.core.placement.request import program_argument
from tpuctl.core.placement.verify.rules import Report, verify_file, with_cost_limit

if TYPE_CHECKING:
    from tpuctl.core.placement.program.model import Program


def verify(
    path: str | os.PathLike[str],
    accelerator_type: str | None = None,
    topology: str | None = None,
    weights: Mapping[str, float] | None = None,
    *,
    program: "Program | None" = None,
    all_to_all: Sequence[str] = (),
    at_most: float | None = None,
) -> Report:
    """Check the placement in a file. A broken rule is in the report; a file that cannot be read is an error.

    The type and `topology` give the hardware where the file does not name it. `weights` are by axis, as for `assign`,
    and replace any that the file has. A `program` is timed on the placement, as `report.assignment.step`.
    With `at_most`, it is a violation to cost more than that many times tpuctl's own placement.
    """
    weights = arguments.mapping_of(arguments.number)("weights", weights)
    program = arguments.optional(program_argument)("program", program)
    all_to_all = arguments.texts("all_to_all", all_to_all)
    at_most = arguments.optional(arguments.number)("at_most", at_most)
    if at_most is not None and not 0 < at_most < math.inf:
        raise arguments.wrong_argument("at_most", "a ratio above 0", at_most)
    stated = stated_beside_file(accelerator_type, topology)
    with blaming("path"):
        file = read_file(arguments.path("path", path))
    with naming_wrong_kinds([file], "verify"):
        report = verify_file(file, stated, weights, program, all_to_all)
    if at_most is not None and report.assignment:
        from tpuctl.core.placement.placer import place_again

        report = with_cost_limit(report, place_again(report.assignment), at_most)
    elif at_most is not None and report.valid:
        raise InputError(f"{file.name} places no devices, so it has no cost", "Leave out `at_most`.")
    warn(*report.notes)
    return report
