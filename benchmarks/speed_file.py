"""The real OSRM's error on `sf`'s trips, with and without files from `forecast --format osrm`.

The files are made once, for 11:00 on a Tuesday, without live data, and used at all hours. The trips are those of the
last weekday in `train_fares`, or the table that `ROADETA_OSRM_TRIPS` names. The model has trained on the former.
"""

import os
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import roadeta
from benchmarks.harness import Row, cpu_time, model_of
from benchmarks.osrm_peer import Osrm
from roadeta.core.observations import ENDS

AT = "2008-06-03 11:00"
MOST_TRIPS = 10_000
OPTIONS = {"out": "--segment-speed-file", "turns_out": "--turn-penalty-file"}


def run(data: Path) -> list[Row]:
    predictor = roadeta.load(model_of("sf"))
    trips = _trips(data, predictor.model.zone)
    true_s, ends = trips["duration_s"].to_numpy(), trips.select(ENDS).to_numpy().T
    eta_s = predictor.score(trips.with_columns(depart_at=pl.lit(AT)))["eta_s"].to_numpy()

    def row(measure, seconds, note=""):
        error, ratio = np.abs(np.nan_to_num(seconds) - true_s).mean(), seconds / eta_s
        agreement = (
            f"{np.nanmedian(ratio):.2f} times our ETA for 11:00, typically {np.nanmedian(abs(ratio - 1)):.1%} off"
        )
        return Row(measure, f"MAE {error:.1f} s", note=agreement + note)

    with tempfile.TemporaryDirectory() as folder:
        osrm = Osrm.partitioned(data / "sf" / "map.osm.pbf", Path(folder))
        plain_s = osrm.route(*ends)["duration_s"]
        factor = min(np.arange(1, 3, 0.01), key=lambda factor: np.nanmean(np.abs(factor * plain_s - true_s)))
        rows = [row("OSRM as it comes", plain_s), row(f"Times its best single factor, {factor:.2f}", factor * plain_s)]
        for measure, names in [("With the speed file", ["out"]), ("With speed and turn files", ["out", "turns_out"])]:
            files = {name: Path(folder, f"{name}.csv") for name in names}
            _, seconds = cpu_time(lambda files=files: predictor.forecast(at=AT, format="osrm", **files))
            osrm.customize(*(f"{OPTIONS[name]}={file}" for name, file in files.items()))
            rows.append(row(measure, osrm.route(*ends)["duration_s"], f"; made in {seconds:.0f} CPU-s"))
    return [*rows, Row("Our own ETA for 11:00", f"MAE {np.nanmean(np.abs(eta_s - true_s)):.1f} s")]


def _trips(data, zone):
    if "ROADETA_OSRM_TRIPS" in os.environ:
        trips = pl.read_parquet(os.environ["ROADETA_OSRM_TRIPS"])
    else:
        day = pl.col("depart_at").dt.convert_time_zone(zone).dt.date()
        trips = pl.read_parquet(data / "sf" / "train_fares.parquet").filter(day.dt.weekday() <= 5)
        trips = trips.filter(day == day.max())
    return trips.sample(min(trips.height, MOST_TRIPS), seed=0)
