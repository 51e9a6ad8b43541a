"""Tables and CSV, in which outside text stays text."""

from collections.abc import Iterable, Sequence

ABSENT = "-"


def printable(text: str) -> str:
    """Control characters, line breaks and direction marks as their escapes."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def lines(parts: Iterable[str]) -> str:
    return "".join(f"{part}\n" for part in parts)


def styled(text: str, style: str, colour: bool) -> str:
    if not colour:
        return text
    from rich.color import ColorSystem
    from rich.style import Style

    return Style.parse(style).render(text, color_system=ColorSystem.EIGHT_BIT)


def padded_table(headings: Sequence[str], rows: Iterable[Sequence[object]], colour: bool) -> str:
    """Never wrapped or cut. A rich table would take seconds for a large slice."""
    cells = [[heading.upper() for heading in headings], *([_cell(value) for value in row] for row in rows)]
    pattern = "  ".join(f"{{:<{max(map(len, column))}}}" for column in zip(*cells, strict=True))
    heading, *body = (pattern.format(*row).rstrip() for row in cells)
    return lines([styled(heading, "bold", colour), *body])


def csv_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    import csv
    import io

    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows(
        [headings, *([_csv_cell(value) for value in row] for row in rows)]
    )
    return output.getvalue()


def _cell(value: object) -> str:
    if isinstance(value, str):
        return printable(value)
    if isinstance(value, tuple):
        return ",".join(map(str, value)) or ABSENT
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ABSENT if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def _csv_cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value
    is_formula = value.lstrip().startswith(("=", "+", "-", "@"))  # which a spreadsheet would run
    return "'" * is_formula + printable(value)
