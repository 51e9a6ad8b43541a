"""A plan's links are those of the placement that `assign` gives."""

import random

import pytest

from tpuctl.core import PlacementRequest, assign, find_slices
from tpuctl.core.hardware.catalog import find_accelerator
from tpuctl.core.placement.cost.traffic import gather_time
from tpuctl.core.placement.factors import prime_factors
from tpuctl.core.planning.layout import AXES, Hardware, Sizes, at_best, conventional, crossing_of, placed

TYPES = ["v6e-8", "v6e-64", "v5e-256", "v5p-32", "v5p-128", "v4-384", "v5p-4x4x8_twisted", "tpu7x-16", "tpu7x-128"]


def layouts(kind):
    chance = random.Random(kind)
    for slices in (1, 1, 1, 1, 2, 2):
        hardware, axes = Hardware(find_accelerator(kind), slices), chance.sample(AXES, 3)
        sizes = dict.fromkeys(AXES, 1) | {chance.choice(AXES[:3]): slices}
        for factor in prime_factors(hardware.devices // slices):
            sizes[chance.choice(axes)] *= factor
        yield at_best(hardware, Sizes(**sizes), crossing_of(Sizes(**sizes), slices))


@pytest.mark.parametrize("kind", TYPES)
def test_each_axis_costs_what_it_does_in_assign_and_no_less_than_its_bound(kind):
    for bound in layouts(kind):
        links = placed(bound).links
        request = PlacementRequest(mesh=bound.mesh.long, dcn=bound.crossing.long or None)
        assignment = assign(find_slices(kind, count=bound.hardware.slices), request)
        for cost in assignment.costs:
            theirs = {"expert": cost.all_to_all, "pipeline": cost.figures.load}.get(cost.name, cost.figures.gather)
            if cost.name != "fsdp" and not (cost.name in ("expert", "pipeline") and "twisted" in kind):
                assert getattr(links, cost.name) == pytest.approx(theirs, abs=1e-5), (bound.mesh, cost.name)
        if bound.hardware.slices == 1:
            assert links.weights == pytest.approx(gather_over(assignment, ("fsdp", "context", "expert")), abs=1e-5)
            assert links.expert_weights == pytest.approx(gather_over(assignment, ("fsdp", "context")), abs=1e-5)
        for other in (links, conventional(bound).links):
            assert all(least <= each + 1e-5 for least, each in zip(bound.links, other, strict=True)), bound.mesh


def gather_over(assignment, names):
    """By the model's definition, from where the devices are."""
    groups = {}
    for each in assignment.select():
        others = tuple(
            index for name, index in zip(assignment.mesh.names, each.index, strict=True) if name not in names
        )
        groups.setdefault(others, []).append(each.device.coords)
    return gather_time(list(groups.values()), assignment.slices[0].topology)
