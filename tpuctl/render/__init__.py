"""Rendering: values in, text or bytes out. `formats` lists each command's formats, and the rest write them."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import NamedTuple


class Running(NamedTuple):
    """What flags.py needs of the running command. It is here so that a run with no message need not import that."""

    name: Callable[[], str | None]
    with_whole_commands: Callable[[str], str]


running: ContextVar[Running | None] = ContextVar("running", default=None)
