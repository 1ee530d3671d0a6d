"""Each case is trained with default settings, and its test queries, from the days that follow, are scored.

The first figure is the default seed's; the range over seeds 0 to 2 follows where it was measured. A bad ETA is off by
more than both 2 minutes and 25%. Pinball is the mean loss over p10, p50 and p90. Bias is that of the sum of `mean_s`.
The peers' figures are those recorded with the cases, for tuned LightGBM on the same queries; they are not rerun here.
Settings were chosen on the training days, but these queries have been scored several times in development.
"""

from pathlib import Path

from benchmarks.harness import Row, training_cost
from benchmarks.variants import Variant

SF, PORTO, AARHUS = Variant("sf"), Variant("porto"), Variant("aarhus")
SMALL_FLEET = Variant("sf", "small-fleet", inputs={"points": None, "trips": "train_fares_3pct.parquet"})
POINTS_ALONE = Variant("sf", "points-alone", inputs={"trips": None})

UNITS = {"mae": " s", "pinball": " s", "bad": "%", "coverage": "%", "bias": "%", "answered": "%"}
# Label, variant, seeds, what the model is told, figure, and the peer's.
LINES = [
    ("`sf`, MAE", SF, 1, "live", "mae", "86.7 s"),
    ("`sf`, bad ETAs", SF, 1, "live", "bad", "14.6%"),
    ("`sf`, pinball", SF, 1, "live", "pinball", "29.7 s"),
    ("`sf`, p10 to p90 covers", SF, 1, "live", "coverage", "77.7%"),
    ("`sf`, bias", SF, 1, "live", "bias", ""),
    ("`sf`, answered", SF, 1, "live", "answered", ""),
    ("`sf`, MAE without live data", SF, 1, "history", "mae", "86.7 s"),
    ("`sf`, MAE a day ahead", SF, 1, "day ahead", "mae", "86.7 s"),
    ("`sf`, MAE from GPS points alone", POINTS_ALONE, 1, "live", "mae", ""),
    ("`sf`, MAE from 3% of the fares alone", SMALL_FLEET, 3, "history", "mae", "93.5 s"),
    ("`sf`, 3% of the fares, p10 to p90 covers", SMALL_FLEET, 3, "history", "coverage", ""),
    ("`porto`, MAE", PORTO, 3, "history", "mae", "97.0 s"),
    ("`porto`, bad ETAs", PORTO, 3, "history", "bad", "14.6%"),
    ("`porto`, pinball", PORTO, 3, "history", "pinball", "31.2 s"),
    ("`porto`, p10 to p90 covers", PORTO, 3, "history", "coverage", "76.8%"),
    ("`porto`, bias", PORTO, 3, "history", "bias", ""),
    ("`aarhus`, MAE 15 minutes ahead", AARHUS, 1, "live", "mae 15", "15.72 s"),
    ("`aarhus`, MAE 30 minutes ahead", AARHUS, 1, "live", "mae 30", "15.84 s"),
    ("`aarhus`, MAE 60 minutes ahead", AARHUS, 1, "live", "mae 60", "16.03 s"),
    ("`aarhus`, p10 to p90 covers", AARHUS, 1, "live", "coverage", ""),
]


def run(data: Path) -> list[Row]:
    rows = []
    for label, variant, seeds, told, figure, peer in LINES:
        values = [variant.reseeded(seed).figures(data)[told][figure] for seed in range(seeds)]
        digits = 2 if figure.startswith("mae ") or figure == "answered" else 1
        spread = f" ({min(values):.{digits}f} to {max(values):.{digits}f})" if seeds > 1 else ""
        rows.append(Row(label, f"{values[0]:.{digits}f}{UNITS[figure.split()[0]]}{spread}", peer))
    cost = training_cost("sf")
    return [*rows, Row("`roadeta train` on `sf`, with empty caches", f"{cost.wall_s:.0f} s, {cost.peak_mb:,.0f} MB")]
