"""What would help a plan. Each change is planned in full, and is named only if the result is better."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from tpuctl.core.base.errors import InputError
from tpuctl.core.planning.chips import CHIPS
from tpuctl.core.planning.estimate import FITS, TIGHT, TOO_BIG
from tpuctl.core.planning.planner import make_plans
from tpuctl.core.planning.plans import Plan, Planning

_VERDICTS = (FITS, TIGHT, TOO_BIG)
_WORTH_NAMING = 1.03  # times the tokens a second
_NUMERICS = "it changes the numbers that the model computes"


class Advice(NamedTuple):
    """With these `changes` to the request, of which None leaves a choice to the search, there is this `plan`."""

    changes: dict[str, Any]
    plan: Plan
    caveat: str


def advice(planning: Planning, plan: Plan) -> list[Advice]:
    on_the_same = replace(
        planning.request,
        types=f"{plan.generation}-{plan.topology}",
        slices=plan.slices,
        batch=plan.batch,
        within=None,
    )
    found: list[Advice] = []
    for changes, caveat in _changes(planning, plan):
        with suppress(InputError):  # the change does not divide
            plans = make_plans(planning.model, replace(on_the_same, **changes)).plans
            other = replace(min(plans, key=lambda each: each.chips), reasons=())
            verdicts = _VERDICTS.index(other.verdict), _VERDICTS.index(plan.verdict)
            is_faster = other.tokens_per_second >= plan.tokens_per_second * _WORTH_NAMING and other.verdict != TOO_BIG
            is_better = verdicts[0] < verdicts[1] or (verdicts[0] == verdicts[1] and is_faster)
            if is_better and all(other != each.plan for each in found):
                found.append(Advice(changes, other, caveat))
    return found


def _changes(planning: Planning, plan: Plan) -> Iterator[tuple[dict[str, Any], str]]:
    request, chip = planning.request, CHIPS[plan.generation]
    given = {name: None for name in ("mesh", "remat", "accumulate") if getattr(request, name) is not None}
    if given:
        yield given, ""
    if plan.verdict != FITS:
        yield given | {"types": chip.generation, "slices": None, "batch": request.batch}, ""
    other_batch = "each sequence gets its tokens at another rate" if request.serve else "it changes what a step learns"
    yield {"batch": 2 * plan.batch if plan.verdict == FITS else plan.batch // 2}, other_batch
    if request.precision == "bf16":
        for precision in chip.faster_precisions or ("int8",) * request.serve:
            yield {"precision": precision} | ({"cache_precision": "fp8"} if request.serve else {}), _NUMERICS
    if request.cache_precision == "bf16":
        yield {"cache_precision": "fp8"}, _NUMERICS
    if request.optimizer == "adamw":
        yield {"optimizer": "adamw-bf16"}, _NUMERICS
