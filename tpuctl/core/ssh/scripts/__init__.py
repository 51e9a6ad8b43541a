"""The bash that runs on a worker, and the calls to it.

Nothing is installed on a worker. ssh starts a plain `bash -s`, and these files are the first thing on its standard
input. They only define functions. Each later line is one call, so no argument or value is on any command line, and the
user's login shell never parses one.
"""

import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

Word = str | bytes | int


@cache
def definitions(*names: str) -> bytes:
    return at_once(without_comments(_read(names)))


def functions(*names: str) -> bytes:
    """Some of those that deal with processes, for a script that runs by itself."""
    pattern = rb"(?ms)^(?:%s)\(\) \{$.*?^\}[^\n]*\n" % "|".join(names).encode()
    return b"".join(re.findall(pattern, _read(["shell", "stopping"])))


def without_comments(code: bytes) -> bytes:
    """And without indentation."""
    return re.sub(rb"(?m)^ *(#.*\n|\n)?", b"", code)


def _read(names: Iterable[str]) -> bytes:
    return b"".join(Path(__file__).with_name(f"{name}.sh").read_bytes() for name in names)


def at_once(code: bytes) -> bytes:
    """bash reads its commands byte by byte, and `read -N` does not. The code must be ASCII."""
    return b'read -r -N %d code && eval "$code"\n%s' % (len(code), code)


def call_line(*calls: Iterable[Word]) -> bytes:
    r"""Calls that go on while they succeed, and then report. With the braces, a line that is cut short does nothing.

    >>> print(call_line(["greet", "it's $5\n", 7]).decode(), end="")
    { $'greet' $'it\x27s $5\x0a' $'7'; finish $?; }
    """
    return b"{ %s; finish $?; }\n" % b" && ".join(b" ".join(map(_quoted, words)) for words in calls)


def _quoted(word: Word) -> bytes:
    """Plain ASCII on one line, which means the same bytes in any locale."""
    content = b"%d" % word if isinstance(word, int) else os.fsencode(word)
    return b"$'%s'" % re.sub(rb"[^ -~]|['\\]", lambda match: b"\\x%02x" % match[0][0], content)
