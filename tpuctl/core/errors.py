"""Every failure that tpuctl expects: a cause, and what to do about it."""

from collections.abc import Iterable


class TpuctlError(Exception):
    """`str(error)` is the cause and `error.hint` the next step."""

    def __init__(self, cause: str, hint: str = "") -> None:
        super().__init__(cause)
        self.hint = hint


class InputError(TpuctlError):
    """An argument, file or variable makes no sense."""


class NotFoundError(TpuctlError):
    """There is no such TPU or lease, or this host has no chips."""


class AccessError(TpuctlError):
    """The caller is not authenticated or not permitted."""


class NotReadyError(TpuctlError):
    """A TPU is not ready or the cores are busy; trying again may help."""


class GoneError(TpuctlError):
    """A TPU was preempted, terminated or never made; waiting will not help."""


class ApiError(TpuctlError):
    """The API could not be reached, or its reply made no sense."""


class PlacementError(TpuctlError):
    """A placement or a request for cores cannot fit."""


class LedgerError(TpuctlError):
    """The lease ledger is damaged, unsafe or cannot be written."""


def quoted(value: object) -> str:
    """Outside text as it appears in a message: escaped, and short enough to read."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def suggest(word: str, known: Iterable[str]) -> str:
    """A hint that names the closest known word, or all of them."""
    import difflib

    choices = list(known)
    close = difflib.get_close_matches(word[:80].lower(), choices, n=1)
    return f"Did you mean {close[0]}?" if close else f"Use one of: {', '.join(choices)}."
