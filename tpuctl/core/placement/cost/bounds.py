"""What no placement of an axis can beat, whatever happens to the other axes. docs/placement.md has the proofs."""

import itertools
import math

from tpuctl.core.hardware.topology import Topology


def lower_bounds(size: int, topology: Topology, devices_per_chip: int) -> tuple[float, int, int]:
    """(gather, load, hops) for an axis of `size` devices."""
    if size <= devices_per_chip:
        return 0.0, 0, 0
    return round(least_gather(size, topology, devices_per_chip), 6), 1, _least_hops(size, topology, devices_per_chip)


def least_gather(size: int, topology: Topology, devices_per_chip: int) -> float:
    fewest_chips = -(-size // devices_per_chip)
    # Short of whole axes a group is one ring, and it takes four chips to close a ring of single hops.
    options = [(fewest_chips, 1), (max(fewest_chips, 4), 2)]
    axes = [(side, 2 if wraps else 1) for side, wraps in zip(topology.shape, topology.wrap, strict=True) if side > 1]
    for count in range(1, len(axes) + 1):
        for whole in itertools.combinations(axes, count):
            options.append((math.prod(side for side, _ in whole), sum(links for _, links in whole)))
    return min((chips - 1) / chips / links for chips, links in options if fewest_chips <= chips <= size)


def _least_hops(size: int, topology: Topology, devices_per_chip: int) -> int:
    if devices_per_chip > 1 or size < 3:
        return 1
    bipartite = not any(wraps and side % 2 for side, wraps in zip(topology.shape, topology.wrap, strict=True))
    open_line = max(topology.shape) == topology.chips and not any(topology.wrap)
    return 2 if (bipartite and size % 2) or open_line else 1
