"""Colour on a terminal: the style of each thing that has one, as rich names them, and text that carries a style."""

from typing import NamedTuple

HEADING = "bold"
GOOD, UNSETTLED, BAD, QUIET = "green", "yellow", "bold red", "cyan"

PHASES = {"ready": GOOD, "pending": UNSETTLED, "stopped": "magenta", "gone": BAD}
CHIP_STATES = {
    "free": GOOD,
    "leased": UNSETTLED,
    "shared": QUIET,
    "in-use": "magenta",
    "out-of-service": BAD,
    "unavailable": "dim",
}
VERDICTS = {"fits": GOOD, "tight": UNSETTLED, "too-big": BAD}
MESSAGES = {"error": BAD, "warning": f"bold {UNSETTLED}", "hint": QUIET}


class Styled(NamedTuple):
    """A table's cell that has a style where there is colour."""

    value: str | None
    style: str


def styled(text: str, style: str, colour: bool) -> str:
    """The text is never read as markup. rich is imported only for a terminal, so scripts do not wait for it."""
    if not colour:
        return text
    from rich.color import ColorSystem
    from rich.style import Style

    return Style.parse(style).render(text, color_system=ColorSystem.EIGHT_BIT)
