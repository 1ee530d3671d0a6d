from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import geopandas
import pandas as pd
import polars as pl
import pytest
import shapely
import xlsxwriter

from roadeta import InputError
from roadeta.core.settings import Settings
from roadeta.tables.read import detect_kind
from tests.tables.reading import NOON, POINTS, ZONE, is_the_points, read, saved

WRITERS = {
    "parquet": pl.DataFrame.write_parquet,
    "arrow": pl.DataFrame.write_ipc,
    "jsonl": pl.DataFrame.write_ndjson,
    "json": pl.DataFrame.write_json,
    "xlsx": pl.DataFrame.write_excel,
}


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
    return path


def geo_points(crs):
    shapes = geopandas.points_from_xy(POINTS["lon"], POINTS["lat"], crs=4326)
    return geopandas.GeoDataFrame(POINTS.drop("lat", "lon").to_pandas(), geometry=shapes).to_crs(crs)


@pytest.mark.parametrize("ending", WRITERS)
def test_every_format_gives_the_same_rows(tmp_path, ending):
    WRITERS[ending](POINTS, tmp_path / f"a.{ending}")
    assert is_the_points(tmp_path / f"a.{ending}")


@pytest.mark.parametrize("ending", [*WRITERS, "gpkg", "geojson", "csv.gz", "zip"])
def test_a_file_that_is_not_what_its_ending_says_is_refused(tmp_path, ending):
    with pytest.raises(InputError, match="Cannot read"):
        read(saved(tmp_path, "<html>Please sign in</html>", f"a.{ending}"))


@pytest.mark.parametrize("ending", ["csv", "parquet", "xlsx"])
def test_a_table_with_no_rows_is_refused_as_empty(tmp_path, ending):
    WRITERS.get(ending, pl.DataFrame.write_csv)(POINTS.clear(), tmp_path / f"a.{ending}")
    with pytest.raises(InputError, match="is empty"):
        read(tmp_path / f"a.{ending}")


def test_a_workbook_may_have_a_cover_sheet_a_title_and_empty_rows(tmp_path):
    rows = [
        ["Fleet report"],
        [],
        ["Vehicle", "Date", "Time", "Latitude", "Longitude"],
        ["007", date(2024, 5, 31), time(14, 3), 52.5, "13,25"],
        [],
        ["Zoë", date(2024, 5, 31), time(14, 4), 52.75, -13.5],
    ]
    assert is_the_points(workbook(tmp_path / "a.xlsx", About=[["Nothing here"]], Blank=[], Data=rows))


def test_a_spreadsheets_own_times_and_durations_are_read(tmp_path):
    rows = [["depart_at", "duration", "nodes"], [datetime(2024, 5, 31, 14, 3), timedelta(seconds=754), "1 2"]]
    frame = read(workbook(tmp_path / "a.xlsx", Trips=rows), "trips").frame
    assert frame.select("depart_at", "duration_s").row(0) == (NOON, 754)


def test_two_sheets_that_fit_are_refused_until_one_is_picked(tmp_path):
    path = workbook(tmp_path / "a.xlsx", May=[POINTS.columns, *POINTS.rows()], June=[POINTS.columns])
    with pytest.raises(InputError, match=r"May, June.*sheet=NAME"):
        read(path)
    assert is_the_points(path, sheet="May")


@pytest.mark.parametrize("form", ["frame", "gpkg", "geojson", "parquet"])
def test_geometries_in_any_projection_become_degrees(tmp_path, form):
    source = geo_points(3857).assign(x=lambda frame: frame.geometry.x, y=lambda frame: frame.geometry.y)
    if form != "frame":
        (source.to_parquet if form == "parquet" else source.to_file)(source := tmp_path / f"a.{form}")
    frame = read(source).frame
    assert [*frame["lat"], *frame["lon"]] == pytest.approx([*POINTS["lat"], *POINTS["lon"]])


def test_links_take_their_ends_from_their_lines():
    lines = geopandas.GeoSeries([shapely.LineString([(13, 52), (13.5, 52), (14, 53)])], crs=4326)
    links = geopandas.GeoDataFrame({"link_id": [7], "u": [1], "v": [2], "shape": lines}, geometry="shape")
    frame = read(links, "links").frame
    assert frame.select("link_id", "from_lat", "from_lon", "to_lat", "to_lon").row(0) == ("7", 52, 13, 53, 14)


def test_a_pandas_index_and_a_lazy_frame_are_read():
    assert is_the_points(POINTS.to_pandas().set_index("timestamp").assign(unused=[object(), 1]))
    assert is_the_points(POINTS.lazy())


def test_pandas_times_that_mix_zones_keep_their_instants():
    times = [datetime(2024, 5, 31, 14, 3), datetime.fromtimestamp(NOON + 60, UTC)]
    assert is_the_points(POINTS.to_pandas().assign(timestamp=pd.Series(times, dtype=object)))
    times[0] = times[0].replace(tzinfo=ZoneInfo(ZONE))
    assert is_the_points(POINTS.to_pandas().assign(timestamp=pd.Series(times, dtype=object)))


def test_times_with_a_fixed_offset_are_read(tmp_path):
    frame = POINTS.to_pandas().assign(timestamp=pd.to_datetime(["2024-05-31 17:33+05:30", "2024-05-31 17:34+05:30"]))
    frame.to_parquet(tmp_path / "a.parquet")
    assert is_the_points(frame)
    assert is_the_points(tmp_path / "a.parquet")


def test_pandas_lists_with_gaps_are_read():
    frame = pd.DataFrame({"id": [1, "b"], "depart_at": NOON, "nodes": [[1, 2], float("nan")]})
    assert read(frame, "queries").frame.select("id", "nodes").rows() == [("1", [1, 2]), ("b", None)]


def test_something_that_is_no_table_is_refused():
    with pytest.raises(InputError, match="not a dict"):
        read({"lat": [1]})


def gpx(*tracks):
    point = '<trkpt lat="52.5" lon="13.25"><time>2024-05-31T12:0{}:00</time></trkpt>'
    body = "".join(f"<trk><trkseg>{''.join(map(point.format, minutes))}</trkseg></trk>" for minutes in tracks)
    return f'<?xml version="1.0"?><gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1">{body}</gpx>'


def test_gpx_tracks_are_in_utc_and_one_vehicles_unless_they_overlap(tmp_path):
    frame = read(saved(tmp_path, gpx([3, 4], [6]), "van.gpx")).frame
    assert frame.select("vehicle_id", "timestamp", "lat", "lon").rows() == [
        ("van", NOON + seconds, 52.5, 13.25) for seconds in (0, 60, 180)
    ]
    assert read(saved(tmp_path, gpx([3, 5], [4]), "vans.gpx")).frame["vehicle_id"].n_unique() == 2


@pytest.mark.parametrize("corner", ["", "Time"])
def test_a_feed_with_a_column_for_each_link_is_read_once_its_unit_is_given(tmp_path, corner):
    path = saved(tmp_path, f"Sensor report\n{corner},007,1011\n2024-05-31 14:03,50,25\n2024-05-31 14:08,,10\n")
    with pytest.raises(InputError, match=r"columns.speed_kmh=\*"):
        read(path, "feed")
    rows = read(path, "feed", columns={"speed_kmh": "*"}).frame.select("timestamp", "link_id", "speed_kmh").rows()
    assert rows == [(NOON, "007", 50), (NOON, "1011", 25), (NOON + 300, "1011", 10)]
    assert detect_kind(path, Settings(columns={"speed_mph": "*"})) == "feed"
