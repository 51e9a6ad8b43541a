"""Ways of writing a count of devices as a product."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple


def divisors(number: int) -> list[int]:
    """In rising order, from 1 to the number itself."""
    small = [factor for factor in range(1, math.isqrt(number) + 1) if number % factor == 0]
    return sorted({*small, *(number // factor for factor in small)})


def prime_factors(number: int) -> list[int]:
    """In rising order, each as often as it divides the number."""
    if number == 1:
        return []
    least = divisors(number)[1]
    return [least, *prime_factors(number // least)]


def boxes(volume: int, bounds: Sequence[int]) -> Iterator[tuple[int, ...]]:
    """The sides of every box of exactly this volume that fits within `bounds`.

    >>> list(boxes(8, (4, 4)))
    [(2, 4), (4, 2)]
    """
    if not bounds:
        if volume == 1:
            yield ()
    elif volume <= math.prod(bounds):
        for side in divisors(volume):
            if side <= bounds[0]:
                for rest in boxes(volume // side, bounds[1:]):
                    yield (side, *rest)


class _Suggestion(NamedTuple):
    """Sizes for the first few axes. The nearest sorts first."""

    axes_changed: int
    distance: float  # the sum of the logarithms of the changes, so that halving is as far as doubling
    sizes: tuple[int, ...]


def nearest_sizes(wanted: Sequence[int], total: int, count: int = 3) -> list[tuple[int, ...]]:
    """Meshes of `total` devices that change as few of the `wanted` sizes as possible, and those as little as possible.

    Axes are sized one at a time. Two beginnings that leave the same factor for the later axes have the same endings, so
    only the best few are kept for each such factor.

    >>> nearest_sizes([3, 4], 16)
    [(4, 4), (2, 8), (8, 2)]
    """
    by_factor_left = {total: [_Suggestion(0, 0.0, ())]}
    for wanted_size in wanted:
        extended: dict[int, list[_Suggestion]] = {}
        for left, beginnings in by_factor_left.items():
            for size in divisors(left):
                changed, step = int(size != wanted_size), abs(math.log(size / wanted_size))
                extended.setdefault(left // size, []).extend(
                    _Suggestion(each.axes_changed + changed, round(each.distance + step, 6), (*each.sizes, size))
                    for each in beginnings
                )
        by_factor_left = {left: sorted(suggestions)[:count] for left, suggestions in extended.items()}
    return [suggestion.sizes for suggestion in by_factor_left[1]]
