"""The public library: every name here, and nothing else, keeps working from release to release.

The names are listed once, in `__init__.pyi`, where editors and type checkers read them too. Each is imported when it
is first used, so that a command pays only for the part that it needs.
"""

from typing import Any


def __getattr__(name: str) -> Any:
    """Even the list is read on first use, since the command line never needs it."""
    import lazy_loader

    find, _, names = lazy_loader.attach_stub(__name__, __file__)
    globals().update(__getattr__=find, __all__=names)
    return names if name == "__all__" else find(name)


def __dir__() -> list[str]:
    return list(__getattr__("__all__"))
