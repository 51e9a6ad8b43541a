"""Lower bounds: what no placement of an axis can beat, whatever happens to the other axes.

An axis that meets them is called optimal, and the search prunes with them.

- Gather. A group of n devices spans from ceil(n / devices per chip) to n chips. Short of whole axes it has at most 2
  links, and 2 only from four chips up, since fewer close no ring of single hops. The bound is the least cost over those
  cases and over every set of whole axes of a possible size.
- Load and hops are at least 1 once a group leaves a chip.
- Hops is at least 2 for a ring of three or more single-device chips on one open line, and for an odd ring where every
  wrapped side is even: a hop changes the parity of x + y + z, so an odd number of hops cannot return.

No bound is claimed across slices.
"""

import itertools
import math

from tpuctl.core.hardware.topology import Topology
from tpuctl.core.placement.cost.figures import FREE, GATHER_DECIMALS, Figures


def lower_bounds(size: int, topology: Topology, devices_per_chip: int) -> Figures:
    """For an axis of `size` devices."""
    if size <= devices_per_chip:
        return FREE
    gather = round(_least_gather(size, topology, devices_per_chip), GATHER_DECIMALS)
    return Figures(gather, load=1, hops=_least_hops(size, topology, devices_per_chip))


def _least_gather(size: int, topology: Topology, devices_per_chip: int) -> float:
    """The best over every count of chips that a group could span, with the most links that it could then have."""
    fewest_chips = math.ceil(size / devices_per_chip)
    # Short of whole axes a group is one ring, and it takes four chips to close a ring of single hops.
    chips_and_links = [(fewest_chips, 1), (max(fewest_chips, 4), 2)]
    axes = [(side, wraps) for side, wraps in zip(topology.shape, topology.wrap, strict=True) if side > 1]
    for count in range(1, len(axes) + 1):
        for whole_axes in itertools.combinations(axes, count):
            sides, wrap = zip(*whole_axes, strict=True)
            has_twisted_links = topology.twisted and sum(wrap) == sum(topology.wrap)  # it has every long axis
            chips_and_links.append((math.prod(sides), 2 * count if has_twisted_links else count + sum(wrap)))
    return min((chips - 1) / chips / links for chips, links in chips_and_links if fewest_chips <= chips <= size)


def _least_hops(size: int, topology: Topology, devices_per_chip: int) -> int:
    if devices_per_chip > 1 or size < 3:
        return 1
    # A hop changes the parity of x + y + z, except round an odd ring. So an odd number of hops cannot come home.
    has_odd_ring = any(wraps and side % 2 for side, wraps in zip(topology.shape, topology.wrap, strict=True))
    is_one_open_line = max(topology.shape) == topology.chips and not any(topology.wrap)
    return 2 if is_one_open_line or (size % 2 and not has_odd_ring) else 1
