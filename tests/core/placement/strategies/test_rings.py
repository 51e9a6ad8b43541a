import itertools

from tpuctl.core.placement.strategies.rings import grid_ring, has_unit_ring


def test_every_small_grid_gets_the_best_ring_that_it_has():
    for sides in itertools.product(range(1, 6), repeat=3):
        for closed in itertools.product(*([False, True] if side > 2 else [False] for side in sides)):
            cheapest = max(range(3), key=sides.__getitem__)
            ring = grid_ring(sides, closed, cheapest)
            assert sorted(ring) == list(itertools.product(*map(range, sides)))
            steps = [
                sum(
                    min(abs(a - b), side - abs(a - b)) if wraps else abs(a - b)
                    for a, b, side, wraps in zip(*step, sides, closed, strict=True)
                )
                for step in itertools.pairwise([*ring, ring[0]])
            ]
            assert max(steps) == (min(1, len(ring) - 1) if has_unit_ring(sides, closed) else 2), (sides, closed)
