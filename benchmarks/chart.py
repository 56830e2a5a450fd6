"""The README's chart: a bar for each headline workload, on a logarithmic scale."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from html import escape

from report import times
from timing import Timing

WIDTH, BARS_LEFT, BARS_WIDTH, TOP, ROW = 860, 300, 500, 52, 24
TICKS = 1, 3, 10, 30, 100, 300, 1000


def _short(name: str) -> str:
    op, _, details = name.partition(", ")
    size = re.split(", | into ", details)[0]
    return f"{op}, {'backward' if name.endswith('backward') else size}"


def _text(x: float, y: float, anchor: str, text: str) -> str:
    return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'


def draw(timings: Mapping[str, Timing]) -> str:
    highest = max(3, *(each.ratio for each in timings.values()))
    bottom = TOP + ROW * len(timings)

    def place(ratio: float) -> float:
        return BARS_LEFT + BARS_WIDTH * math.log(ratio) / math.log(highest)

    # A background of its own keeps it legible on a dark page.
    parts = ['<rect width="100%" height="100%" fill="#fff"/>']
    parts.append(_text(WIDTH / 2, 20, "middle", "Times faster than the fastest peer, on the CPU"))
    for tick in (each for each in TICKS if each <= highest):
        parts.append(f'<path d="M{place(tick):.0f} {TOP - 4}V{bottom}" stroke="#d0d7de"/>')
        parts.append(_text(place(tick), TOP - 10, "middle", f"{tick}x"))
    for row, (name, timing) in enumerate(timings.items()):
        y, end = TOP + ROW * row, place(timing.ratio)
        parts += [
            _text(BARS_LEFT - 8, y + 15, "end", _short(name)),
            f'<path d="M{BARS_LEFT} {y + 10}H{end:.0f}" stroke="#2f6fb3" stroke-width="16"/>',
            _text(max(end, BARS_LEFT) + 6, y + 15, "start", times(timing.ratio)),
        ]
    size = f'viewBox="0 0 {WIDTH} {bottom + 8}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])
