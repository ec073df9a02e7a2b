"""Draws shares of the fastest peer's time as bars, in SVG."""

from collections.abc import Sequence
from dataclasses import dataclass
from xml.sax.saxutils import escape

LEFT, BARS, RIGHT, ROW, TOP = 160, 420, 150, 22, 44
WIN, LOSS = "#2b7bba", "#d1495b"


@dataclass(frozen=True)
class Share:
    name: str
    peer: str  # The fastest.
    share: float
    target: float


def text(x: float, y: float, content: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(content)}</text>'


def upright(x: float, top: float, length: float, style: str = "") -> str:
    return f'<path d="M{x:.0f} {top:.0f}v{length:.0f}" stroke="black"{style}/>'


def draw(shares: Sequence[Share]) -> str:
    unit = BARS / max(1, *(max(entry.share, entry.target) for entry in shares))
    width, height = LEFT + BARS + RIGHT, TOP + ROW * len(shares) + 10
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(10, 18, "Plait's time, as a share of the fastest peer's. Ticks are targets."),
        text(LEFT + unit, TOP - 8, "1", "middle"),
    ]
    for row, entry in enumerate(shares):
        y = TOP + ROW * row
        colour = WIN if entry.share <= 1 else LOSS
        parts += [
            text(LEFT - 8, y + 15, entry.name, "end"),
            f'<rect x="{LEFT}" y="{y + 3}" width="{entry.share * unit:.0f}" height="{ROW - 6}"'
            f' fill="{colour}"/>',
            upright(LEFT + entry.target * unit, y + 1, ROW - 2, ' stroke-width="2"'),
            text(LEFT + BARS + 10, y + 15, f"{entry.share:.2f} of {entry.peer}"),
        ]
    parts.append(upright(LEFT + unit, TOP - 4, ROW * len(shares) + 8, ' stroke-dasharray="3"'))
    return "\n".join([*parts, "</svg>\n"])
