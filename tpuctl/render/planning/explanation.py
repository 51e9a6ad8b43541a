"""Plans with their work shown: the parts of their memory and of their time, and what would help."""

from collections.abc import Iterator

from tpuctl.core.base.errors import counted
from tpuctl.core.planning.advice import Advice, advice
from tpuctl.core.planning.estimate import FITS, MEMORY_PARTS, SAFE_SHARE, TIME_PARTS
from tpuctl.core.planning.plans import Plan, Planning
from tpuctl.core.planning.serving import cache_bytes
from tpuctl.render.colours import HEADING, styled
from tpuctl.render.flags import FLAGS
from tpuctl.render.planning import next_steps, wording
from tpuctl.render.screen import Screen
from tpuctl.render.tables import padded_table
from tpuctl.render.text import lines


def explanation(planning: Planning, screen: Screen) -> str:
    sections = (line for each in planning.plans for line in _section(planning, each, screen))
    return lines([wording.heading(planning), *sections, "", *wording.caveats(planning)])


def _section(planning: Planning, plan: Plan, screen: Screen) -> Iterator[str]:
    yield from ("", styled(f"{', '.join(plan.reasons)}: {_settings(plan)}", HEADING, screen.colour), "")
    yield from (*_memory(planning, plan, screen), "", *_time(planning, plan, screen), "")
    helps = [f"  {_advice(each, plan)}" for each in advice(planning, plan)]
    yield "What would help:" if helps else "No other batch, precision or optimizer that was tried would help."
    yield from helps


def _memory(planning: Planning, plan: Plan, screen: Screen) -> Iterator[str]:
    needed, there = wording.gib(plan.memory_bytes), wording.gib(plan.hbm_bytes)
    yield f"Each device needs {needed} of its {there} GiB: {plan.verdict}."
    parts = sorted(plan.memory_parts.items(), key=lambda part: -part[1])
    rows = [(name, wording.gib(size), f"{size / plan.hbm_bytes:.0%}", MEMORY_PARTS[name]) for name, size in parts]
    yield from _indented(padded_table(("memory", "gib", "of_hbm", "what"), rows, screen.indented(2)))
    yield from _cache(planning, plan) if planning.request.serve else _margin(plan)
    yield from next_steps.settling(planning, plan, screen)


def _time(planning: Planning, plan: Plan, screen: Screen) -> Iterator[str]:
    unit, rate = "token" if planning.request.serve else "step", wording.figure(plan.tokens_per_second)
    yield f"A {unit} takes {wording.step(plan)}, for {rate} tokens a second. The bound is {plan.bound}."
    parts = sorted(plan.time_parts.items(), key=lambda part: -part[1])
    rows = [(name, wording.seconds(time), f"{time / plan.step_seconds:.0%}", *TIME_PARTS[name]) for name, time in parts]
    yield from _indented(
        padded_table(("time", "adds", "of_step", "waits_for", "what"), rows, screen.indented(2), spare=["waits_for"])
    )
    cost = f"${wording.figure(plan.cost_per_million_tokens)} for a million tokens"
    if plan.days and plan.cost:
        cost = f"${wording.figure(plan.cost)} over {wording.figure(plan.days)} days"
    yield f"It costs ${plan.price_per_hour:,.2f} an hour, or {cost}."


def _settings(plan: Plan) -> str:
    crossing = f" ({wording.mesh(plan.dcn)} between slices)" if plan.dcn else ""
    training = f", remat {plan.remat}, accumulate {plan.accumulate}" if plan.remat else ""
    return f"{wording.hardware(plan)}, {wording.mesh(plan.mesh)}{crossing}, batch {plan.batch}{training}"


def _indented(text: str) -> Iterator[str]:
    return (f"  {line}" for line in text.splitlines())


def _margin(plan: Plan) -> Iterator[str]:
    if plan.verdict != FITS:
        yield (
            f"That is over {SAFE_SHARE:.0%}. With a tiled loss, bf16 gradients and lean kernels, "
            f"it could need as little as {wording.gib(plan.lean_memory_bytes)} GiB."
        )


def _cache(planning: Planning, plan: Plan) -> Iterator[str]:
    model, request, tensor = planning.model, planning.request, plan.mesh.get("tensor", 1)
    used, whole = (
        cache_bytes(model, request, request.seq, tensor, uses_windows=each) / (1 << 20) for each in (True, False)
    )
    yield (
        f"A sequence's cache takes {wording.figure(used)} MiB on each of {counted(tensor, 'device')}, "
        f"so there is room for {plan.most_sequences:,} at once."
    )
    if whole > used:
        yield f"On a server that keeps tokens from outside a layer's window, it takes {wording.figure(whole)} MiB."


def _advice(found: Advice, plan: Plan) -> str:
    other = found.plan
    if "types" in found.changes or None in found.changes.values():
        change = _settings(other)
    else:
        change = " ".join(f"{FLAGS[name]} {value}" for name, value in found.changes.items())
    effect = f"{other.tokens_per_second / plan.tokens_per_second:.2f}x the tokens a second"
    if other.verdict != plan.verdict:
        effect = f"{other.verdict} in {wording.gib(other.memory_bytes)} GiB"
    return f"{change}: {effect}" + (f", but {found.caveat}" if found.caveat else "")
