"""Variables as lines for a shell, or for a CI system's environment file. None means unset."""

import shlex
from collections.abc import Mapping

from tpuctl.core.base.errors import InputError, quoted
from tpuctl.render.text import lines


def shell_lines(variables: Mapping[str, str | None]) -> str:
    _check(variables)
    return lines(
        f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}" for name, value in variables.items()
    )


def dotenv_lines(variables: Mapping[str, str | None]) -> str:
    """GitHub and GitLab take a value literally, so nothing is quoted."""
    _check(variables)
    return lines(f"{name}={value or ''}" for name, value in variables.items())


def _check(variables: Mapping[str, str | None]) -> None:
    """A line break would set another variable, and other control characters would reach the terminal."""
    for name, value in variables.items():
        if value and not value.isprintable():
            raise InputError(
                f"the value of {name} holds a line break or a control character: {quoted(value)}",
                "Correct it where it comes from.",
            )
