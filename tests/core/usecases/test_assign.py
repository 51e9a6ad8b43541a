"""`assign` as a library call."""

import pytest

import tpuctl.core as library


def test_the_placers_questions():
    slices = library.find_slices("v5p-16")
    assignment = library.assign(slices, library.PlacementRequest(cores_per_replica=2, strategy="xla"))
    assert (assignment.device_id(1, 1), assignment.replicas_on(1)) == (5, [0, 1, 2, 3])
    assert {device.host for device in library.assign(slices, library.PlacementRequest(within_host=1)).devices} == {1}


@pytest.mark.parametrize(
    ("mesh", "text"),
    [
        ({"model": 4, "data": -1}, "model=4,data=-1"),
        ([("model", 4), ("data", 2)], "model=4,data=2"),
        ((2, 4), "2,4"),
        ([-1, 8 / 4], "-1,2"),
        (range(8, 9), "8"),
    ],
)
def test_a_mesh_in_any_form(mesh, text):
    slices, request = library.find_slices("v6e-8"), library.PlacementRequest(mesh=mesh)
    assert library.assign(slices, request) == library.assign(slices, library.PlacementRequest(mesh=text))
    assert library.compare(slices, request)["xla"].mesh == library.assign(slices, request).mesh


def test_the_order_of_a_mappings_axes_counts():
    assert library.PlacementRequest(mesh={"a": 2, "b": 4}) != library.PlacementRequest(mesh={"b": 4, "a": 2})
