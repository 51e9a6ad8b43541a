"""Tables and CSV, in which outside text stays text."""

from collections.abc import Iterable, Sequence

from tpuctl.render.colours import HEADING, Styled, styled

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


def padded_table(headings: Sequence[str], rows: Iterable[Sequence[object]], colour: bool) -> str:
    """Never wrapped or cut. A rich table would take seconds for a large slice, so rich only measures and colours."""
    values_by_column = zip(map(str.upper, headings), *rows, strict=True)
    columns = [_padded_column(values, colour) for values in values_by_column]
    heading, *body = ("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))
    return lines([styled(heading, HEADING, colour), *body])


def csv_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    import csv
    import io

    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(headings)
    writer.writerows(map(_csv_cell, row) for row in rows)
    return output.getvalue()


def _padded_column(values: Sequence[object], colour: bool) -> list[str]:
    texts = [_cell(value) for value in values]
    widths = [display_width(text) for text in texts]  # measured before there are escape codes to count
    if colour:
        for row, value in enumerate(values):
            if isinstance(value, Styled) and value.value:
                texts[row] = styled(texts[row], value.style, colour)
    widest = max(widths)
    return [text + " " * (widest - width) for text, width in zip(texts, widths, strict=True)]


def _cell(value: object) -> str:
    if type(value) is int:  # first, since a large slice has 100,000 of them
        return str(value)
    if isinstance(value, Styled):
        value = value.value
    if value is None:
        return ABSENT
    if isinstance(value, str):
        return printable(value)
    if isinstance(value, tuple):
        return ",".join(map(str, value)) or ABSENT
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _csv_cell(value: object) -> object:
    if isinstance(value, Styled):
        value = value.value
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value
    is_formula = value.lstrip().startswith(("=", "+", "-", "@"))  # which a spreadsheet would run
    return f"'{printable(value)}" if is_formula else printable(value)
