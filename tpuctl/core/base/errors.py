"""Every failure that tpuctl expects: a cause, and what to do about it.

Messages are written for a caller of the library. They name a parameter in backticks, as in `zone` or `wait=True`, and
the command line rewrites those as its flags. A command in backticks is whole, and can be pasted into a shell. NAME in
one of ours stands for the TPU that the caller named, which the command line fills in.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

_LONGEST_QUOTE = 80
_LONGEST_WORD = 300  # room for a deep path or a URL
_LONGEST_MESSAGE = 900
_MOST_COMMANDS = 64
_SIGTERM = 15
COMMAND = r"`((?:tpuctl|gcloud|kubectl|ssh-add|kill) [^`]{1,20000})`"  # those that may hold outside text
SHELL_WORD = r"""(?:[^\s'"\\]|\\.|'[^']*'|"[^"]*")+"""  # with its quotes


class Table(NamedTuple):
    """A cause with many parts, for a reader who has room for them: one line, and rows below it."""

    title: str
    headings: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]


class TpuctlError(Exception):
    """The base of all errors. `str(error)` is the cause and `error.hint` the next step.

    From `run`, `result` says how far the job had come.
    """

    result: Any = None
    table: Table | None = None

    def __init__(self, cause: str, hint: str = "") -> None:
        super().__init__(shortened(cause))
        self.hint = shortened(hint)


class InputError(TpuctlError):
    """An argument, file or variable makes no sense."""


class NotFoundError(TpuctlError):
    """There is no such TPU or lease, or this host has no chips."""


class AccessError(TpuctlError):
    """The caller is not authenticated or not permitted."""


class NotReadyError(TpuctlError):
    """A TPU is not ready or the cores are busy; trying again may help.

    From `resolve`, `slices` has a `Tpu` for each slice that was seen, with its `state` and `phase`.
    """

    slices: tuple[Any, ...] = ()


class GoneError(TpuctlError):
    """A TPU was preempted, terminated or never made; waiting will not help.

    `slices` has a `Tpu` for each slice that was seen, with its `state` and `phase`.
    """

    slices: tuple[Any, ...] = ()


class ApiError(TpuctlError):
    """The API could not be reached, or its reply made no sense."""


class TransientApiError(ApiError):
    """A failure that may be over after `retry_after` seconds, or after any pause if that is 0."""

    def __init__(self, cause: str, hint: str = "", retry_after: float = 0) -> None:
        super().__init__(cause, hint)
        self.retry_after = retry_after


class GarbledReplyError(ApiError):
    """Something answered in the API's place, or a reply made no sense. A wait outlasts it, and nothing else does."""


class PlacementError(TpuctlError):
    """A placement or a request for cores cannot fit."""


class WorkerError(TpuctlError):
    """A command or a check failed on a worker. For a command, `rank` is the result of the one that failed first."""

    rank: Any = None


class LedgerError(TpuctlError):
    """The lease ledger is damaged, unsafe or cannot be written."""


class Signalled(KeyboardInterrupt):
    """An end like Ctrl-C's, for another signal."""

    def __init__(self, number: int) -> None:
        self.number = number


def is_urgent(reason: BaseException | None) -> bool:
    """Whoever sends SIGTERM, such as a CI runner, sends SIGKILL some seconds later."""
    return isinstance(reason, Signalled) and reason.number == _SIGTERM


def blaming(parameter: str) -> AbstractContextManager[None]:
    """Put a parameter's name before any InputError of the block, for checks that do not know whose value they have."""
    return coming_from(f"`{parameter}`")


@contextmanager
def coming_from(origin: str | None) -> Iterator[None]:
    """As `blaming`, for a value from anywhere: `origin` may be a variable's name, or "the config"."""
    try:
        yield
    except InputError as error:
        if origin and not str(error).startswith("`"):
            error.args = (f"{origin}: {error}",)
        raise


@contextmanager
def advising(hint: str) -> Iterator[None]:
    """Give any InputError of the block this hint, for readers that take all their input for a file."""
    try:
        yield
    except InputError as error:
        error.hint = hint
        raise


def shortened(message: str) -> str:
    """Any message may hold outside text, of any length. Its two ends say what is wrong, so the middle goes.

    A command stays whole, since one that is cut would fail or do something else.
    """

    def cut(text: str, longest: int) -> str:
        return text if len(text) <= longest else f"{text[: longest // 3]}...{text[-longest // 3 :]}"

    def brief(prose: str) -> str:
        return cut(re.sub(r"\S+", lambda word: cut(word[0], _LONGEST_WORD), prose), _LONGEST_MESSAGE)

    if not isinstance(message, str) or len(message) <= _LONGEST_WORD:  # a caller may raise ours with any value
        return message
    parts = re.split(COMMAND, message, maxsplit=_MOST_COMMANDS)
    return "".join(f"`{part}`" if at % 2 else brief(part) for at, part in enumerate(parts))


def quoted(value: object) -> str:
    """Outside text as it appears in a message: escaped, and short enough to read."""
    try:
        text = repr(value)
    except ValueError:  # Python refuses to write an integer of thousands of digits
        return "a huge number"
    return text if len(text) <= _LONGEST_QUOTE else f"{text[: _LONGEST_QUOTE - 3]}..."


def command(*words: object) -> str:
    """A command as it appears in a message."""
    return f"`{shell_line(*words)}`"


def shell_line(*words: object) -> str:
    r"""Words that bash, zsh and fish all read alike.

    Unlike shlex, it keeps backslashes out of single quotes, where fish reads them, and quotes a leading = or %.

    >>> print(shell_line("ls", "a=b", "=c", "it's", r"d\e"))
    ls a=b '=c' 'it'\''s' 'd'\\'e'
    """
    return " ".join(_shell_word(str(word)) for word in words)


def _shell_word(word: str) -> str:
    if re.fullmatch(r"(?![=%])[\w@%+=:,./-]+", word, re.ASCII):
        return word
    if "`" in word or not word.isprintable():  # a message has no way to show these in a command
        escaped = re.sub(rb"[^\w./]", lambda byte: b"\\%03o" % byte[0][0], os.fsencode(word))
        return f"\"$(printf '{escaped.decode()}')\""
    pieces = re.findall(r"['\\]|[^'\\]+", word)
    return "".join(f"\\{piece}" if piece in "'\\" else f"'{piece}'" for piece in pieces) or "''"


def counted(number: int, noun: str) -> str:
    """A number with its noun: "1 chip", "2 chips"."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


def suggest(word: str, known: Iterable[str]) -> str:
    """A hint that names the closest known word, or all of them."""
    import difflib

    choices = list(known)
    close = difflib.get_close_matches(word[:_LONGEST_QUOTE].lower(), choices, n=1)
    return f"Did you mean {close[0]}?" if close else f"Use one of: {', '.join(choices)}."
