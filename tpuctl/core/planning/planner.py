"""The planner: from a model and a request to plans, with what the caller should know about them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tpuctl.core.base.arguments import duration_text
from tpuctl.core.placement.request import FILL
from tpuctl.core.planning.candidates import Candidates
from tpuctl.core.planning.chips import CHIPS, GIB
from tpuctl.core.planning.constants import Constants
from tpuctl.core.planning.estimate import TOO_BIG, Estimate, Estimator
from tpuctl.core.planning.fitted import ERRORS, FITTED
from tpuctl.core.planning.models.model import Model
from tpuctl.core.planning.plans import Plan, Planning, make_plan
from tpuctl.core.planning.request import PlanRequest
from tpuctl.core.planning.serving import ServingEstimator
from tpuctl.core.planning.shortlist import Shortlist, shortlist
from tpuctl.core.planning.training import TrainingEstimator
from tpuctl.core.planning.wanted import read_mesh, read_prices, read_types


def make_plans(model: Model, request: PlanRequest, constants: Constants = FITTED) -> Planning:
    request = _with_defaults(model, request)
    estimator = estimator_for(model, request, constants)
    found = _searched(model, request, estimator)
    plans = tuple(make_plan(*each, request, ERRORS[estimator.kind]) for each in found)
    notes = (*model.notes, *_notes(model, request, plans))
    return Planning(model, request, plans, _problem(found[0][0], request), notes)


def estimator_for(model: Model, request: PlanRequest, constants: Constants = FITTED) -> Estimator:
    if request.serve:
        return ServingEstimator(model, request, constants.serving)
    return TrainingEstimator(model, request, constants.training)


def _with_defaults(model: Model, request: PlanRequest) -> PlanRequest:
    """None of them loses precision unless the caller or the checkpoint already has."""
    request = replace(request, prices=read_prices(request.prices))
    if not request.serve:
        return replace(request, precision=request.precision or "bf16", optimizer=request.optimizer or "adamw")
    cache_precision = request.cache_precision or ("fp8" if request.precision in ("fp8", "int8") else "bf16")
    precision = request.precision or ("fp8" if model.quantization == "fp8" else "bf16")
    return replace(request, precision=precision, cache_precision=cache_precision)


def _searched(model: Model, request: PlanRequest, estimator: Estimator) -> Shortlist:
    """A mesh is whole if it fills a type that is named. With none named, it is whole only if it then does the job.

    Few who give a mesh for training with no data or fsdp mean that as a whole.
    """
    wanted, given = read_types(request.types), read_mesh(request)
    prices = {name: request.prices.get(name, chip.price) for name, chip in CHIPS.items()}
    are_named, has_fill = all(each.accelerator for each in wanted), FILL in given.values()
    may_be_whole = given and (are_named or has_fill or request.serve or given.keys() & {"data", "fsdp"})
    found: Shortlist = []
    for whole in (True, False) if may_be_whole else (False,):
        candidates = Candidates(model, request, wanted, given, whole=whole)
        found = shortlist(candidates, estimator, request, wanted if request.types else (), prices) or found
        if has_fill or (found and (are_named or not _problem(found[0][0], request))):
            break
    if not found:
        raise candidates.refusal()
    return found


def _problem(best: Estimate, request: PlanRequest) -> str | None:
    if best.verdict == TOO_BIG:
        there = best.layout.hardware.chip.hbm / GIB
        return (
            f"nothing fits: the nearest plan needs {best.fill * there:,.1f} GiB on each device, which has {there:.1f}"
        )
    if request.within and request.tokens and best.token_seconds > request.within / request.tokens:
        needed = duration_text(request.tokens * best.token_seconds)
        return f"no plan ends within {duration_text(request.within)}: the nearest takes {needed}"
    return None


def _notes(model: Model, request: PlanRequest, plans: Sequence[Plan]) -> Iterator[str]:
    if request.serve and model.quantization not in (None, request.precision):
        yield f"the checkpoint is quantized ({model.quantization}), and its weights are counted as {request.precision}"
    chips = dict.fromkeys(CHIPS[each.generation] for each in plans)
    slow = [chip.generation for chip in chips if request.precision not in ("bf16", *chip.faster_precisions)]
    if slow and not request.serve:
        yield f"{request.precision} products are no faster than bf16 ones on {' or '.join(slow)}"
