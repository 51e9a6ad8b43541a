"""Plans, as a caller gets them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tpuctl.core.base.frozen import FrozenDict
from tpuctl.core.planning.chips import PRICE_DATE
from tpuctl.core.planning.constants import MeasuredError
from tpuctl.core.planning.estimate import TIME_PARTS, Estimate
from tpuctl.core.planning.models.model import Model
from tpuctl.core.planning.request import PlanRequest

_HOUR, _DAY = 3600, 86_400


@dataclass(frozen=True)
class Plan:
    """One way to run a job. Its fields are those of `tpuctl plan -o json`."""

    reasons: tuple[str, ...]
    generation: str
    type: str
    topology: str
    slices: int
    chips: int
    devices: int
    mesh: Mapping[str, int]
    dcn: Mapping[str, int]
    batch: int
    remat: str | None
    offloads_projections: bool
    accumulate: int | None
    verdict: str
    memory_bytes: int
    lean_memory_bytes: int
    hbm_bytes: int
    step_seconds: float
    tokens_per_second: float
    bound: str
    error: MeasuredError
    days: float | None
    cost: float | None
    cost_per_million_tokens: float
    price_per_hour: float
    price_date: str | None
    cache_bytes: int | None
    most_sequences: int | None
    memory_parts: Mapping[str, int]
    time_parts: Mapping[str, float]


@dataclass(frozen=True)
class Planning:
    """The `plans`, the best first. `request` has its defaults filled in. `problem` says why none will do."""

    model: Model
    request: PlanRequest
    plans: tuple[Plan, ...]
    problem: str | None
    notes: tuple[str, ...]


def make_plan(estimate: Estimate, reasons: Sequence[str], request: PlanRequest, error: MeasuredError) -> Plan:
    layout, seconds = estimate.layout, estimate.seconds
    hardware, rate = layout.hardware, estimate.tokens / seconds
    given_price = request.prices.get(hardware.chip.generation)
    per_hour = hardware.chips * (given_price or hardware.chip.price)
    by_resource: dict[str, float] = defaultdict(float)
    for part, each in estimate.time.items():
        by_resource[TIME_PARTS[part][0]] += each
    memory = FrozenDict((part, round(size)) for part, size in estimate.memory.items() if size)
    return Plan(
        reasons=tuple(reasons),
        generation=hardware.chip.generation,
        type=hardware.accelerator.name,
        topology=str(hardware.accelerator.topology),
        slices=hardware.slices,
        chips=hardware.chips,
        devices=hardware.devices,
        mesh=FrozenDict(layout.mesh.long or {"data": 1}),
        dcn=FrozenDict(layout.crossing.long),
        batch=estimate.batch,
        remat=estimate.remat,
        offloads_projections=estimate.offloads_projections,
        accumulate=estimate.accumulate,
        verdict=estimate.verdict,
        memory_bytes=sum(memory.values()),
        lean_memory_bytes=round(estimate.lean),
        hbm_bytes=hardware.chip.hbm,
        step_seconds=_rounded(seconds),
        tokens_per_second=_rounded(rate),
        bound=max(by_resource, key=by_resource.__getitem__),
        error=error,
        days=request.tokens and _rounded(request.tokens / rate / _DAY),
        cost=request.tokens and _rounded(request.tokens / rate / _HOUR * per_hour),
        cost_per_million_tokens=_rounded(1e6 / rate / _HOUR * per_hour),
        price_per_hour=_rounded(per_hour),
        price_date=None if given_price else PRICE_DATE,
        cache_bytes=memory.get("cache"),
        most_sequences=estimate.most_sequences,
        memory_parts=memory,
        time_parts=FrozenDict((part, _rounded(each)) for part, each in estimate.time.items() if each),
    )


def _rounded(figure: float) -> float:
    """Far finer than the model is, and coarse enough to be the same under every version of Python's `sum`."""
    return float(f"{figure:.8g}")
