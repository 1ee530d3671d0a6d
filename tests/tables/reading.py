"""A small table of points, and short ways to read one."""

from datetime import UTC, datetime

import polars as pl

from roadeta.core.settings import Settings
from roadeta.tables.read import read_table

ZONE = "Europe/Berlin"
NOON = datetime(2024, 5, 31, 12, 3, tzinfo=UTC).timestamp()  # 14:03 in Berlin

CSV = "vehicle_id,timestamp,lat,lon\n007,2024-05-31 14:03:00,52.5,13.25\nZoë,2024-05-31 14:04:00,52.75,-13.5\n"
POINTS = pl.DataFrame(
    {"vehicle_id": ["007", "Zoë"], "timestamp": [NOON, NOON + 60], "lat": [52.5, 52.75], "lon": [13.25, -13.5]}
)


def read(source, kind="points", attributes=(), centre=None, **settings):
    return read_table(source, kind, Settings(**settings), ZONE, attributes, centre=centre)


def is_the_points(source, **settings):
    table = read(source, **settings)
    return table.frame.select(POINTS.columns).equals(POINTS) and not table.dropped and not table.notes


def saved(folder, text, name="table.csv", encoding="utf-8"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def queries(**columns):
    """Queries with these columns, and whatever else they need."""
    rows = len(next(iter(columns.values())))
    return pl.DataFrame({"id": range(rows), "nodes": [[1, 2]] * rows, "depart_at": [NOON] * rows} | columns)


def column(name, cells, **settings):
    """What becomes of these cells in a column of queries."""
    return read(queries(**{name: cells}), "queries", **settings).frame[name].to_list()
