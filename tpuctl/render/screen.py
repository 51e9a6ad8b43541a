"""Where output goes, and lines that fit there. A pipe has no width, so nothing is changed for it."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from tpuctl.core.base.errors import SHELL_WORD
from tpuctl.render.text import display_width, lines

STDOUT, STDERR = 1, 2
_USUAL_WIDTH = 80
_CONTINUED = " \\"  # as bash, zsh and fish all read it


class Screen(NamedTuple):
    colour: bool = False
    width: int | None = None

    def indented(self, columns: int) -> "Screen":
        return self._replace(width=self.width and self.width - columns)


def screen_of(descriptor: int) -> Screen:
    if not os.isatty(descriptor):
        return Screen()
    import shutil

    return Screen(wants_colour(descriptor), shutil.get_terminal_size().columns or _USUAL_WIDTH)


def wants_colour(descriptor: int) -> bool:
    return is_capable_terminal(descriptor) and not os.environ.get("NO_COLOR")


def is_capable_terminal(descriptor: int) -> bool:
    return os.isatty(descriptor) and os.environ.get("TERM") != "dumb"


def visible_width(text: str) -> int:
    return display_width(re.sub(r"\x1b\[[\d;]*m", "", text) if "\x1b" in text else text)


def filled(words: Iterable[str], width: int, first: str = "", rest: str = "") -> list[str]:
    """As many words on each line as fit after its prefix. A word is never cut, however long it is.

    >>> filled(["a", "b", "us-east5-a", "c"], 8, "* ", "  ")
    ['* a b', '  us-east5-a', '  c']
    """
    output: list[str] = []
    for word in words:
        if output and visible_width(output[-1]) + 1 + visible_width(word) <= width:
            output[-1] += f" {word}"
        else:
            output.append((rest if output else first) + word)
    return output


def words_of(text: str) -> list[str]:
    """What stands in backticks is one word, so that a command can be copied in one piece."""
    return re.findall(r"(?:`[^`]*`|\S)+", text)


def wrapped(text: str, screen: Screen) -> str:
    """Each line that is too long goes on below itself, further in. Those of `command_lines` are left as they are."""
    if screen.width is None:
        return text
    output = [""]
    for line in text.splitlines():
        if visible_width(line) <= screen.width or line.endswith(_CONTINUED) or output[-1].endswith(_CONTINUED):
            output.append(line)
        else:
            margin = line[: -len(line.lstrip())]
            output += filled(words_of(line), screen.width, margin, f"{margin}  ")
    return lines(output[1:])


def command_lines(command: str, screen: Screen) -> list[str]:
    r"""An indented command that can still be pasted. A flag stays on one line with its value.

    >>> command_lines("tpuctl ssh train --worker 3 -- echo 'a b'", Screen(width=28))
    ['  tpuctl ssh train \\', '      --worker 3 -- echo \\', "      'a b'"]
    """
    if screen.width is None or 2 + display_width(command) <= screen.width:
        return [f"  {command}"]
    words = re.findall(rf"(?:-\S*\s(?!-))?{SHELL_WORD}", command)
    *before, last = filled(words, screen.width - len(_CONTINUED), " " * 2, " " * 6)
    return [*(line + _CONTINUED for line in before), last]
