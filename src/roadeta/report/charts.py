"""The geometry of the report's line charts, which its template draws as SVG."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

WIDTH, HEIGHT = 520, 230
LEFT, RIGHT, TOP, BOTTOM = 46, 26, 12, 28
MOST_X_LABELS = 12


class Point(NamedTuple):
    x: float
    y: float
    tip: str


class Chart(NamedTuple):
    lines: dict[str, list[Point]]  # by style
    x_labels: dict[float, str]  # by position
    y_labels: dict[float, str]
    size: tuple[int, int] = (WIDTH, HEIGHT)
    span: tuple[int, int] = (LEFT, WIDTH - RIGHT)


def line_chart(series: Mapping[str, Mapping[float, float]], x_labels: Mapping[float, str], unit: str) -> Chart:
    """Each series maps x to y, and every x has a label. The y axis starts at zero."""
    highest = max(y for values in series.values() for y in values.values())
    ticks = _round_ticks(highest)
    first, last = min(x_labels), max(x_labels)

    def across(x: float) -> float:
        share = (x - first) / (last - first) if last > first else 0.5
        return round(LEFT + 14 + share * (WIDTH - LEFT - RIGHT - 28), 1)

    def down(y: float) -> float:
        return round(HEIGHT - BOTTOM - y / ticks[-1] * (HEIGHT - TOP - BOTTOM), 1)

    shown = list(x_labels)[:: math.ceil(len(x_labels) / MOST_X_LABELS)]
    return Chart(
        lines={
            style: [Point(across(x), down(y), f"{x_labels[x]}: {y:.1f}{unit}") for x, y in values.items()]
            for style, values in series.items()
        },
        x_labels={across(x): x_labels[x] for x in shown},
        y_labels={down(y): f"{y:g}{unit}" for y in ticks},
    )


def _round_ticks(highest: float) -> Sequence[float]:
    """At most six round values, from zero to `highest` or just above."""
    highest = max(highest, 1)
    power = 10 ** math.floor(math.log10(highest / 5))
    step = next(factor * power for factor in (1, 2, 5, 10) if 5 * factor * power >= highest)
    return [step * index for index in range(math.ceil(highest / step) + 1)]
