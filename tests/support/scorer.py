"""An independent scorer: the model of docs/concepts/placement.md, written plainly and with none of tpuctl's code.

It walks every message link by link, where the product works on patterns of whole lines. Chips are (x, y, z) tuples.
"""

import itertools
import math
from collections import Counter
from functools import cache

FIGURES = ("gather", "load", "hops")


class Grid:
    def __init__(self, shape, wrap):
        self.shape, self.wrap = shape, wrap

    def moved(self, chip, axis, way):
        return tuple((at + way) % self.shape[axis] if index == axis else at for index, at in enumerate(chip))

    def route(self, start, end, downward_on_a_tie=False):
        """The directed links of a message: along x, y and z, the shorter way round, and upward on a tie."""
        links = []
        for axis, side in enumerate(self.shape):
            upward = (end[axis] - start[axis]) % side
            goes_up = upward + downward_on_a_tie <= side - upward if self.wrap[axis] else end[axis] > start[axis]
            way = 1 if goes_up else -1
            while start[axis] != end[axis]:
                links.append((start, axis, way))
                start = self.moved(start, axis, way)
        return links

    def spans(self, members):
        """From each member upward along each axis to the next member: (from, to, the links between)."""
        by_line = {}
        for chip, axis in itertools.product(members, range(3)):
            at, links = chip, []
            while self.wrap[axis] or at[axis] < self.shape[axis] - 1:
                links.append((at, axis))
                at = self.moved(at, axis, 1)
                if at in members:
                    if at != chip:
                        by_line.setdefault((axis, chip[:axis], chip[axis + 1 :]), []).append((chip, at, links))
                    break
        spans = []
        for (axis, _, _), found in by_line.items():
            found.sort(key=lambda span: len(span[2]))
            has_a_far_side = self.wrap[axis] and len(found[-1][2]) > len(found[-2][2])
            spans += found[:-1] if has_a_far_side else found
        return spans

    def is_whole_axes(self, members):
        values = [{chip[axis] for chip in members} for axis in range(3)]
        is_box = math.prod(map(len, values)) == len(members)
        return is_box and all(len(seen) in (1, side) for seen, side in zip(values, self.shape, strict=True))


def is_connected(members, spans):
    component = {chip: {chip} for chip in members}
    for start, end, _ in spans:
        smaller, larger = sorted((component[start], component[end]), key=len)
        if smaller is not larger:
            larger |= smaller
            component.update(dict.fromkeys(smaller, larger))
    return len(next(iter(component.values()))) == len(members)


def score_rings(rings, grid):
    routes = [grid.route(ring[index - 1], chip) for ring in rings for index, chip in enumerate(ring)]
    load = max(Counter(link for route in routes for link in route).values(), default=0)
    hops = max(map(len, routes))
    groups = [(members, grid.spans(members)) for members in map(set, rings) if len(members) > 1]
    sharing = Counter(link for _, spans in groups for _, _, links in spans for link in links)
    gathers = [0.0]
    for members, spans in groups:
        if is_connected(members, spans):
            ends = Counter(chip for start, end, _ in spans for chip in (start, end))
            usable = min(ends.values()) if grid.is_whole_axes(members) else min(2, *ends.values())
            slowdown = max(max(len(links), *(sharing[link] for link in links)) for _, _, links in spans)
        else:
            usable, slowdown = 1, load
        gathers.append((len(members) - 1) / len(members) * slowdown / usable)
    return {"gather": round(max(gathers), 6), "load": load, "hops": hops}


def score(sizes, chips, shape, wrap):
    """The figures of each axis longer than 1, and their means under the default weights. `chips` is row-major."""
    axes = []
    for axis in (axis for axis, size in enumerate(sizes) if size > 1):
        rings = {}
        for index, chip in zip(itertools.product(*map(range, sizes)), chips, strict=True):
            rings.setdefault(index[:axis] + index[axis + 1 :], []).append(tuple(chip))
        axes.append({"axis": axis, **score_rings(list(rings.values()), Grid(shape, wrap))})
    weights = [4**number for number in range(len(axes))]
    totals = {name: sum(weight * each[name] for weight, each in zip(weights, axes, strict=True)) for name in FIGURES}
    return {**{name: round(total / (sum(weights) or 1), 5) for name, total in totals.items()}, "axes": axes}


def score_assignment(assignment):
    topology = assignment.slices[0].topology
    return score(assignment.mesh.sizes, [each.coords for each in assignment.devices], topology.shape, topology.wrap)


def step_time(program, chips, grid, floor):
    """In bytes over one link's bandwidth, as `floor` is."""
    total = 0
    for each in program.collectives:
        per_byte = collective_time(each.kind, [[chips[at] for at in group] for group in each.groups], grid)
        total += sum(count * max(floor, size * per_byte) for size, count in each.sizes)
    return total


def collective_time(kind, groups, grid):
    """Per byte, as docs/concepts/programs.md has it. `groups` hold chips, and a permute's are pairs."""
    if kind == "collective-permute":
        return max(Counter(link for pair in groups for link in grid.route(*pair)).values(), default=0)
    if kind != "all-to-all":
        return score_rings(groups, grid)["gather"] * (2 if kind == "all-reduce" else 1)
    loads = Counter()
    for group in groups:
        for start, end in itertools.permutations(group, 2):
            for link in grid.route(start, end):
                loads[link] += 1 / len(group) / 2
            for link in grid.route(start, end, downward_on_a_tie=True):
                loads[link] += 1 / len(group) / 2
    return max(loads.values(), default=0)


class TwistedGrid:
    """A twisted torus as a bare graph, with routes that are found by trying them."""

    def __init__(self, shape):
        self.shape, self.short = shape, min(shape)
        self.step = cache(self.step)

    def step(self, chip, axis, way):
        is_twisted = self.shape[axis] == self.short and not 0 <= chip[axis] + way < self.short
        return tuple(
            (at + way * (index == axis) + self.short * (is_twisted and side > self.short)) % side
            for index, (at, side) in enumerate(zip(chip, self.shape, strict=True))
        )

    def routes_from(self, start):
        """For each chip, its shortest routes that go along x, then y, then z, as lists of directed links."""
        found, routes = {start: [[]]}, [(start, [])]
        while routes:
            routes = [
                (end, [*links, (chip, axis, way)])
                for chip, links in routes
                for axis, way in itertools.product(range(3), (1, -1))
                if (not links or axis > links[-1][1] or (axis, way) == links[-1][1:])
                and (end := self.step(chip, axis, way)) not in found
            ]
            for end, links in routes:
                found.setdefault(end, []).append(links)
        return found

    def all_to_all(self, groups):
        loads = Counter()
        for group in groups:
            for start in group:
                found = self.routes_from(start)
                for routes in (found[end] for end in group):
                    for link in itertools.chain(*routes):
                        loads[link] += 1 / len(routes) / len(group)
        return max(loads.values(), default=0)
