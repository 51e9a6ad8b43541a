"""Multislices whose slices have different devices missing."""

import pytest

from tpuctl.core import PlacementError, PlacementRequest, assign, find_slices


def without_hosts(*lost_by_slice):
    slices = find_slices("v6e-16", count=len(lost_by_slice))
    return [
        tpu_slice.with_devices(device for device in tpu_slice.devices if device.host not in lost)
        for tpu_slice, lost in zip(slices, lost_by_slice, strict=True)
    ]


def test_each_slice_is_placed_on_its_own_devices():
    replicas = assign(without_hosts({0, 1}, {2, 3}), PlacementRequest(mesh=(2, 8))).replicas
    assert [{device.host for device in replica} for replica in replicas] == [{2, 3}, {0, 1}]


def test_the_smallest_slice_sets_the_limit():
    slices = without_hosts((), {3})
    assert assign(slices).mesh.replicas == 24
    with pytest.raises(PlacementError, match="has 24"):
        assign(slices, PlacementRequest(replicas=32))


@pytest.mark.parametrize("leaves_a_block", [{0, 1}, {2, 3}, {0, 2}, {1, 3}])
@pytest.mark.parametrize("leaves_corners", [{1, 2}, {0, 3}])
def test_an_axis_costs_what_it_costs_in_its_worst_slice(leaves_a_block, leaves_corners):
    def figures(*lost):
        return assign(without_hosts(*lost), PlacementRequest(mesh=(-1, 8))).costs[1].figures

    assert figures(leaves_corners) > figures(leaves_a_block)
    assert figures(leaves_a_block, leaves_corners) == figures(leaves_corners, leaves_a_block) == figures(leaves_corners)
