"""The geometry of the report's line charts. Positions are per cent of the plot, so that its text never has to scale."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

MOST_X_LABELS = 8  # as many as fit on a phone


class Point(NamedTuple):
    x: float
    y: float
    tip: str


class Chart(NamedTuple):
    lines: dict[str, list[Point]]  # by method
    x_labels: dict[float, str]  # by position
    y_labels: dict[float, str]


def line_chart(series: Mapping[str, Mapping[float, float]], x_labels: Mapping[float, str], unit: str) -> Chart:
    """Each series maps x to y. Every x has a label, and they are evenly spaced. The y axis starts at zero."""
    ticks = _round_ticks(max(y for values in series.values() for y in values.values()))
    across = {x: round(100 * (index + 0.5) / len(x_labels), 2) for index, x in enumerate(x_labels)}

    def down(y: float) -> float:
        return round(100 - 100 * y / ticks[-1], 2)

    return Chart(
        lines={
            method: [Point(across[x], down(y), f"{x_labels[x]}: {y:,.1f}{unit}") for x, y in values.items()]
            for method, values in series.items()
        },
        x_labels={across[x]: x_labels[x] for x in list(x_labels)[:: math.ceil(len(x_labels) / MOST_X_LABELS)]},
        y_labels={down(y): f"{y:,g}{unit}" for y in ticks},
    )


def _round_ticks(highest: float) -> Sequence[float]:
    """At most six round values, from zero to `highest` or just above."""
    highest = max(highest, 1)
    power = 10 ** math.floor(math.log10(highest / 5))
    step = next(factor * power for factor in (1, 2, 5, 10) if 5 * factor * power >= highest)
    return [step * index for index in range(math.ceil(highest / step) + 1)]
