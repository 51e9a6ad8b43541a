"""The words and figures that the formats for people share."""

from collections.abc import Iterator, Mapping

from tpuctl.core.placement.mesh import mesh_text
from tpuctl.core.planning.chips import GIB
from tpuctl.core.planning.plans import Plan, Planning
from tpuctl.render.text import printable

_LONG_SEQUENCE = 32_768


def figure(number: float) -> str:
    """Three significant digits, which is more than the model has.

    >>> [figure(each) for each in (0.012345, 1.0, 99.96, 87_312.5, 0)]
    ['0.0123', '1.00', '100', '87,300', '0']
    """
    rounded = f"{number:.2e}"
    return f"{float(rounded):,.{max(0, 2 - int(rounded.partition('e')[2]))}f}" if number else "0"


def count(number: float) -> str:
    """In millions, billions or trillions."""
    scale, letter = next((each for each in ((1e12, "T"), (1e9, "B"), (1e6, "M")) if number >= each[0]), (1, ""))
    return figure(number / scale) + letter if letter else f"{number:,.0f}"


def seconds(time: float) -> str:
    return f"{figure(time)}s" if time >= 1 else f"{figure(time * 1000)}ms"


def step(plan: Plan) -> str:
    return f"{seconds(plan.step_seconds)} +/-{plan.error.median:.0%}"


def gib(size: float) -> str:
    return f"{size / GIB:,.1f}"


def mesh(sizes: Mapping[str, int]) -> str:
    return mesh_text(list(sizes), list(sizes.values()))


def hardware(plan: Plan) -> str:
    return plan.type if plan.slices == 1 else f"{plan.slices} x {plan.type}"


def heading(planning: Planning) -> str:
    model, request = planning.model, planning.request
    size = f"{count(model.parameters)} parameters" + (
        f", {count(model.active_parameters)} active" * bool(model.experts)
    )
    sequences = f"{request.batch:,} " if request.batch else ""
    if request.serve:
        prompt = f", {request.prompt:,} of them prompt" if request.prompt else ""
        job = f"serving {sequences}sequences of {request.seq:,} tokens{prompt}"
        precision = f"{request.precision} weights and {request.cache_precision} cache"
    else:
        job = f"training on {sequences}sequences of {request.seq:,} tokens"
        precision = f"{request.precision} and {request.optimizer}"
    total = f"; {count(request.tokens)} tokens in all" if request.tokens else ""
    return f"{printable(model.name)}: {size}; {job}, with {precision}{total}"


def caveats(planning: Planning) -> Iterator[str]:
    """How far the times and the prices can be trusted."""
    request, plans, error = planning.request, planning.plans, planning.plans[0].error
    yield (
        f"Times are estimates. On {error.runs} published runs of {error.kind}, "
        f"the median error was {error.median:.0%} and the worst {error.worst:.0%}."
    )
    if request.serve and not request.prompt:
        yield "A server is slower than decoding alone: give --prompt to count its prefill and its own time."
    unseen = {
        "accumulation": any((each.accumulate or 1) > 1 for each in plans),
        "a pipeline": any("pipeline" in each.mesh for each in plans),
        "an expert axis in training": not request.serve and any("expert" in each.mesh for each in plans),
        "a mesh of three or more axes": any(len(each.mesh) - ("data" in each.dcn) > 2 for each in plans),
        "sequences this long": request.seq >= _LONG_SEQUENCE,
    }
    if any(unseen.values()):
        yield f"Few or none of them had {' or '.join(name for name, is_used in unseen.items() if is_used)}."
    by_date: dict[str | None, dict[str, float]] = {}
    for each in plans:
        by_date.setdefault(each.price_date, {})[each.generation] = each.price_per_hour / each.chips
    for date, prices in by_date.items():
        listed = ", ".join(f"{name} ${price:,.2f}" for name, price in prices.items())
        source = f"on demand on {date}, unverified; --price overrides" if date else "as given"
        yield f"Prices for a chip and an hour: {listed} ({source})."
