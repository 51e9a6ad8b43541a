"""The three ways in which HLO text writes the groups of a collective. Each of these is the columns of a 2x3 mesh:

>>> listed, iota, axes = "{{0,3},{1,4},{2,5}}", "[3,2]<=[2,3]T(1,0)", "mesh['a'=2,'b'=3] {'a'}"
>>> {read_groups(text, devices=6) for text in (listed, iota, axes)}
{((0, 3), (1, 4), (2, 5))}

An iota numbers an array, transposes it, and cuts it into groups. A mesh's axes may be parts: `'a':(4)2` is the part of
size 2 behind a leading part of size 4. A mesh may also have `device_ids`, as a list or as an iota.
"""

import itertools
import math
import re
from collections.abc import Sequence

from tpuctl.core.base.errors import counted, quoted
from tpuctl.core.base.limits import MAX_AXES
from tpuctl.core.placement.mesh import AXIS_NAME
from tpuctl.core.placement.program.model import Groups

_NUMBER = "[0-9]{1,9}"
_NUMBERS = rf"{_NUMBER}(?:,{_NUMBER}){{0,63}}"
_IOTA = rf"\[(?P<sides>{_NUMBERS})\](?:T\((?P<order>{_NUMBERS})\))?"
_NAME = r"""'[^']*'|"[^"]*"|[\w.-]+"""
_LISTED_GROUPS = re.compile(r"\{((?:\{[0-9,]*\},?)*)\}")
_IOTA_GROUPS = re.compile(rf"\[(?P<count>{_NUMBER}),(?P<size>{_NUMBER})\]<={_IOTA}")
_MESH_GROUPS = re.compile(r"@?mesh\[(?P<axes>[^]]*)\](?:,?device_ids=\((?P<ids>[^{]*)\))?\{(?P<along>[^}]*)\}")
_AXIS = re.compile(rf"({_NAME})=({_NUMBER})(?:,|$)")
_AXIS_PART = re.compile(rf"({_NAME})(?::\(({_NUMBER})\)({_NUMBER}))?(?:,|$)")


def written_groups(attributes: str) -> str:
    """The groups at the start of a text, without spaces."""
    text = "".join(attributes.split())
    for form in (_LISTED_GROUPS, _IOTA_GROUPS, _MESH_GROUPS):
        if (found := form.match(text)) and text[found.end() : found.end() + 1] in ("", ","):
            return found[0]
    raise ValueError(f"the groups {quoted(attributes)} are in no form that tpuctl knows")


def read_groups(text: str, devices: int) -> Groups:
    """Each group in rising order, since the compiler chooses its own rings. An empty list is one group of everyone."""
    text = written_groups(text)
    if text.startswith("{"):
        groups: Sequence[Sequence[int]] = _listed(text) or [range(devices)]
    else:
        members, size = _iota_members(text, devices) if text.startswith("[") else _mesh_members(text, devices)
        groups = [members[start : start + size] for start in range(0, len(members), size)]
    _check_members([member for group in groups for member in group], devices)
    return tuple(sorted(tuple(sorted(group)) for group in groups if len(group) > 1))


def read_pairs(text: str, devices: int) -> Groups:
    """A permute's sources and targets, without the devices that send to themselves."""
    pairs = _listed(text) if text.startswith("{") else [[]]
    if any(len(pair) != 2 for pair in pairs):
        raise ValueError(f"{quoted(text)} is not a list of pairs")
    for column in zip(*pairs, strict=True):
        _check_members(column, devices)
    return tuple(sorted((source, target) for source, target in pairs if source != target))


def named_mesh(text: str, devices: int) -> tuple[tuple[str, int], ...] | None:
    """The axes in some written groups, if they are the program's own and not a regrouping that XLA has made."""
    found = _MESH_GROUPS.fullmatch(text)
    if not found or found["ids"]:
        return None
    axes = _mesh_axes(found["axes"])
    is_usable = len(axes) <= MAX_AXES and all(re.fullmatch(AXIS_NAME, name) for name in axes)
    is_regrouping = math.prod(axes.values()) != devices or any(re.fullmatch("axis_[0-9]+", name) for name in axes)
    return tuple(axes.items()) if is_usable and not is_regrouping else None


def _numbers(text: str) -> list[int]:
    return [int(number[:19]) for number in re.findall("[0-9]+", text)]  # 19 digits are past every limit


