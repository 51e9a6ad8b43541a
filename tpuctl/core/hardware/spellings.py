"""The ways in which people and their tools spell an accelerator type.

>>> [(name.generation.name, name.number, name.topology) for name in map(read_spelling, ["TPU-V3-8", "v7x-4x4x4"])]
[('v3', 8, None), ('tpu7x', None, '4x4x4')]
"""

import re
from typing import NamedTuple

from tpuctl.core.hardware.generations import GENERATIONS, Generation, find_generation
from tpuctl.core.hardware.gke import FAMILIES

# A name, then a number or a shape. Pathways and libtpu put a colon before a shape, and Ray has `-head` at the end.
_TYPE = r"(?P<name>.*?)(?:-(?P<number>[0-9]{1,12})(?:-head)?|[-:](?P<topology>[0-9]+x[0-9x]+(?:_\w+)?))?"
# With no `tpu` before them, and no dashes or spaces: Ray's, GKE's, and JAX's `device_kind`.
_OTHER_NAMES = {"v5lite": "v5e", "v5": "v5p", "v6lite": "v6e", "v7x": "tpu7x", "7x": "tpu7x"}


class Spelling(NamedTuple):
    """All that the text says. `number` is the one in a type's name, and `chips_per_host` is a machine type's."""

    generation: Generation
    number: int | None = None
    topology: str | None = None
    chips_per_host: int | None = None


def read_spelling(text: str) -> Spelling | None:
    """None if it names no generation that the catalog has."""
    text = text.strip().lower()
    for family in FAMILIES:
        generation = find_generation(family.generation)
        assert generation
        if text == family.label:
            return Spelling(generation)
        for chips in family.chip_counts:
            if text == family.machine_type(chips):
                return Spelling(generation, chips_per_host=chips)
    parts = re.fullmatch(_TYPE, text, re.DOTALL)
    assert parts
    name = re.sub(r"[-_\s]", "", parts["name"])
    is_bare_v5 = name == "v5"  # which people write for both; only with `tpu` before it does it mean v5p
    name = name.removeprefix("tpu")
    generation = None if is_bare_v5 else find_generation(_OTHER_NAMES.get(name, name))
    if generation is None:
        return None
    return Spelling(generation, int(parts["number"]) if parts["number"] else None, parts["topology"])


def near_spellings(text: str) -> list[str]:
    """What a text that `read_spelling` does not know may mean, and never with another generation's number.

    >>> near_spellings("v5pp-128"), near_spellings("v5-8"), near_spellings("v8-8")
    (['v5p-128'], ['v5e-8', 'v5p-8'], [])
    """
    parts = re.fullmatch(_TYPE, text.strip().lower(), re.DOTALL)
    assert parts
    version = re.search(r"(?:v|tpu|ct)-?([0-9]+)([a-z]?)", parts["name"])
    if not version:
        return []
    same_number = [each for each in GENERATIONS if re.findall("[0-9]+", each.name) == [version[1]]]
    letter = "e" if version[2] == "l" else version[2]  # for "lite"
    likely = [each for each in same_number if letter and each.name.endswith(letter)] or same_number
    size = parts["number"] or parts["topology"]
    return [f"{each.name}-{size}" if size else each.name for each in likely]
