"""An axis that is as good as can be is called optimal."""

import pytest

from tpuctl.core import PlacementRequest, Topology, assign, find_slices
from tpuctl.core.placement.cost.bounds import lower_bounds


@pytest.mark.parametrize(
    ("size", "topology", "hops"),
    [
        (4, Topology((4, 4, 1), 2), 1),
        (5, Topology((4, 4, 1), 2), 2),
        (5, Topology((5, 4, 1), 2, (True, False, False)), 1),
        (4, Topology((8, 1, 1), 2), 2),
        (4, Topology((4, 1, 1), 2, (True, False, False)), 1),
    ],
    ids=["even", "odd", "odd, round an odd ring", "on an open line", "on a closed one"],
)
def test_the_least_hops(size, topology, hops):
    assert lower_bounds(size, topology, devices_per_chip=1).hops == hops


def test_an_odd_ring_with_one_double_step_is_optimal():
    (cost,) = assign(find_slices("v6e-4"), PlacementRequest(mesh=[3], allow_partial=True)).costs
    assert cost.figures.hops == 2 and cost.optimal
