"""What every SVG picture has: a page, a font, and text that stays text."""

from collections.abc import Iterable
from html import escape

from tpuctl.render.text import display_width, lines, printable

MARGIN = 16  # in pixels, as are all lengths
CHARACTER = 7.3  # its width
BACKGROUND = '<rect width="100%" height="100%" fill="#fff"/>'
_FONT = "text{font:12px 'DejaVu Sans Mono',Menlo,Consolas,monospace;fill:#111}"


def page(width: int, height: int, title: str, style: str, elements: Iterable[str]) -> str:
    return lines(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" role="img">',
            f"<title>{escape(printable(title))}</title><style>{_FONT}{style}</style>",
            *elements,
            "</svg>",
        ]
    )


def width_for(captions: Iterable[str]) -> float:
    """Of a page that holds each on a line."""
    return 2 * MARGIN + CHARACTER * max(map(display_width, captions))


def text_at(at: tuple[float, float], text: str, css_class: str = "") -> str:
    return f'<text x="{at[0]:g}" y="{at[1]:g}" class="{css_class}">{escape(printable(text))}</text>'