def _listed(text: str) -> list[list[int]]:
    return [members for group in text.split("}") if (members := _numbers(group))]


def _check_members(members: Sequence[int], devices: int) -> None:
    if max(members, default=0) >= devices:
        raise ValueError(f"a group has partition {max(members)}, but the module has {counted(devices, 'partition')}")
    if len(set(members)) < len(members):
        raise ValueError("the groups list a partition twice")


def _iota_members(text: str, devices: int) -> tuple[list[int], int]:
    found = _IOTA_GROUPS.fullmatch(text)
    assert found
    members, size = _iota(found, devices), int(found["size"])
    if int(found["count"]) * size != len(members):
        raise ValueError(f"the groups {quoted(text)} do not hold {counted(len(members), 'partition')}")
    return members, size


def _iota(found: re.Match[str], devices: int) -> list[int]:
    sides = _numbers(found["sides"])
    order = _numbers(found["order"]) if found["order"] else list(range(len(sides)))
    if sorted(order) != list(range(len(sides))):
        raise ValueError(f"{quoted(found[0])} does not transpose each of its axes once")
    return _transposed(sides, order, devices)


def _transposed(sides: Sequence[int], order: Sequence[int], devices: int) -> list[int]:
    """0, 1, 2, ... as an array with these sides, read with its axes in another order.

    >>> _transposed([2, 3], [1, 0], devices=6)
    [0, 3, 1, 4, 2, 5]
    """
    if not 0 < math.prod(sides) <= devices:
        raise ValueError(f"the groups have {quoted(math.prod(sides))} members, but the module has {devices}")
    numbers = [0]
    for axis in (axis for axis in order if sides[axis] > 1):
        stride = math.prod(sides[axis + 1 :])
        numbers = [number + at * stride for number in numbers for at in range(sides[axis])]
    return numbers


def _all_of(item: re.Pattern[str], text: str) -> list[tuple[str, ...]]:
    """A list of up to 64 items, with the quotes taken off each one's name."""
    items: list[tuple[str, ...]] = []
    start = 0
    while start < len(text):
        found = item.match(text, start)
        if not found or len(items) == 64:
            raise ValueError(f"{quoted(text)} is not a list of a mesh's axes")
        name, *rest = found.groups()
        items.append((name.strip("'\""), *rest))
        start = found.end()
    return items


def _mesh_axes(text: str) -> dict[str, int]:
    return {name: int(size) for name, size in _all_of(_AXIS, text)}


def _mesh_members(text: str, devices: int) -> tuple[list[int], int]:
    """Cut each axis wherever a part begins or ends, and move the pieces that the groups run along to the end."""
    found = _MESH_GROUPS.fullmatch(text)
    assert found
    axes = _mesh_axes(found["axes"])
    along = []  # each as its axis, the size of all that is before it, and that times its own size
    for name, before, part in _all_of(_AXIS_PART, found["along"]):
        if name not in axes:
            raise ValueError(f"the groups run along {quoted(name)}, which is not an axis of their mesh")
        along.append((name, int(before or 1), int(before or 1) * int(part or axes[name])))
    pieces = []
    for name, size in axes.items():
        cuts = sorted({1, size, *(cut for axis, *ends in along if axis == name for cut in ends)})
        if cuts[0] < 1 or cuts[-1] > size or any(end % start for start, end in itertools.pairwise(cuts)):
            raise ValueError(f"the parts in {quoted(found['along'])} do not divide {quoted(name)}={size}")
        pieces += [(name, start, end) for start, end in itertools.pairwise(cuts)]
    is_inner = [any(axis == name and low <= start < high for axis, low, high in along) for name, start, _ in pieces]
    sides = [end // start for _, start, end in pieces]
    places = _transposed(sides, sorted(range(len(pieces)), key=is_inner.__getitem__), devices)
    ids = _device_ids(found["ids"], len(places), devices)
    return [ids[place] for place in places], math.prod(itertools.compress(sides, is_inner))


def _device_ids(text: str | None, count: int, devices: int) -> Sequence[int]:
    if text is None:
        return range(count)
    found = re.fullmatch(rf"(?:\[[0-9,]*\]<=)?{_IOTA}", text)
    ids = _iota(found, devices) if found else _numbers(text) if re.fullmatch("[0-9,]*", text) else []
    if len(ids) != count:
        raise ValueError(f"the device_ids {quoted(text)} do not fill a mesh of {count}")
    return ids
