"""The bytes of a collective, from the shape of its result as HLO text writes it.

>>> shape_bytes("(bf16[8,128]{1,0:T(8,128)(2,1)}, /*index=1*/s4[6]{0}, token[])")
2051
"""

import math
import re

from tpuctl.core.base.errors import quoted

_ARRAY = re.compile(r"\b([a-z][a-z0-9]*)\[([^][]*)\]")
_SIZE = r"\s*(?:<=)?[0-9]{1,18}\s*"  # a dynamic one is written with its bound
_SIZES = re.compile(rf"(?:{_SIZE}(?:,{_SIZE}){{0,63}})?")
_BITS = {"pred": 8, "token": 0}  # every other type has its width in its name, as f8e4m3fn has


def shape_bytes(shape: str) -> int:
    """Of an array, or of all those in a tuple. The padding of a tiled layout is not counted."""
    arrays = _ARRAY.findall(shape)
    if not arrays:
        raise ValueError(f"{quoted(shape)} is not a shape")
    bits = 0
    for element, sizes in arrays:
        width = re.match(r"[a-z]+([0-9]{1,3})(?![0-9])", element)
        if not ((width or element in _BITS) and _SIZES.fullmatch(sizes)):
            raise ValueError(f"the size of {quoted(f'{element}[{sizes}]')} is not known")
        bits += (int(width[1]) if width else _BITS[element]) * math.prod(map(int, re.findall("[0-9]+", sizes)))
    return bits // 8


def started_result(shape: str, kind: str, operand_count: int) -> str:
    """The result's part of the shape of a `-start`, which is usually a tuple of operands, results and scratch space.

    An all-reduce's start may instead have the results alone, one for each operand.

    >>> started_result("(f32[2], f32[8])", "all-gather", 1), started_result("(f32[2], f32[8])", "all-reduce", 2)
    ('f32[8]', '(f32[2], f32[8])')
    """
    items = tuple_items(shape)
    has_results_alone = kind == "all-reduce" and len(items) == operand_count and not items[0].endswith(")")
    return shape if len(items) < 2 or has_results_alone else items[1]


def tuple_items(text: str) -> list[str]:
    """The items between the parenthesis that opens the text and its partner. There are none if it opens otherwise.

    >>> tuple_items("(f32[2,2]{1,0} %a, (%b, %c)), channel_id=1")
    ['f32[2,2]{1,0} %a', '(%b, %c)']
    """
    if not text.startswith("("):
        return []
    items, depth, start = [], 0, 1
    for mark in re.finditer(r"[][(){},]", text):
        depth += (mark[0] in "([{") - (mark[0] in ")]}")
        if depth == 0 or (depth == 1 and mark[0] == ","):
            items.append(text[start : mark.start()].strip())
            start = mark.end()
        if depth == 0:
            return items
    raise ValueError("a parenthesis is not closed")
