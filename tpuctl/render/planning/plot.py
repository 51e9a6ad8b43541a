"""A picture of plans: time against cost, both on logarithmic scales, with each plan's measured error."""

import math
from collections.abc import Iterator, Sequence

from tpuctl.core.planning.estimate import FITS, TIGHT, TOO_BIG
from tpuctl.core.planning.plans import Plan, Planning
from tpuctl.render.pictures import BACKGROUND, MARGIN, page, text_at, width_for
from tpuctl.render.planning import wording

# Lengths, in pixels.
_LINE = 18
_LEFT, _TOP, _WIDTH, _HEIGHT = 110, 44, 640, 340  # of the plot
_MOST_TICKS = 8
_FILLS = {FITS: "#1a7f37", TIGHT: "#9a6700", TOO_BIG: "#b00"}
_STYLE = (
    ".note{fill:#555}.middle{text-anchor:middle}"
    ".end{text-anchor:end}.number{text-anchor:middle;fill:#fff}.grid{stroke:#e4e4e4}.frame{fill:none;stroke:#999}"
    ".median{stroke:#555;stroke-width:3}.worst{stroke:#999}.deadline{stroke:#b00;stroke-dasharray:4 3}"
)


class _Scale:
    """From `start` to `end` pixels, with a tenth to spare beyond the values on each side."""

    def __init__(self, values: Sequence[float], start: float, end: float) -> None:
        low, high = math.log10(min(values)), math.log10(max(values))
        self._low, self._high = low - (high - low) / 10, high + (high - low) / 10
        self._start, self._end = start, end

    def __call__(self, value: float) -> float:
        share = (math.log10(value) - self._low) / (self._high - self._low)
        return round(self._start + share * (self._end - self._start))

    def ticks(self) -> list[float]:
        powers = range(math.floor(self._low), math.ceil(self._high))
        for steps in ((1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8), (1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1,)):
            ticks = [step * 10.0**power for power in powers for step in steps]
            ticks = [each for each in ticks if self._low <= math.log10(each) <= self._high]
            if len(ticks) <= _MOST_TICKS:
                break
        return ticks[:: math.ceil(len(ticks) / _MOST_TICKS) or 1]


def _point(planning: Planning, plan: Plan) -> tuple[float, float]:
    if plan.days and plan.cost:
        return plan.days, plan.cost
    time = plan.step_seconds * 1000 if planning.request.serve else 1e6 / plan.tokens_per_second
    return time, plan.cost_per_million_tokens


def _titles(planning: Planning) -> tuple[str, str]:
    if planning.request.tokens:
        return "days", "US dollars in all"
    time = "milliseconds for a token" if planning.request.serve else "seconds for a million tokens"
    return time, "US dollars for a million tokens"


def svg(planning: Planning) -> str:
    plans, error = planning.plans, planning.plans[0].error
    points = [_point(planning, each) for each in plans]
    deadline = [planning.request.within / 86_400] if planning.request.within else []
    # A plan that is slower by some share also costs that much more, so its error runs along the diagonal.
    ends = [(time * factor, cost * factor) for time, cost in points for factor in _factors(error.worst)]
    x = _Scale([*(time for time, _ in ends), *deadline], _LEFT, _LEFT + _WIDTH)
    y = _Scale([cost for _, cost in ends], _TOP + _HEIGHT, _TOP)
    legend = [
        f"{number}. {', '.join(each.reasons)}: {wording.hardware(each)}, {wording.mesh(each.mesh)}, {each.verdict}"
        for number, each in enumerate(plans, 1)
    ]
    dots = [
        _dot(x(time), y(cost), number, each.verdict)
        for number, (each, (time, cost)) in enumerate(zip(plans, points, strict=True), 1)
    ]
    notes = ["A thick bar is the median error, and a thin one the worst.", *wording.caveats(planning)]
    heading, below = wording.heading(planning), _TOP + _HEIGHT + 4 * _LINE
    width = round(max(_LEFT + _WIDTH + 2 * MARGIN, width_for((heading, *legend, *notes))))
    return page(
        width,
        below + _LINE * len(legend + notes),
        heading,
        _STYLE,
        [
            BACKGROUND,
            text_at((MARGIN, MARGIN + 8), heading),
            *_axes(x, y, *_titles(planning)),
            *(_line("deadline", x(days), _TOP, x(days), _TOP + _HEIGHT) for days in deadline),
            *(text_at((x(days), _TOP - 4), "deadline", "middle") for days in deadline),
            *(
                _line(kind, *(at for factor in _factors(share) for at in (x(time * factor), y(cost * factor))))
                for time, cost in points
                for kind, share in (("worst", error.worst), ("median", error.median))
            ),
            *reversed(dots),  # so that the first is on top
            *(
                text_at((MARGIN, below + _LINE * row), text, "note" * (row >= len(legend)))
                for row, text in enumerate(legend + notes)
            ),
        ],
    )


def _factors(error: float) -> tuple[float, float]:
    return 1 / (1 + error), 1 + error


def _axes(x: _Scale, y: _Scale, x_title: str, y_title: str) -> Iterator[str]:
    bottom, right = _TOP + _HEIGHT, _LEFT + _WIDTH
    for tick in x.ticks():
        yield _line("grid", x(tick), _TOP, x(tick), bottom) + text_at(
            (x(tick), bottom + _LINE), f"{tick:,.12g}", "middle"
        )
    for tick in y.ticks():
        yield _line("grid", _LEFT, y(tick), right, y(tick)) + text_at((_LEFT - 6, y(tick) + 4), f"{tick:,.12g}", "end")
    yield f'<rect class="frame" x="{_LEFT}" y="{_TOP}" width="{_WIDTH}" height="{_HEIGHT}"/>'
    yield text_at((_LEFT + _WIDTH / 2, bottom + 2 * _LINE), x_title, "middle")
    yield f'<g transform="rotate(-90)">{text_at((-(_TOP + _HEIGHT / 2), MARGIN + 8), y_title, "middle")}</g>'


def _dot(x: float, y: float, number: int, verdict: str) -> str:
    return f'<circle cx="{x}" cy="{y}" r="8" fill="{_FILLS[verdict]}"/>' + text_at((x, y + 4), str(number), "number")


def _line(kind: str, *ends: float) -> str:
    return '<line class="{}" x1="{}" y1="{}" x2="{}" y2="{}"/>'.format(kind, *ends)
