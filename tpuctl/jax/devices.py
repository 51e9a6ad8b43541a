"""JAX's live devices as slices, with the way back."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from tpuctl.core.base.errors import quoted
from tpuctl.core.hardware.generations import Generation
from tpuctl.core.hardware.slices import Bounds, Device, Position, Slice, device_id
from tpuctl.core.hardware.spellings import read_spelling
from tpuctl.core.hardware.topology import Topology
from tpuctl.jax.links import LeaveToJaxError, live_topology

JaxDevice = Any


class LiveSlices:
    """`granules` has the devices to use in each slice. `others` may have more of those slices' devices."""

    def __init__(self, granules: Sequence[Sequence[JaxDevice]], others: Sequence[JaxDevice] = ()) -> None:
        first = granules[0][0]
        generation = _generation(first)
        self._by_position = [_by_position(granule) for granule in granules]
        # Only the whole slice shows which axes wrap, and a program may have been given a part of it.
        everyone = first.client.devices() if hasattr(first, "client") else others
        self.is_everyone = len(everyone) <= sum(map(len, granules))
        seen = [] if self.is_everyone else [_position(each) for each in everyone if slice_of(each) == slice_of(first)]
        for positions in self._by_position:
            seen += positions
        x, y, z, cores = (max(column) + 1 for column in zip(*seen, strict=True))
        topology = live_topology((x, y, z), generation)
        bounds = (x, y, z, max(cores, generation.devices_per_chip))
        self.slices = tuple(
            _as_slice(positions, index, bounds, topology, generation)
            for index, positions in enumerate(self._by_position)
        )
        self._ours = {
            id(theirs): tpu_slice.at[position]
            for tpu_slice, positions in zip(self.slices, self._by_position, strict=True)
            for position, theirs in positions.items()
        }

    def theirs(self, device: Device) -> JaxDevice:
        return self._by_position[device.slice][device.position]

    def ours(self, device: JaxDevice) -> Device:
        return self._ours[id(device)]


def slice_count(devices: Sequence[JaxDevice]) -> int:
    return len(set(map(slice_of, devices)))


def by_slice(devices: Sequence[JaxDevice], *, is_sorted: bool = True) -> list[list[JaxDevice]]:
    """In the order of their indexes, or else of their first devices."""
    granules = defaultdict(list)
    for device in devices:
        granules[slice_of(device)].append(device)
    return [granules[index] for index in (sorted(granules) if is_sorted else granules)]


def slice_of(device: JaxDevice) -> int:
    return getattr(device, "slice_index", 0)


def _position(device: JaxDevice) -> Position:
    x, y, z = device.coords
    return x, y, z, device.core_on_chip


def _generation(device: JaxDevice) -> Generation:
    if device.platform != "tpu":
        raise LeaveToJaxError(f"the platform is {device.platform}, not tpu")
    spelling = read_spelling(device.device_kind)
    if spelling is None:
        raise LeaveToJaxError(f"tpuctl does not know the generation {quoted(device.device_kind)}")
    return spelling.generation


def _by_position(granule: Sequence[JaxDevice]) -> dict[Position, JaxDevice]:
    by_position = {_position(device): device for device in granule}
    if len(by_position) < len(granule) or slice_count(granule) > 1:
        raise LeaveToJaxError("the devices are not different ones of one slice")
    return by_position


def _as_slice(
    positions: dict[Position, JaxDevice], index: int, bounds: Bounds, topology: Topology, generation: Generation
) -> Slice:
    """A host is a process. They are numbered by position, so that slices are alike however JAX numbers them."""
    hosts: dict[int, int] = {}
    on_host: Counter[int] = Counter()
    devices = []
    for number, (x, y, z, core) in sorted((device_id(position, bounds), position) for position in positions):
        host = hosts.setdefault(positions[x, y, z, core].process_index, len(hosts))
        devices.append(Device(number, host, on_host[host], (x, y, z), core, index, index * len(positions) + host))
        on_host[host] += 1
    return Slice(topology, bounds[3], tuple(devices), generation)
