"""Each case is trained with default settings, and its test queries, from the days that follow, are scored.

A figure is the mean over seeds, with their range; one with no range is of one seed. A bad ETA is off by more than both
2 minutes and 25%. Pinball is the mean loss over p10, p50 and p90. Bias is that of the sum of `mean_s`. The peers'
figures are those recorded with the cases, and are not rerun here: tuned LightGBM, and on `la` the best of Graph
WaveNet, STID and STAEformer. Settings were chosen on the training days, but the queries of every case have
been scored several times in development.
"""

from pathlib import Path

import numpy as np

import roadeta
from benchmarks.harness import Row, model_of, training_cost
from benchmarks.variants import SEEDS, Variant, mean_and_range

SF, PORTO, AARHUS, LA, NYC = map(Variant, ("sf", "porto", "aarhus", "la", "nyc"))
LA_ALONE, SF_ALONE = (Variant(case, "none", ("gnn.layer=none",)) for case in ("la", "sf"))
SMALL_FLEET = Variant(
    "sf", "small-fleet", inputs={"points": None, "trips": "train_fares_3pct.parquet"}, with_live=False
)

UNITS = {"mae": " s", "mph": " mph", "pinball": " s", "bad": "%", "coverage": "%", "bias": "%", "answered": "%"}
# Label, variant, what the model is told, figure, and the peer's.
LINES = [
    ("`la`, MAE 15 minutes ahead", LA, "live", "mph 15", "2.16 mph"),
    ("`la`, MAE 30 minutes ahead", LA, "live", "mph 30", "2.78 mph"),
    ("`la`, MAE 60 minutes ahead", LA, "live", "mph 60", "3.33 mph"),
    ("`la`, MAE of routes", LA, "live", "mae of routes", "24.1 s"),
    ("`la`, p10 to p90 covers, of routes", LA, "live", "coverage of routes", ""),
    ("`la`, MAE 30 minutes ahead, with `gnn.layer=none`", LA_ALONE, "live", "mph 30", ""),
    ("`la`, MAE of routes, with `gnn.layer=none`", LA_ALONE, "live", "mae of routes", ""),
    ("`sf`, MAE", SF, "live", "mae", "86.7 s"),
    ("`sf`, bad ETAs", SF, "live", "bad", "14.6%"),
    ("`sf`, pinball", SF, "live", "pinball", "29.7 s"),
    ("`sf`, p10 to p90 covers", SF, "live", "coverage", "77.7%"),
    ("`sf`, bias", SF, "live", "bias", ""),
    ("`sf`, answered", SF, "live", "answered", ""),
    ("`sf`, MAE with `gnn.layer=none`", SF_ALONE, "live", "mae", ""),
    ("`sf`, MAE without live data", SF, "history", "mae", "86.7 s"),
    ("`sf`, MAE from 3% of the fares alone", SMALL_FLEET, "history", "mae", "93.5 s"),
    ("`sf`, 3% of the fares, p10 to p90 covers", SMALL_FLEET, "history", "coverage", ""),
    ("`porto`, MAE", PORTO, "history", "mae", "97.0 s"),
    ("`porto`, bad ETAs", PORTO, "history", "bad", "14.6%"),
    ("`porto`, pinball", PORTO, "history", "pinball", "31.2 s"),
    ("`porto`, p10 to p90 covers", PORTO, "history", "coverage", "76.8%"),
    ("`porto`, bias", PORTO, "history", "bias", ""),
    ("`nyc`, MAE", NYC, "live", "mae", ""),
    ("`nyc`, MAE without live data", NYC, "history", "mae", "163.5 s"),
    ("`nyc`, bias without live data", NYC, "history", "bias", ""),
    ("`aarhus`, MAE 15 minutes ahead", AARHUS, "live", "mae 15", "15.72 s"),
    ("`aarhus`, MAE 30 minutes ahead", AARHUS, "live", "mae 30", "15.84 s"),
    ("`aarhus`, MAE 60 minutes ahead", AARHUS, "live", "mae 60", "16.03 s"),
    ("`aarhus`, p10 to p90 covers", AARHUS, "live", "coverage", ""),
]


def run(data: Path) -> list[Row]:
    rows = []
    for label, variant, told, figure, peer in LINES:
        seeds = SEEDS[variant.case] if variant.name == "default" else 1
        values, kind = variant.over_seeds(data, seeds, told, figure), figure.split()[0]
        rows.append(Row(label, mean_and_range(values, 1 if kind in ("coverage", "bias") else 2, UNITS[kind]), peer))
    fastest, residential = top_speeds_kmh("sf")
    rows.append(
        Row("`sf`, fastest road and residential street, over a week", f"{fastest:.0f} and {residential:.0f} km/h")
    )
    for case in ("la", "sf"):
        cost = training_cost(case)
        rows.append(
            Row(f"`roadeta train` on `{case}`, with empty caches", f"{cost.wall_s:.0f} s, {cost.peak_mb:,.0f} MB")
        )
    return rows


def top_speeds_kmh(case: str) -> tuple[float, float]:
    predictor = roadeta.load(model_of(case))
    roads = predictor.forecast(at=int(predictor.model.seen_until), horizon=(60 * np.arange(7 * 24)).tolist())
    return roads["speed_kmh"].max(), roads.filter(road_class="residential")["speed_kmh"].max()
