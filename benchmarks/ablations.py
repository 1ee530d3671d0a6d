"""Mean absolute error on the test queries, with one thing changed from the defaults, and with any live data.

A change is measured with seed 0, and set against the default with that seed. The range of the default over its seeds
shows how much of that may be chance. The regression alone is the `history` baseline, which uses no live data. `porto`
has no live data, and every link of `la` is a node of its own.
"""

from pathlib import Path

from benchmarks.harness import Row
from benchmarks.variants import SEEDS, Variant, mean_and_range

CHANGES = {
    "no messages": ("none", "gnn.layer=none"),
    "`message_passing`": ("message-passing", "gnn.layer=message_passing"),
    "`attention`": ("attention", "gnn.layer=attention"),
    "no temporal layer": ("no-temporal", "gnn.temporal=none"),
    "no supersegments": ("no-supersegments", "gnn.supersegment_segments=1"),
}
# Each case's figures, with their units, and the changes that can matter to it.
CASES = {
    "la": ({"mph 30": " mph at 30 minutes", "mae of routes": " s on routes"}, [*CHANGES][:4]),
    "sf": ({"mae": " s"}, [*CHANGES]),
    "porto": ({"mae": " s"}, [*CHANGES][:3] + [*CHANGES][4:]),
}


def run(data: Path) -> list[Row]:
    rows = []
    for case, (figures, changes) in CASES.items():
        told, default = "history" if case == "porto" else "live", Variant(case)
        over_seeds = (
            mean_and_range(default.over_seeds(data, SEEDS[case], told, name), 2, unit) for name, unit in figures.items()
        )
        rows.append(Row(f"`{case}`, default, {SEEDS[case]} seeds", "; ".join(over_seeds)))
        lines = [
            ("the regression alone", default, "regression"),
            *[("no live data", default, "history")] * (told == "live"),
        ]
        lines += [(label, Variant(case, CHANGES[label][0], CHANGES[label][1:]), told) for label in changes]
        for label, variant, way in lines:
            own, usual = variant.figures(data)[way], default.figures(data)[told]
            found = (f"{own[name]:.2f}{unit} ({own[name] / usual[name] - 1:+.1%})" for name, unit in figures.items())
            rows.append(Row(f"`{case}`, {label}", "; ".join(found)))
    return rows
