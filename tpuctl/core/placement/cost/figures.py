"""The three figures, their weighted mean over a mesh's axes, and the score by which placements are compared."""

import math
from collections.abc import Sequence
from typing import NamedTuple

GATHER_DECIMALS = 6  # of one axis's gather, so that two ways of working it out give the same float
_MEAN_DECIMALS = 5  # of a mean, as it is reported
_SCORE_DECIMALS = 4
_NOISE_DECIMALS = 12  # past these, a difference comes from the order of additions
# Two figures that are at least this far apart never tie in a coarse score.
SCORE_RESOLUTION = 2 * 10.0**-_SCORE_DECIMALS
LEAST_GAIN = 0.01  # a smaller share of a time is far within the model's error, and no reason to move a device


class Figures(NamedTuple):
    """What an axis costs, or the mean over several. Lower is cheaper."""

    gather: float  # the time of an all-gather, in array bytes over one link's bandwidth
    load: float  # the messages on the busiest link when each device sends to the next in its ring
    hops: float  # the longest such step


FREE = Figures(0.0, 0, 0)  # an axis whose groups do not leave their chips


class Score(NamedTuple):
    """A mean's figures in the order that the caller cares for. Scores compare as tuples, and lower is better.

    `coarse` decides, so that a gain too small to matter in the first figure does not outweigh a real one in the second.
    `exact` breaks the ties that are left.
    """

    coarse: tuple[float, float, float]
    exact: tuple[float, float, float]


def in_preferred_order(figures: Figures, prefer: str) -> tuple[float, float, float]:
    return figures if prefer == "gather" else (figures.load, figures.hops, figures.gather)


def score(mean: Figures, prefer: str) -> Score:
    """The score of a mean.

    >>> score(Figures(0.50001, 1, 1), "gather") < score(Figures(0.5, 2, 2), "gather")
    True
    """
    first, second, third = in_preferred_order(mean, prefer)
    # Rounded first as a report would be, so that a sum inside the search scores as its finished placement will.
    as_reported = round(first, _MEAN_DECIMALS)
    return Score(
        (round(as_reported, _SCORE_DECIMALS), round(second, _SCORE_DECIMALS), round(third, _SCORE_DECIMALS)),
        (round(first, _NOISE_DECIMALS), round(second, _NOISE_DECIMALS), round(third, _NOISE_DECIMALS)),
    )


def is_a_gain(old: float, new: float) -> bool:
    return old > new * (1 + LEAST_GAIN)


def weighted_mean(axes: Sequence[Figures], weights: Sequence[float]) -> Figures:
    total_weight = math.fsum(weights) or 1  # what `sum` gives for floats depends on the version of Python

    def mean(values: Sequence[float]) -> float:
        total = math.fsum(weight * value for weight, value in zip(weights, values, strict=True))
        return round(total / total_weight, _MEAN_DECIMALS)

    gathers, loads, hops = zip(*axes, strict=True)
    return Figures(mean(gathers), mean(loads), mean(hops))
