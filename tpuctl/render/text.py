"""Outside text made safe to print, and measured."""

from collections.abc import Iterable

ABSENT = "-"


def printable(text: str) -> str:
    """Control characters, line breaks and direction marks as their escapes."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def lines(parts: Iterable[str]) -> str:
    return "".join(f"{part}\n" for part in parts)


def display_width(text: str) -> int:
    """In a terminal's columns, of which a Chinese character takes two and a combining accent none."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
