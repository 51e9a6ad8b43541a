"""The one place where a file becomes text or plain values, within the limits."""

import codecs
import io
import json
import os
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tpuctl.core.base.errors import InputError, quoted
from tpuctl.core.base.limits import MAX_FILE_BYTES, MAX_NESTING, MAX_VALUES
from tpuctl.core.inputs import ODD_SPACE
from tpuctl.core.inputs.fields import Field

STANDARD_INPUT = "standard input"  # its name in messages
GZIP_MAGIC = b"\x1f\x8b"
_WRONG_FILE = "Check that it is the right file; no real one comes near this limit."


@dataclass(frozen=True)
class InputFile:
    """A file's bytes, and the name that errors call it by. YAML that `is_typed` is for Kubernetes, and not for us."""

    name: str
    content: bytes
    is_typed: bool = False

    @property
    def is_binary(self) -> bool:
        """Each proto that we read holds one of the bytes 1 to 8, as a tag or a size."""
        utf16 = self.content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return not utf16 and re.search(rb"[\x01-\x08]", self.content[:256]) is not None

    def text(self) -> str:
        return self._text

    @cached_property
    def _text(self) -> str:
        """Each reader that is tried asks for it."""
        try:
            return self.content.decode(json.detect_encoding(self.content))
        except UnicodeDecodeError as error:
            raise InputError(
                f"{self.name} is not UTF-8 or UTF-16 text (byte {error.start})", "Save it as UTF-8."
            ) from None

    @cached_property
    def documents(self) -> list[Field]:
        """The file's JSON document, or each of its YAML documents that is not empty."""
        text = self.text()
        if text.count(",") + text.count("\n") > MAX_VALUES:
            raise InputError(f"{self.name} holds more than {MAX_VALUES:,} values or lines", _WRONG_FILE)
        try:
            values = _parse(text, is_typed=self.is_typed)
            _check_nesting(values)
        except RecursionError:
            raise InputError(f"{self.name} is nested more than {MAX_NESTING} levels deep", _WRONG_FILE) from None
        except ValueError as error:
            raise InputError(f"{self.name}: {error}", "Correct the file, or save it again.") from None
        return [Field(value, self.name) for value in values if value is not None]

    def document(self) -> Field:
        documents = self.documents
        if len(documents) != 1:
            problem = f"holds {len(documents)} YAML documents" if documents else "is empty"
            raise InputError(f"{self.name} {problem}", "Give a file with one JSON or YAML document.")
        return documents[0]


def read_file(path: str | os.PathLike[str], limit: int = MAX_FILE_BYTES) -> InputFile:
    """Read a file, or standard input for `-`."""
    is_stdin = path == "-"
    name = STANDARD_INPUT if is_stdin else os.fspath(path)
    try:
        with open(0 if is_stdin else path, "rb", closefd=not is_stdin) as stream:
            content = stream.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}", "Check the path and its permissions.") from None
    return _within_limit(name, content, limit)


def read_script(path: str, limit: int) -> str:
    """With the line ends that a shell needs, whichever editor saved it."""
    script = read_file(path, limit).text().replace("\r\n", "\n")
    if "\n" not in script:  # among line feeds, a carriage return is one that the script means
        script = script.replace("\r", "\n")
    if "\0" in script:
        raise InputError(f"{path} is not a script", "Give a text file, which may fetch or call a program.")
    return script


def unpacked(file: InputFile, limit: int) -> InputFile:
    """What a file holds if it is compressed with gzip, and else the file itself."""
    if not file.content.startswith(GZIP_MAGIC):
        return _within_limit(file.name, file.content, limit)
    import gzip
    import zlib

    try:
        with gzip.open(io.BytesIO(file.content)) as stream:
            return _within_limit(file.name, stream.read(limit + 1), limit)
    except (EOFError, OSError, zlib.error) as error:
        raise InputError(f"{file.name} is cut short or damaged: {error}", "Copy or compress it again.") from None


def _within_limit(name: str, content: bytes, limit: int) -> InputFile:
    if len(content) > limit:
        size = f"{limit >> 20} MiB" if limit >> 20 else f"{limit >> 10} KiB"
        raise InputError(f"{name} is larger than the limit of {size}", _WRONG_FILE)
    return InputFile(name, content)


def _parse(text: str, *, is_typed: bool) -> list[Any]:
    try:
        return [json.loads(text, object_pairs_hook=_unique_keys)]
    except json.JSONDecodeError as json_error:
        from tpuctl.core.inputs.yaml_reader import parse_yaml

        try:
            return parse_yaml(text, is_typed=is_typed)
        except ValueError:
            if re.match(r'\s*(\[\s*)?(\{\s*("|//)|//)', text):
                is_odd = re.match(ODD_SPACE, text[json_error.pos : json_error.pos + 1])
                raise ValueError(
                    f"not valid JSON: {json_error}{'; that is a no-break space' if is_odd else ''}"
                ) from None
            raise


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"duplicate key {quoted(key)}; keep one of them")
        mapping[key] = value
    return mapping


def _check_nesting(level: list[Any]) -> None:
    """Go down a level at a time. Too many raise RecursionError, as the parsers do for far more."""
    for _ in range(MAX_NESTING + 1):
        level = [value for value in level if isinstance(value, (dict, list))]
        if not level:
            return
        level = [child for value in level for child in (value.values() if isinstance(value, dict) else value)]
    raise RecursionError
