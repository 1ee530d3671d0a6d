"""San Francisco's queries, repeated over six weeks, are saved in each form and read as every command reads them.
The peer is `pandas.read_csv` and `to_datetime`, told the separator, decimal mark and time format. `check` runs on
all of San Francisco's training files, with its map already cached.
"""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import polars as pl

from benchmarks.harness import Row, command_cost, cpu_time
from roadeta.core.settings import Settings
from roadeta.tables.read import read_table

ZONE = "America/Los_Angeles"
FORMS = {
    "ISO times": (",", ".", "%Y-%m-%dT%H:%M:%S%z"),
    "semicolons, decimal commas and US times": (";", ",", "%m/%d/%Y %I:%M:%S %p"),
}


def run(data: Path) -> list[Row]:
    sf = data / "sf"
    week = pl.read_parquet(sf / "queries.parquet")
    queries = pl.concat(week.with_columns(pl.col("depart_at").dt.offset_by(f"{later}w")) for later in range(6))
    rows = [_csv_row(name, queries, *form) for name, form in FORMS.items()]

    one = queries.head(1)
    for name, frame in {"": one, ", its time as text": one.with_columns(pl.col("depart_at").dt.to_string())}.items():
        _, seconds = cpu_time(lambda frame=frame: [_read(frame) for _ in range(1000)])
        rows.append(Row(f"One query in a Polars frame{name}", f"{seconds:.2f} CPU-ms"))

    check = ["check", "--map", sf / "map.osm.pbf", "--points", sf / "train_points.parquet"]
    check += ["--trips", sf / "train_fares.parquet"]
    for name, arguments in {"--help": ["--help"], "check": check}.items():
        command_cost(*arguments)
        cost = command_cost(*arguments)
        rows.append(Row(f"`roadeta {name}`", f"{cost.cpu_s:.2f} CPU-s, {cost.peak_mb:,.0f} MB"))
    return rows


def _read(source: object) -> pl.DataFrame:
    return read_table(source, "queries", Settings(), ZONE, ["occupied"]).frame


def _csv_row(name: str, queries: pl.DataFrame, separator: str, decimal: str, layout: str) -> Row:
    with TemporaryDirectory() as folder:
        path = Path(folder, "queries.csv")
        spelled = queries.with_columns(pl.col("depart_at").dt.to_string(layout))
        spelled.write_csv(path, separator=separator, decimal_comma=decimal == ",")
        _, ours = cpu_time(partial(_read, path))
        _, theirs = cpu_time(
            lambda: pd.to_datetime(pd.read_csv(path, sep=separator, decimal=decimal)["depart_at"], format=layout)
        )
    return Row(
        f"CSV rows per CPU-second, {name}", f"{len(queries) / ours:,.0f}", f"pandas {len(queries) / theirs:,.0f}"
    )
