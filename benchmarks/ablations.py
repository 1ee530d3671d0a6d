"""Mean absolute error on the test queries, with one thing changed from the defaults, and with any live data.

A figure is the mean over seeds, with their range; one with no range is of one seed. The regression alone is the
`history` baseline, which uses no live data. `porto` has no live data, and every link of `la` is a node of its own.
"""

from pathlib import Path

from benchmarks.harness import Row
from benchmarks.variants import SEEDS, Variant, mean_and_range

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
        told = "history" if case == "porto" else "live"
        lines = [("default", Variant(case), told), ("the regression alone", Variant(case), "regression")]
        lines += [("no live data", Variant(case), "history")] * (told == "live")
        lines += [(label, Variant(case, CHANGES[label][0], CHANGES[label][1:]), told) for label in changes]
        for label, variant, way in lines:
            found = (
                mean_and_range(variant.over_seeds(data, SEEDS[case], way, name), 2, unit)
                for name, unit in figures.items()
            )
            rows.append(Row(f"`{case}`, {label}", "; ".join(found)))
    return rows
