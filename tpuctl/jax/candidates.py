"""The orders of one mesh's live devices that are worth timing: JAX's, ours, and some others."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tpuctl.core.base.errors import InputError, counted
from tpuctl.core.base.messages import warn
from tpuctl.core.placement.model import Assignment
from tpuctl.core.placement.placer import alternatives
from tpuctl.jax import originals
from tpuctl.jax.devices import JaxDevice, LiveSlices, by_slice
from tpuctl.jax.links import LeaveToJaxError
from tpuctl.jax.meshes import jaxs_make_mesh
from tpuctl.jax.ordering import LOG, Wanted, jax_mesh, placed

Order = tuple[JaxDevice, ...]  # a mesh's devices in row-major order


class Candidate(NamedTuple):
    """It has an `assignment` where the model knows the devices."""

    name: str
    order: Order
    assignment: Assignment | None = None


class Candidates(NamedTuple):
    """`jaxs` is JAX's order if it is let split axes, where it has one. `others` are made on demand, the best first."""

    jaxs: Candidate | None
    ours: Candidate
    others: Iterator[Candidate]


def find_candidates(wanted: Wanted, devices: Sequence[JaxDevice]) -> Candidates:
    """With `keep_hosts`, the others have each place on the host that it has in ours."""
    granules = by_slice(devices) if devices[0].platform == "tpu" else [devices]
    if len(granules) != math.prod(wanted.dcn) or len(set(map(len, granules))) > 1:
        raise InputError(
            f"`dcn` crosses {counted(math.prod(wanted.dcn), 'slice')}, but the devices are in {len(granules)}",
            "Give each axis's factor that crosses slices, and as many devices of each slice.",
        )
    if len(granules) == 1:
        jaxs = jaxs_make_mesh(wanted.sizes, devices)
    else:
        share = [size // factor for size, factor in zip(wanted.sizes, wanted.dcn, strict=True)]
        jaxs = jax_mesh(
            lambda: originals.create_hybrid_device_mesh(share, wanted.dcn, devices),
            lambda: originals.create_hybrid_device_mesh(share, wanted.dcn, devices, allow_split_physical_axes=True),
        )
    try:
        if len(devices) == 1:
            raise LeaveToJaxError("one device has only one order")
        live = LiveSlices(granules)
    except LeaveToJaxError as reason:
        LOG.info("there is no model of these devices: %s", reason)
        order = tuple(devices if jaxs.devices is None else jaxs.devices.flat)
        return Candidates(Candidate("jax", order), Candidate("tpuctl", order), _without_model(order, wanted))

    def candidate(name: str, assignment: Assignment) -> Candidate:
        return Candidate(name, tuple(map(live.theirs, assignment.devices)), assignment)

    ours = placed(wanted, live, jaxs)
    warn(*ours.notes)
    theirs = candidate("jax", ours.baseline) if ours.baseline and ours.baseline.strategy == "jax" else None
    others = (candidate("other", each) for each in alternatives(ours, keep_hosts=wanted.keep_hosts))
    return Candidates(theirs, candidate("tpuctl", ours), others)


def have_same_processes(first: Order, second: Order) -> bool:
    return all(one.process_index == other.process_index for one, other in zip(first, second, strict=True))


def _without_model(order: Order, wanted: Wanted) -> Iterator[Candidate]:
    """Where nothing is known of the links, a few plain reorderings: of all the devices, or of each process's own."""
    changes: list[Callable[[list[int]], list[int]]] = [
        lambda places: places[::2] + places[1::2],
        lambda places: places[::-1],
        lambda places: places[1:] + places[:1],
    ]
    if not wanted.keep_hosts and math.prod(wanted.dcn) == 1:
        yield from (Candidate("other", tuple(order[at] for at in each(list(range(len(order)))))) for each in changes)
    places_by_process = defaultdict(list)
    for place, device in enumerate(order):
        places_by_process[device.process_index].append(place)
    owned = list(places_by_process.values())
    for changed, change in itertools.product((owned, owned[1::2], owned[::2]), changes):
        source: dict[int, int] = {}
        for places in changed:
            source.update(zip(places, change(places), strict=True))
        yield Candidate("other", tuple(order[source.get(place, place)] for place in range(len(order))))
