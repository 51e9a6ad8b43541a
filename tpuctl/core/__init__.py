"""The public library: every name here, and nothing else, keeps working from release to release.

The names are listed once, in `__init__.pyi`, where editors and type checkers read them too. Each is imported when it
is first used, so that a command pays only for the part that it needs.
"""

from functools import cache
from typing import Any


def __getattr__(name: str) -> Any:
    return _attached()[2] if name == "__all__" else _attached()[0](name)


def __dir__() -> list[str]:
    return list(_attached()[2])


@cache
def _attached() -> Any:
    """Even the list is read on first use, since the commands that must start soonest never need it."""
    import lazy_loader

    return lazy_loader.attach_stub(__name__, __file__)
