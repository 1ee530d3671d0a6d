import subprocess
import sys
import zipfile
from pathlib import Path

import geopandas
import polars as pl
import pytest
import shapely

from roadeta import InputError
from roadeta.tables import write
from roadeta.tables.times import local
from roadeta.tables.write import (
    GEO_ENDINGS,
    TABLE_ENDINGS,
    atomic_path,
    check_out,
    write_chunks,
    write_geo,
    write_table,
)
from tests.tables.reading import NOON, ZONE, queries, read

IDS = ["'=007", "=1+1", "1e5", "{=A1}", 'a,\t"b"']


@pytest.mark.parametrize("ending", TABLE_ENDINGS)
def test_chunks_come_back_in_order_with_ids_and_times_unchanged(tmp_path, ending):
    frame = queries(id=IDS, depart_at=[NOON + 0.25] * 5)
    written = frame.with_columns(local(pl.col("depart_at"), "Asia/Kolkata"))
    write_chunks([written.clear(), written[:2], written[2:]], tmp_path / f"a{ending}")
    assert read(tmp_path / f"a{ending}", "queries").frame.select(frame.columns).equals(frame)


def test_a_sheet_holds_no_formula_and_rounds_no_id(tmp_path):
    write_table(pl.DataFrame({"name": IDS, "id": 1372636858620000589}), tmp_path / "a.xlsx")
    with zipfile.ZipFile(tmp_path / "a.xlsx") as archive:
        sheet = archive.read("xl/worksheets/sheet1.xml").decode()
    assert "<f" not in sheet
    assert "<t>1372636858620000589</t>" in sheet


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_an_id_in_csv_cannot_run_as_a_formula_and_comes_back_as_it_was(tmp_path, dtype):
    ids = ["=1+1", "@a", "-1+A1", "+a", "'=a", "-12", "+4.5", "'s", "007"]
    write_table(pl.DataFrame({"id": pl.Series(ids, dtype=dtype), "lat": -1.5, "lon": 1}), tmp_path / "a.csv")
    written = pl.read_csv(tmp_path / "a.csv", infer_schema=False)["id"].to_list()
    assert written == ["'=1+1", "'@a", "'-1+A1", "'+a", "''=a", *ids[5:]]
    assert read(tmp_path / "a.csv", "places").frame["id"].to_list() == ids


@pytest.mark.parametrize("ending", [*TABLE_ENDINGS, *GEO_ENDINGS])
def test_a_geometry_is_written_in_each_formats_own_way(tmp_path, ending):
    line = shapely.LineString([(13.1234567, 52), (14, 53)])
    frame = queries(geometry=[None, line.wkb, None], status=pl.Series(["no_route", "ok", "ok"], dtype=pl.Categorical))
    frame = frame.drop("nodes").with_columns(local(pl.col("depart_at"), ZONE))
    write_chunks([frame.clear(), frame[:1], frame[1:]], path := tmp_path / f"a{ending}")
    found = read(path, "queries").frame
    assert found["geometry"].to_list() == [None, shapely.get_coordinates(line).tolist(), None]
    assert found["depart_at"].to_list() == [NOON] * 3
    if ending == ".csv":
        assert "LINESTRING (13.1234567 52.0, 14.0 53.0)" in path.read_text()
    if ending == ".parquet":
        assert pl.read_parquet(path).equals(frame)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_gives_one_message_and_leaves_nothing(tmp_path):
    with pytest.raises(OSError, match="No space left"), atomic_path(tmp_path / "a.csv"):
        Path("/dev/full").write_text("rows")
    assert not list(tmp_path.iterdir())


def test_a_rerun_clears_the_draft_of_a_killed_writer_but_not_of_a_live_one(tmp_path):
    code = "import os, sys; from roadeta.tables.write import atomic_path\nwith atomic_path(sys.argv[1]): os._exit(9)"
    with atomic_path(tmp_path / "live.csv") as draft:
        draft.write_text("rows")
        subprocess.run([sys.executable, "-c", code, tmp_path / "a.csv"], check=False)
        assert len(list(tmp_path.iterdir())) == 2
        write_table(pl.DataFrame({"id": [1]}), tmp_path / "a.csv")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "live.csv"]


def test_more_rows_than_a_sheet_holds_are_refused(tmp_path):
    with pytest.raises(InputError, match="A sheet holds at most"):
        write_table(pl.DataFrame({"id": pl.int_range(write.MAX_SHEET_ROWS + 1, eager=True)}), tmp_path / "a.xlsx")


@pytest.mark.parametrize("ending", [".parquet", ".csv", ".xlsx"])
def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path, ending):
    def chunks():
        yield from [pl.DataFrame({"id": [1]})] * 3
        raise KeyboardInterrupt

    folder = tmp_path / "out"
    folder.mkdir()
    (folder / f"a{ending}").write_text("old")
    for name in (f"a{ending}", f"new/a{ending}"):
        with pytest.raises(KeyboardInterrupt):
            write_chunks(chunks(), folder / name)
    assert [(path.name, path.read_text()) for path in folder.iterdir()] == [(f"a{ending}", "old")]


def test_a_private_file_stays_private_when_it_is_replaced(tmp_path):
    (tmp_path / "a.csv").touch(mode=0o600)
    write_table(pl.DataFrame({"id": [1]}), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").stat().st_mode & 0o777 == 0o600


def test_a_folder_with_files_is_replaced_only_when_asked(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "old").touch()
    with pytest.raises(InputError, match="not empty"), atomic_path(tmp_path / "model"):
        pass
    with atomic_path(tmp_path / "model", replace_folder=True) as draft:
        (draft / "new").mkdir(parents=True)
    assert [path.name for path in (tmp_path / "model").iterdir()] == ["new"]


@pytest.mark.parametrize(
    ("name", "cause"), [("a.doc", "End it with"), ("d.csv", "is a folder"), ("f/a.csv", "not a folder")]
)
def test_a_file_that_cannot_be_written_is_refused_early(tmp_path, name, cause):
    (tmp_path / "d.csv").mkdir()
    (tmp_path / "f").touch()
    with pytest.raises(InputError, match=cause):
        check_out(tmp_path / name)


def test_a_geopackage_holds_every_layer(tmp_path):
    layer = geopandas.GeoDataFrame({"zone": [ZONE]}, geometry=geopandas.points_from_xy([13], [52]), crs=4326)
    write_geo({"segments": layer, "turns": layer}, tmp_path / "a.gpkg")
    assert geopandas.list_layers(tmp_path / "a.gpkg")["name"].tolist() == ["segments", "turns"]


def test_a_table_whose_geometries_are_all_missing_is_written_as_text(tmp_path):
    write_table(pl.DataFrame({"id": [1], "geometry": pl.Series([None], dtype=pl.Binary)}), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "id,geometry\n1,\n"
