"""`keep_hosts`, and what is said of the hosts without it."""

import math
import random

import numpy
import pytest

from tests.support import loaders
from tests.support.programs import collective, module
from tpuctl.core import PlacementError, PlacementRequest, assign, find_slices, read_program
from tpuctl.core.placement.factors import divisors

KINDS = ["v3-32", "v4-64", "v5e-8", "v5e-64", "v5p-128", "v5p-384", "v6e-256", "tpu7x-64"]


def plain_fit(assignment):
    tasks = numpy.array([device.task for device in assignment.devices]).reshape(assignment.mesh.sizes)
    fits = assignment.mesh.cores_per_replica <= max(map(len, assignment.slices[0].hosts.values()))
    return len(loaders.scattered(tasks)), sum(fits and len(set(numpy.ravel(replica))) > 1 for replica in tasks)


def random_requests(count):
    """Half of them fill their slices, and of the others some lack a host."""
    chance = random.Random(count)
    for number in range(count):
        slices = find_slices(chance.choice(KINDS), count=chance.choice([1, 1, 1, 2]))
        sizes, devices = [], len(slices[0].devices)
        if number % 2 and len(slices) == 1:
            lost = chance.randrange(1, 12)
            slices = [slices[0].with_devices(each for each in slices[0].devices if each.host != lost)]
            for _ in range(chance.randint(1, 3)):
                sizes.append(chance.randint(1, max(1, min(9, devices // 2 // math.prod(sizes)))))
        else:
            for _ in range(chance.randint(1, 2)):
                sizes.append(chance.choice(divisors(devices // math.prod(sizes))))
            sizes = [len(slices) * devices // math.prod(sizes), *sizes]
        options = chance.choice([{}, {}, {"prefer": "shift"}, {"weights": {"axis0": 9}}])
        yield slices, {"mesh": sizes, "allow_partial": True, **options}


def test_any_request_keeps_its_hosts_or_is_refused():
    kept = awkward = 0
    for slices, options in random_requests(120):
        usual = assign(slices, PlacementRequest(**options))
        assert usual.host_fit == plain_fit(usual)
        try:
            placed = assign(slices, PlacementRequest(keep_hosts=True, **options))
        except PlacementError:
            assert any(usual.host_fit) and (
                options["mesh"][1:] in ([3], [6], [1, 3], [3, 1]) or usual.hosts_used < 9
            ), options
            continue
        assert plain_fit(placed) == (0, 0) and len(set(placed.devices)) == placed.mesh.size, options
        kept, awkward = kept + 1, awkward + any(usual.host_fit)
    assert kept > 110 and awkward > 40


def test_rings_stay_short_where_the_hosts_allow():
    request = PlacementRequest(cores_per_replica=4, keep_hosts=True)
    assert [cost.figures.hops for cost in assign(find_slices("v5p-128"), request).costs] == [1, 1]
    assert assign(find_slices("v6e-64"), PlacementRequest(mesh=[64], keep_hosts=True)).costs[0].figures.hops == 1


def test_as_many_replicas_as_fit_means_whole_ones_on_each_host():
    placed = assign(find_slices("v6e-16"), PlacementRequest(cores_per_replica=3, keep_hosts=True))
    assert [len({device.host for device in replica}) for replica in placed.replicas] == [1] * 4
    with pytest.raises(PlacementError, match="a box for each host"):
        assign(find_slices("v6e-16"), PlacementRequest(replicas=5, cores_per_replica=3, keep_hosts=True))


def test_a_program_is_served_within_the_boxes():
    """The busy pairs are a part of the first axis, which no weight can ask for."""
    program = read_program(module(64, collective("all-gather", "mesh['a'=4,'b'=16] {'a':(2)2}", 10**11)))
    placed = assign(find_slices("tpu7x-64"), PlacementRequest(program=program, keep_hosts=True))
    assert plain_fit(placed) == plain_fit(placed.baseline) == (0, 0)
    assert placed.step.seconds == 4.5e-6 < placed.baseline.step.seconds
