"""The planner against the runs that it was fitted to. `make bench ONLY=planning` leaves each model out of the fit."""

import statistics
from collections import Counter

import pytest

from benchmarks.fitting import TIMED, error_of, fit
from tests.support.published_runs import RUNS
from tpuctl.core.planning.fitted import FITTED


def test_verdicts():
    verdicts = Counter((run.ran, run.planning().plans[0].verdict) for run in RUNS)
    assert verdicts[True, "too-big"] == 0 and verdicts[False, "fits"] <= 3
    assert verdicts[True, "fits"] >= 0.75 * sum(run.ran for run in RUNS)


@pytest.mark.parametrize(("serve", "median", "worst"), [(False, 0.08, 0.45), (True, 0.18, 0.7)])
def test_times(serve, median, worst):
    errors = [error_of(run, run.planning().plans[0]) for run in TIMED if run.request.serve == serve]
    assert statistics.median(errors) <= median and max(errors) <= worst


def test_the_constants_are_what_the_fit_gives():
    for stored, fresh in zip(FITTED, fit(TIMED), strict=True):
        assert stored == pytest.approx(fresh, rel=0.015), "run `make fit`"


def test_no_share_of_a_peak_is_over_it():
    training = FITTED.training
    assert max(*training[:5], training.expert_share, training.attention_share, training.eight_bit_gain / 2) <= 1
