"""`auto` is behind no other strategy on as many hosts, and keeps within any baseline."""

import math
import random
from dataclasses import replace

import pytest

from tpuctl.core import Assignment, PlacementRequest, assign, compare, find_slices
from tpuctl.core.placement.cost.axes import overall
from tpuctl.core.placement.model import rank

KINDS = ["v2-32", "v3-64", "v4-64", "v5e-64", "v5p-64", "v5p-128", "v6e-32", "tpu7x-64"]


def random_cases(count):
    """Partial meshes, a third of them on slices with hosts missing."""
    chance = random.Random(count)
    for _ in range(count):
        (tpu_slice,) = find_slices(chance.choice(KINDS))
        lost = chance.sample(list(tpu_slice.hosts), chance.choice([0, 0, 0, 0, 1, 2]))
        tpu_slice = tpu_slice.with_devices(each for each in tpu_slice.devices if each.host not in lost)
        sizes = []
        for _ in range(chance.randint(1, 3)):
            sizes.append(chance.randint(1, min(12, len(tpu_slice.devices) // math.prod(sizes))))
        yield tpu_slice, {"mesh": sizes, "allow_partial": True, "prefer": chance.choice(["gather", "shift"])}


def is_never_behind(slices, request):
    results = compare(slices, request)
    auto, rivals = results["auto"], [each for each in results.values() if isinstance(each, Assignment)]
    on_as_many_hosts = [each for each in rivals if each.hosts_used <= auto.hosts_used]
    return all(rank(auto, request.prefer) <= rank(each, request.prefer) for each in on_as_many_hosts)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("v5p-64", {"replicas": 10, "cores_per_replica": 2}),
        ("v5p-256", {"mesh": "2,53", "allow_partial": True}),
        ("v2-256", {"cores_per_replica": 125}),
        ("v5p-384", {"mesh": "a=6,b=32", "weights": {"a": 10}, "prefer": "shift"}),
    ],
)
def test_where_a_simpler_rule_beats_the_search(kind, options):
    assert is_never_behind(find_slices(kind), PlacementRequest(**options))


def test_on_partial_and_holed_slices():
    for tpu_slice, options in random_cases(150):
        assert is_never_behind(tpu_slice, PlacementRequest(**options)), (tpu_slice.accelerator_type, options)


def test_no_axis_costs_more_than_in_the_baseline():
    improved = 0
    for tpu_slice, options in random_cases(80):
        found = assign(tpu_slice, PlacementRequest(baseline="xla", **options))
        pairs = [
            (one.figures.gather, other.figures.gather)
            for one, other in zip(found.costs, found.baseline.costs, strict=True)
        ]
        assert all(ours <= theirs for ours, theirs in pairs), (tpu_slice.accelerator_type, options)
        improved += any(ours < theirs for ours, theirs in pairs)
    assert improved > 10


def test_beside_a_baseline_only_the_last_axis_is_put_in_ring_order_unless_shifts_are_preferred():
    def placed(prefer):
        return assign(find_slices("v6e-16"), PlacementRequest(mesh=[16, 1], baseline="xla", prefer=prefer))

    assert placed("gather").costs[0].figures.hops == 1 < placed("gather").baseline.costs[0].figures.hops
    request = PlacementRequest(mesh=[8, 8], baseline="xla")
    kept, folded = (assign(find_slices("v6e-64"), replace(request, prefer=each)) for each in ("gather", "shift"))
    assert kept.devices == kept.baseline.devices and [cost.figures.hops for cost in folded.costs] == [2, 2]


def test_scattered_groups_do_not_win_by_their_gather():
    results = compare(find_slices("v6e-16"), PlacementRequest(replicas=5, cores_per_replica=2))
    auto, scattered = results["auto"], results["xla"]
    assert overall(scattered.costs).gather < overall(auto.costs).gather and auto.costs[1].figures.hops == 1
