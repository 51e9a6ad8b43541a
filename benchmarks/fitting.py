"""Fits the planner's constants to the published runs. `make fit` runs this, which rewrites fitted.py.

The fit is by least squares on the logarithm of predicted over published time, with a loss that grows only linearly past
10%, so that one odd run does not move the rest. It starts from round guesses, and is drawn weakly toward them: that
settles a constant of which the runs say nothing, as when a generation's only model is left out.

The error that a plan shows is that of its kind: dense training, training with experts, serving, or decoding alone. Each
run is predicted with its model left out of the fit. The tables of 2023 count a third in the fit and not at all in those
errors, because their rows are many and alike. To add a run, add its line to tests/data/published_runs.jsonl and fit
again.
"""

import math
import statistics
from collections import defaultdict

import numpy
from scipy.optimize import least_squares

from tests.support.command import ROOT
from tests.support.published_runs import RUNS, model_of
from tpuctl.core.hardware.catalog import find_accelerator
from tpuctl.core.planning.constants import Constants, MeasuredError, Serving, Training
from tpuctl.core.planning.layout import Hardware, Sizes, at_best, placed
from tpuctl.core.planning.planner import estimator_for

GUESSES = Constants(
    Training(*[0.8] * 5, 1.8, 0.8, 0.5, 2000, 10, 1, 0.5, 3),
    Serving(prefill_trips=50, server_seconds=1e-2, sequence_seconds=1e-6, routing_seconds=3e-5),
)
_PULL = 0.5  # a constant that is e times its guess counts as a run that is 5% off
_OLD_WEIGHT = 1 / 3  # of a row in the tables of 2023, which have each job on about three counts of slices
_LINEAR_PAST = 0.1
TIMED = [run for run in RUNS if run.seconds]


def fit(runs, start=GUESSES):
    """A fit of each job to those of its runs that are given."""
    for job in ("training", "serving"):
        if of_job := [run for run in runs if run.request.serve == (job == "serving")]:
            start = start._replace(**{job: _fit_job(job, of_job)})
    return start


def _fit_job(job, runs):
    guess = getattr(GUESSES, job)
    plannings = [run.planning(GUESSES) for run in runs]  # which settle the mesh and the remat where a source is silent
    layouts = [_layout(each.plans[0]) for each in plannings]
    published = numpy.log([_target(run) for run in runs])
    weights = numpy.array([_OLD_WEIGHT if run.is_from_old_tables else 1 for run in runs])

    def residuals(logarithms):
        constants = GUESSES._replace(**{job: type(guess)(*map(math.exp, logarithms))})
        predicted = [_seconds(*each, constants) for each in zip(plannings, layouts, strict=True)]
        errors = (numpy.log(predicted) - published) / _LINEAR_PAST
        # Each of these, when squared, is its run's weight times 2 (sqrt(1 + error^2) - 1).
        softened = errors * numpy.sqrt(2 * weights / (1 + numpy.hypot(1, errors)))
        return [*softened, *(_PULL * (logarithms - numpy.log(guess)))]

    found = least_squares(residuals, numpy.log(guess), ftol=1e-10).x
    return type(guess)(*(float(f"{math.exp(each):.3g}") for each in found))


def _target(run):
    """A server's time for a token leaves out some of the prefill that its rate has, and one figure stands for both."""
    return math.sqrt(run.seconds * run.request.batch / run.tokens_per_second) if run.request.serve else run.seconds


def _layout(plan):
    hardware = Hardware(find_accelerator(plan.type), plan.slices)
    return placed(at_best(hardware, Sizes(**plan.mesh), Sizes(**plan.dcn)))


def _seconds(planning, layout, constants):
    plan, estimator = planning.plans[0], estimator_for(planning.model, planning.request, constants)
    if planning.request.serve:
        return estimator.best(layout, 1).seconds
    return estimator.estimate(layout, plan.remat, plan.batch, plan.accumulate).seconds


def held_out_plans():
    """Each timed run, with its plan under constants that were fitted without any run of its model."""
    for name in dict.fromkeys(run.model for run in TIMED):
        own = [run for run in TIMED if _shape(run.model) == _shape(name)]
        jobs = {run.request.serve for run in own}
        constants = fit([run for run in TIMED if run not in own and run.request.serve in jobs])
        yield from ((run, run.planning(constants).plans[0]) for run in own if run.model == name)


def _shape(name):
    """Models that differ only in their vocabulary are left out together."""
    return model_of(name).hidden, model_of(name).layers


def error_of(run, plan):
    return abs(plan.step_seconds / run.seconds - 1)


def errors_by_kind(held_out):
    """Without the old tables, which would flatter dense training."""
    by_kind = defaultdict(list)
    for run, plan in held_out:
        if not run.is_from_old_tables:
            by_kind[plan.error.kind].append(error_of(run, plan))
    return [
        MeasuredError(kind, len(each), round(statistics.median(each), 3), round(max(each), 3))
        for kind, each in by_kind.items()
    ]


def source(constants, errors):
    def block(values):
        return (
            f"{type(values).__name__}(\n"
            + "".join(f"        {k}={v!r},\n" for k, v in values._asdict().items())
            + "    )"
        )

    rows = "".join(
        f'    MeasuredError("{each.kind}", runs={each.runs}, median={each.median}, worst={each.worst}),\n'
        for each in sorted(errors)
    )
    return (
        '"""The fitted constants, and the errors that were measured with them. `make fit` writes this file."""\n\n'
        "from tpuctl.core.planning.constants import Constants, MeasuredError, Serving, Training\n\n"
        f"FITTED = Constants(\n    {block(constants.training)},\n    {block(constants.serving)},\n)\n"
        f"_ERRORS = (\n{rows})\nERRORS = {{each.kind: each for each in _ERRORS}}\n"
    )


if __name__ == "__main__":
    text = source(fit(TIMED), errors_by_kind(held_out_plans()))
    (ROOT / "tpuctl/core/planning/fitted.py").write_text(text)
    print(text, end="")
