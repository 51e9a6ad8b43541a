"""Where a plan leads: the commands to run next, and the settings of other programs."""

from collections.abc import Callable, Iterator

from tpuctl.core.base.errors import InputError, shell_line
from tpuctl.core.base.messages import warn
from tpuctl.core.hardware.catalog import find_accelerator
from tpuctl.core.hardware.specs import SPECS
from tpuctl.core.planning.estimate import TIGHT, TOO_BIG
from tpuctl.core.planning.exports import Export, compile_settings, maxtext_settings, vllm_flags
from tpuctl.core.planning.plans import Plan, Planning
from tpuctl.render.planning import wording
from tpuctl.render.screen import Screen, command_lines
from tpuctl.render.text import lines

_COMPILE = "python -m maxtext.trainers.pre_train.train_compile"


def maxtext(planning: Planning) -> str:
    return _words(planning, maxtext_settings)


def vllm(planning: Planning) -> str:
    return _words(planning, vllm_flags)


def _words(planning: Planning, export: Callable[[Planning, Plan], Export]) -> str:
    """One on each line, which every shell's command substitution turns into arguments."""
    best = planning.plans[0]
    words, notes = export(planning, best)
    if (
        len(planning.plans) > 1
        or [best.type] != list(planning.request.types)
        or best.slices != (planning.request.slices or 1)
    ):
        notes = [f"these settings are for {wording.hardware(best)}", *notes]
    warn(*notes, *[f"the plan is {TIGHT}, so it may not fit"] * (best.verdict == TIGHT))
    return lines(words)


def compile_command(planning: Planning, plan: Plan) -> str:
    """Raises InputError where MaxText has no such job. A setting may have brackets, which a shell would expand."""
    return f"{_COMPILE} {shell_line(*compile_settings(planning, plan).words)}"


def settling(planning: Planning, plan: Plan, screen: Screen) -> Iterator[str]:
    """What to do about a tight plan."""
    if plan.verdict != TIGHT:
        return
    if planning.request.serve:
        yield f"It is tight: there is room for {plan.most_sequences:,} sequences of full length, so some may wait."
        return
    try:
        command = compile_command(planning, plan)
    except InputError as error:
        yield f"It is tight, and only a compile can settle that, but {error}."
        return
    yield "It is tight. MaxText settles that by compiling it, which needs no TPU:"
    yield from command_lines(command, screen)


def commands(planning: Planning) -> list[str]:
    """For the first plan, unless that cannot run."""
    best = planning.plans[0]
    if best.verdict == TOO_BIG:
        return []
    name = "serve" if planning.request.serve else "train"
    where = f"-t {best.type}"
    if best.topology != str(find_accelerator(best.type).topology):
        where += f" --topology {best.topology}"
    if best.slices > 1:
        where += f" --slices {best.slices}"
    dcn = f" --dcn {wording.mesh(best.dcn)}" if best.dcn else ""
    assign = f"tpuctl assign {where} --mesh {wording.mesh(best.mesh)}{dcn} -o summary"
    if best.slices > 1 and not SPECS[best.generation].default_runtime:  # only GKE joins such slices
        return [assign, f"tpuctl run jobset/{name} --create {where} --image IMAGE -- COMMAND"]
    return [assign, f"tpuctl create {name} {where}"]
