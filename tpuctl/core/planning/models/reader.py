"""Finding a model: in a file, in a checkpoint's folder, or by its name."""

import os

from tpuctl.core.base.errors import InputError, quoted
from tpuctl.core.base.limits import MAX_MODEL_BYTES
from tpuctl.core.inputs.files import read_file
from tpuctl.core.inputs.kinds import naming_wrong_kinds
from tpuctl.core.planning.models.hugging_face import is_hugging_face_config, read_config
from tpuctl.core.planning.models.known import KNOWN, known_model, known_name
from tpuctl.core.planning.models.maxtext import is_maxtext_file, read_maxtext
from tpuctl.core.planning.models.model import Model

_CONFIG = "config.json"
_HINT = f"Give a Hugging Face {_CONFIG} or its folder, or a model's file from MaxText."


def find_model(source: str) -> Model:
    """A file wins over a name. So does a folder, if it has a config: one that is named after a model may hold logs."""
    path = os.path.join(source, _CONFIG) if os.path.isdir(source) else source
    if path == "-" or os.path.exists(path):
        return _read(path)
    if name := known_name(source):
        return known_model(name)
    if path != source or source.lower().endswith((".json", ".yml", ".yaml")):
        return _read(path)  # which says what is missing
    import difflib

    near = ", ".join(difflib.get_close_matches(os.path.basename(source)[:80].lower(), KNOWN))
    raise InputError(
        f"{quoted(source)} is neither a file nor the name of a known model",
        f"{f'The nearest names: {near}. ' if near else ''}{_HINT} Nothing is downloaded.",
    )


def _read(path: str) -> Model:
    file = read_file(path, MAX_MODEL_BYTES)
    with naming_wrong_kinds([file], "plan"):
        document = file.document()
        if isinstance(document.value, dict):
            if is_hugging_face_config(document):
                return read_config(document, file.name)
            if is_maxtext_file(document):
                return read_maxtext(document, os.path.splitext(os.path.basename(file.name))[0])
        raise InputError(f"{file.name} does not give a model's shape", _HINT)
