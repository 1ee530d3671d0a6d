"""A simulated jam on one way of a busy road, 45 minutes old, seen through GPS points or a feed.

The town's model is trained with default settings. Each of six jams, on different roads, is three to eight times as slow
as usual. The figures are the range over them, of `forecast`'s time for a road against the truth or the same day with
no jam. Upstream is the most affected road that leads into the jam. With a feed, the jams are on its roads.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.harness import Row
from roadeta.core.settings import Settings
from roadeta.roads.routing.router import Router
from roadeta.roads.sources import load_network
from roadeta.scoring.predictor import Predictor
from roadeta.simulation.town import simulate
from roadeta.simulation.traffic import Jam
from roadeta.training.stages import fit_model
from roadeta.workflows.observe import observe_days

SLOWDOWNS = (4, 4, 4, 8, 8, 3)
HOUR, AGE_HOURS = 12, 0.75


def run(data: Path) -> list[Row]:
    with TemporaryDirectory() as scratch:
        return [row for source in ("points", "feed") for row in _rows(Path(scratch), source)]


def _rows(folder: Path, source: str) -> list[Row]:
    town = {"vehicles": 40, "feed": source == "feed"}
    clear = simulate(folder / "clear", **town)
    settings = Settings(map=clear.map, **{source: getattr(clear, source)})
    network = load_network(settings)
    router, at = Router.build(network, settings.routing), clear.test_start + 3600 * (HOUR + AGE_HOURS)
    predictor = Predictor(fit_model(observe_days(settings, network, router)[0], network, router, settings).model)

    def seconds(day):
        live = day.live_feed if source == "feed" else day.live
        return predictor.forecast(at=int(at), live=live)["travel_time_s"].to_numpy(), day.segment_times(network, at)

    streets, (clear_s, true_clear_s), found = clear.streets, seconds(clear), []
    busiest = clear.passages.group_by("from_node", "to_node").len().sort("len", "from_node", "to_node", descending=True)
    if source == "feed":
        busiest = busiest.join(pl.read_parquet(clear.feed), ["from_node", "to_node"], "semi", maintain_order="left")
    for (tail, head, _), slowdown in zip(busiest.gather_every(5).iter_rows(), SLOWDOWNS, strict=False):
        (block,) = np.flatnonzero((streets.tail == tail - 1) & (streets.head == head - 1))
        heading = np.degrees(np.arctan2(*(streets.shape[block, -1] - streets.shape[block, 0])))
        jam = Jam(*streets.middle[block], HOUR, slowdown=slowdown, radius_m=0, heading=heading)
        jammed_s, true_s = seconds(simulate(folder / "jammed", jam=jam, **town))
        road, rise = (true_s / true_clear_s).argmax(), jammed_s / clear_s
        upstream = max(network.turn_from[network.turn_to == road], key=lambda each: (true_s / true_clear_s)[each])
        opposite = rise[network.reverse[road]] if network.reverse[road] >= 0 else np.nan
        found.append([jammed_s[road] / true_s[road], jammed_s[upstream] / true_s[upstream], opposite])
    names = "the jammed road, against the truth", "upstream, against the truth", "the opposite way, against no jam"
    return [
        Row(f"From {source}: {name}", f"{np.nanmin(ratios) - 1:+.1%} to {np.nanmax(ratios) - 1:+.1%}")
        for name, ratios in zip(names, np.transpose(found), strict=True)
    ]
