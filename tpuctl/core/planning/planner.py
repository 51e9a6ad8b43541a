"""The planner: from a model and a request to plans, with what the caller should know about them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tpuctl.core.base.arguments import duration_text
from tpuctl.core.base.errors import InputError, blaming
from tpuctl.core.placement.request import FILL
from tpuctl.core.planning.candidates import Candidates, read_mesh, read_types
from tpuctl.core.planning.chips import CHIPS, GIB
from tpuctl.core.planning.constants import Constants
from tpuctl.core.planning.estimate import TOO_BIG, Estimator
from tpuctl.core.planning.fitted import ERRORS, FITTED
from tpuctl.core.planning.models.model import Model
from tpuctl.core.planning.plans import Plan, Planning, make_plan
from tpuctl.core.planning.request import PlanRequest
from tpuctl.core.planning.serving import ServingEstimator
from tpuctl.core.planning.shortlist import Shortlist, shortlist
from tpuctl.core.planning.training import TrainingEstimator


def make_plans(model: Model, request: PlanRequest, constants: Constants = FITTED) -> Planning:
    request = _with_defaults(model, request)
    estimator = estimator_for(model, request, constants)
    error = ERRORS[estimator.kind]
    plans = tuple(make_plan(*each, request, error) for each in _searched(model, request, estimator))
    return Planning(model, request, plans, _problem(plans[0], request), (*model.notes, *_notes(model, request, plans)))


def estimator_for(model: Model, request: PlanRequest, constants: Constants = FITTED) -> Estimator:
    if request.serve:
        return ServingEstimator(model, request, constants.serving)
    return TrainingEstimator(model, request, constants.training)


def _with_defaults(model: Model, request: PlanRequest) -> PlanRequest:
    """None of them loses precision unless the caller or the checkpoint already has."""
    prices: dict[str, float] = {}
    for name, price in request.prices.items():
        with blaming("prices"):
            generation, accelerator = read_types([name])[0]
        if accelerator or generation.name in prices:
            cause = (
                f"{generation.name} is given two prices" if not accelerator else f"{accelerator.name} is no generation"
            )
            raise InputError(
                f"`prices`: {cause}", f"Give one price for a chip and an hour, as in {generation.name}=1.5."
            )
        prices[generation.name] = price
    if not request.serve:
        return replace(
            request, precision=request.precision or "bf16", optimizer=request.optimizer or "adamw", prices=prices
        )
    cache_precision = request.cache_precision or ("fp8" if request.precision in ("fp8", "int8") else "bf16")
    precision = request.precision or ("fp8" if model.quantization == "fp8" else "bf16")
    return replace(request, precision=precision, cache_precision=cache_precision, prices=prices)


def _searched(model: Model, request: PlanRequest, estimator: Estimator) -> Shortlist:
    """A mesh is taken as whole if it fills a type that is named, or some other type on which it then fits."""
    wanted, given = read_types(request.types), read_mesh(request)
    prices = {name: request.prices.get(name, chip.price) for name, chip in CHIPS.items()}
    each_named = wanted if request.types else ()
    found: Shortlist = []
    for whole in (True, False) if given else (False,):
        candidates = Candidates(model, request, wanted, given, whole=whole)
        found = shortlist(candidates, estimator, request, each_named, prices) or found
        is_settled = found and (found[0][0].verdict != TOO_BIG or all(each.accelerator for each in wanted))
        if is_settled or FILL in given.values():
            break
    if not found:
        raise candidates.refusal()
    return found


def _problem(best: Plan, request: PlanRequest) -> str | None:
    if best.verdict == TOO_BIG:
        needed, there = best.memory_bytes / GIB, best.hbm_bytes / GIB
        return f"nothing fits: the nearest plan needs {needed:,.1f} GiB on each device, which has {there:.1f}"
    if (
        request.within
        and request.tokens
        and (needed := request.tokens / best.tokens_per_second) > request.within * (1 + 1e-6)
    ):
        return f"no plan ends within {duration_text(request.within)}: the nearest takes {duration_text(needed)}"
    return None


def _notes(model: Model, request: PlanRequest, plans: Sequence[Plan]) -> Iterator[str]:
    if request.serve and model.quantization not in (None, request.precision):
        yield f"the checkpoint is quantized ({model.quantization}), and its weights are counted as {request.precision}"
    chips = dict.fromkeys(CHIPS[each.generation] for each in plans)
    slow = [chip.generation for chip in chips if request.precision not in ("bf16", *chip.faster_precisions)]
    if slow and not request.serve:
        yield f"{request.precision} products are no faster than bf16 ones on {' or '.join(slow)}"
