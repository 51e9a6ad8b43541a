"""Tables that fit their screen, and CSV. In both, outside text stays text."""

from collections.abc import Iterable, Iterator, Sequence

from tpuctl.render.colours import HEADING, Styled, styled
from tpuctl.render.screen import Screen, filled, visible_width, words_of
from tpuctl.render.text import ABSENT, display_width, lines, printable

_GAP = "  "


class _Column:
    def __init__(self, heading: str, values: Sequence[object], colour: bool) -> None:
        self.heading = heading
        self.texts = [_cell(value) for value in (heading.upper(), *values)]
        self._widths = [display_width(text) for text in self.texts]  # measured before there are escape codes to count
        self.width = max(self._widths)
        for row, value in enumerate(values if colour else (), 1):
            if isinstance(value, Styled) and value.value:
                self.texts[row] = styled(self.texts[row], value.style, colour)

    @property
    def is_empty(self) -> bool:
        return set(self.texts[1:]) <= {ABSENT, ""}

    def padded(self) -> list[str]:
        return [text + " " * (self.width - width) for text, width in zip(self.texts, self._widths, strict=True)]


def padded_table(
    headings: Sequence[str],
    rows: Iterable[Sequence[object]],
    screen: Screen,
    *,
    spare: Sequence[str] = (),
    fold_first: Sequence[str] = (),
) -> str:
    """No cell is ever cut. A rich table would take seconds for a large slice, so rich only measures and colours.

    Columns get the screen's room from left to right, then those of `fold_first`, then the `spare` ones, and last the
    empty ones. One that finds no room is folded under each row, or left out if it is spare or empty.

    >>> row = ("train", "us-east5-a", 16, None, "no capacity")
    >>> print(padded_table(("name", "zone", "chips", "age", "reason"), [row], Screen(width=21), spare=["chips"]))
    NAME   ZONE
    train  us-east5-a
      reason: no capacity
    (a wider terminal or a pipe also shows CHIPS)
    <BLANKLINE>
    """
    columns = [_Column(heading, values, screen.colour) for heading, *values in zip(headings, *rows, strict=True)]
    kept = columns if screen.width is None else _fitting(columns, screen.width, [*fold_first, *spare])
    heading, *body = (_GAP.join(cells).rstrip() for cells in zip(*(each.padded() for each in kept), strict=True))
    others = [each for each in columns if each not in kept and not each.is_empty]
    if screen.width and (folded := [each for each in others if each.heading not in spare]):
        body = [line for row, text in enumerate(body, 1) for line in (text, *_folded(folded, row, screen.width))]
    if dropped := [each.heading.upper() for each in others if each.heading in spare]:
        body.append(f"(a wider terminal or a pipe also shows {', '.join(dropped)})")
    return lines([styled(heading, HEADING, screen.colour), *body])


def csv_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    import csv
    import io

    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(headings)
    writer.writerows(map(_csv_cell, row) for row in rows)
    return output.getvalue()


def _fitting(columns: Sequence[_Column], width: int, later: list[str]) -> list[_Column]:
    def turn(column: _Column) -> tuple[bool, int]:
        return column.is_empty, later.index(column.heading) if column.heading in later else -1

    kept, room = [columns[0]], width - columns[0].width
    for column in sorted(columns[1:], key=turn):
        if len(_GAP) + column.width <= room:
            kept.append(column)
            room -= len(_GAP) + column.width
    return [column for column in columns if column in kept]


def _folded(columns: Sequence[_Column], row: int, width: int) -> list[str]:
    pairs = [
        f"{each.heading}: {each.texts[row]}" if each.heading else each.texts[row]
        for each in columns
        if each.texts[row] not in (ABSENT, "")
    ]

    def words() -> Iterator[str]:
        """A heading stays with its value, unless the two need more than a line."""
        for pair in [*(f"{pair};" for pair in pairs[:-1]), *pairs[-1:]]:
            yield from [pair] if visible_width(_GAP + pair) <= width else words_of(pair)

    return filled(words(), width, _GAP, _GAP)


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
