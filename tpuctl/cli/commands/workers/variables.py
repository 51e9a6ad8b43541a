"""The values of `--env`, which are kept out of every process's arguments, this one's too.

Any user of a machine can read any process's arguments. So when a value is among ours, the program starts again at once
with only the names there, and the values in its environment, which only its own user can read.
"""

import json
import os
import sys
from collections.abc import Sequence

from tpuctl.core.errors import InputError, quoted

_FLAG = "--env"
_CARRIER = "TPUCTL_ENV_VALUES"


def job_variables(given: Sequence[str]) -> dict[str, str]:
    """Each is NAME=VALUE, or NAME for the value that it has here. With a value among them, this does not return."""
    if carried := os.environ.pop(_CARRIER, None):
        given = json.loads(carried)
    elif (words := _without_values(sys.orig_argv, given)) != sys.orig_argv:
        os.execve(sys.executable, words, {**os.environ, _CARRIER: json.dumps(given)})
    variables = {}
    for text in given:
        name, equals, value = text.partition("=")
        if not equals and name not in os.environ:
            raise InputError(f"{_FLAG} names {quoted(name)}, which is not set here", "Set it, or write NAME=VALUE.")
        variables[name] = value if equals else os.environ[name]
    return variables


def _without_values(words: Sequence[str], given: Sequence[str]) -> list[str]:
    names = {text: text.partition("=")[0] for text in given}
    joined = {f"{_FLAG}={text}": f"{_FLAG}={name}" for text, name in names.items()}
    cut = words.index("--") if "--" in words else len(words)
    ours = [
        names.get(word, word) if before == _FLAG else joined.get(word, word)
        for before, word in zip(["", *words], words[:cut], strict=False)
    ]
    return [*ours, *words[cut:]]
