"""Draws pairs of bars as SVG. Each pair has its own scale, on which the peer's bar is 1."""

from html import escape
from typing import NamedTuple

WIDTH, LEFT, RIGHT, TOP, ROW = 800, 300, 130, 56, 34
OURS, PEER = "#0b7285", "#adb5bd"


class Pair(NamedTuple):
    label: str
    ours: float
    peer: float


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words)}</text>'


def bar(x: float, y: float, length: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{length:.0f}" height="12" fill="{colour}"/>'


def draw(title: str, pairs: list[Pair]) -> str:
    unit = (WIDTH - LEFT - RIGHT) / max(1, *(pair.ours / pair.peer for pair in pairs))
    height = TOP + ROW * len(pairs) + 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" '
        'font-family="sans-serif" font-size="12" fill="#212529">',
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        text(12, 22, title, 'font-size="15" font-weight="bold"'),
        bar(LEFT, 32, 12, OURS) + text(LEFT + 18, 42, "isofuse"),
        bar(LEFT + 90, 32, 12, PEER) + text(LEFT + 108, 42, "llama.cpp"),
    ]
    for index, (label, ours, peer) in enumerate(pairs):
        y, length = TOP + ROW * index, unit * ours / peer
        parts += [
            text(LEFT - 10, y + 17, label, 'text-anchor="end"'),
            bar(LEFT, y, length, OURS),
            text(LEFT + length + 6, y + 10, f"{ours:,.0f} ({ours / peer:.2f}×)"),
            bar(LEFT, y + 14, unit, PEER),
            text(LEFT + unit + 6, y + 24, f"{peer:,.0f}", 'fill="#6c757d"'),
        ]
    return "\n".join([*parts, "</svg>\n"])
