"""Mean absolute error on the test queries, with any live data, and with one thing changed from a base.

The base is the defaults with `gnn.layer=message_passing`. A change is measured with seed 0, and set against the base
with that seed. The range of the base over its seeds shows how much of that may be chance. The regression alone is the
`history` baseline, which uses no live data. `porto` has no live data, and every link of `la` is a node of its own.
"""

from pathlib import Path

from benchmarks.harness import Row
from benchmarks.variants import SEEDS, Variant, mean_and_range

BASE = ("gnn.layer=message_passing",)
CHANGES = {
    "no messages": ("none", "gnn.layer=none"),
    "`gcn`": ("gcn", "gnn.layer=gcn"),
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
        told, base = "history" if case == "porto" else "live", Variant(case, "base", BASE)
        over_seeds = (
            mean_and_range(base.over_seeds(data, SEEDS[case], told, name), 2, unit) for name, unit in figures.items()
        )
        rows.append(Row(f"`{case}`, base, {SEEDS[case]} seeds", "; ".join(over_seeds)))
        lines = [
            ("the regression alone", base, "regression"),
            *[("no live data", base, "history")] * (told == "live"),
        ]
        lines += [
            (label, Variant(case, f"base-{CHANGES[label][0]}", BASE + CHANGES[label][1:]), told) for label in changes
        ]
        for label, variant, way in lines:
            own, usual = variant.figures(data)[way], base.figures(data)[told]
            found = (f"{own[name]:.2f}{unit} ({own[name] / usual[name] - 1:+.1%})" for name, unit in figures.items())
            rows.append(Row(f"`{case}`, {label}", "; ".join(found)))
    return rows
