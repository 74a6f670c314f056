#!/usr/bin/env python3
"""Draws the first table of isofuse and llama.cpp in TABLE.md as pairs of bars, in TABLE.svg.

Each pair has its own scale, on which the peer's bar is 1.
"""

import argparse
import itertools
import sys
from html import escape
from pathlib import Path
from typing import NamedTuple

HEADER = "| model | work | isofuse | llama.cpp | ratio |\n|---|---|--:|--:|--:|"
WIDTH, LEFT, RIGHT, TOP, ROW = 860, 360, 130, 56, 34
OURS, PEER = "#0b7285", "#adb5bd"


class Row(NamedTuple):
    model: str
    work: str
    ours: float
    peer: float
    ratio: float  # Of the rates before a table rounded them.

    def __str__(self) -> str:
        rates = f"{self.ours:,.0f} | {self.peer:,.0f}"
        return f"| {self.model} | {self.work} | {rates} | {self.ratio:.2f} |"


def read_table(page: str) -> list[Row]:
    lines = page.partition(HEADER + "\n")[2].splitlines()
    rows = []
    for line in itertools.takewhile(lambda line: line.startswith("|"), lines):
        model, work, *numbers = (cell.strip() for cell in line.strip("| ").split("|"))
        ours, peer, ratio = (float(number.replace(",", "")) for number in numbers)
        rows.append(Row(model, work, ours, peer, ratio))
    if not rows:
        raise ValueError(f"it has no rows under\n{HEADER}")
    return rows


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words)}</text>'


def bar(x: float, y: float, length: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{length:.0f}" height="12" fill="{colour}"/>'


def draw(title: str, rows: list[Row]) -> str:
    unit = (WIDTH - LEFT - RIGHT) / max(1, *(row.ratio for row in rows))
    height = TOP + ROW * len(rows) + 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" '
        'font-family="sans-serif" font-size="12" fill="#212529">',
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        text(12, 22, title, 'font-size="15" font-weight="bold"'),
        bar(LEFT, 32, 12, OURS) + text(LEFT + 18, 42, "isofuse"),
        bar(LEFT + 90, 32, 12, PEER) + text(LEFT + 108, 42, "llama.cpp"),
    ]
    for index, (model, work, ours, peer, ratio) in enumerate(rows):
        y, length = TOP + ROW * index, unit * ratio
        parts += [
            text(LEFT - 10, y + 17, f"{model}, {work}", 'text-anchor="end"'),
            bar(LEFT, y, length, OURS),
            text(LEFT + length + 6, y + 10, f"{ours:,.0f} ({ratio:.2f}×)"),
            bar(LEFT, y + 14, unit, PEER),
            text(LEFT + unit + 6, y + 24, f"{peer:,.0f}", 'fill="#6c757d"'),
        ]
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, metavar="TABLE.md")
    parser.add_argument("title", metavar="TITLE")
    arguments = parser.parse_args()
    try:
        chart = draw(arguments.title, read_table(arguments.table.read_text(encoding="utf-8")))
        arguments.table.with_suffix(".svg").write_text(chart, encoding="utf-8")
    except (OSError, ValueError) as error:
        sys.exit(f"cannot draw {arguments.table}: {error}")
