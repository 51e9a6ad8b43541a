"""The file in which `tune_mesh` keeps its answers: for each mesh, what was asked, and the places of its devices."""

import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

from tpuctl.core.base.errors import InputError
from tpuctl.core.base.limits import MAX_DEVICES
from tpuctl.core.inputs import SCHEMA
from tpuctl.core.inputs.fields import Field
from tpuctl.core.inputs.files import read_file

Place = tuple[int, ...]  # of a TPU: its slice, x, y, z and core
_KEY = "tuned_meshes"


def read_tuned(path: str, question: Mapping[str, Any]) -> list[Place] | None:
    """None if the file has no answer to this question, or is not there."""
    return _answer(_entries(path), question)


def save_tuned(path: str, question: Mapping[str, Any], places: Sequence[Place]) -> None:
    """The file is replaced whole, since all of a job's processes may write it at once."""
    entries = _entries(path)
    if _answer(entries, question) == list(places):
        return
    others = [entry.value for entry in entries if entry["question"].value != question]
    path = os.path.realpath(path)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with tempfile.TemporaryDirectory(dir=os.path.dirname(path), prefix=".tuning-") as scratch:
        with open(f"{scratch}/draft", "w", encoding="utf-8") as draft:
            json.dump({"schema": SCHEMA, _KEY: [*others, {"question": question, "devices": places}]}, draft)
            draft.flush()
            os.fsync(draft.fileno())
        os.replace(draft.name, path)


def _answer(entries: Sequence[Field], question: Mapping[str, Any]) -> list[Place] | None:
    for entry in entries:
        if entry["question"].value == question:
            return [tuple(place.integers()) for place in entry["devices"].items(MAX_DEVICES)]
    return None


def _entries(path: str) -> list[Field]:
    if not os.path.exists(path) or not (file := read_file(os.path.abspath(path))).content.strip():
        return []
    document = file.document()
    if _KEY not in document:
        raise InputError(f"{file.name} is not a file of tuned meshes", "Give the cache a path of its own.")
    document.check_schema()
    return document[_KEY].items()
