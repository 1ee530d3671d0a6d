import zipfile

import geopandas
import polars as pl
import pytest

from roadeta import InputError
from roadeta.tables import write
from roadeta.tables.times import local
from roadeta.tables.write import TABLE_ENDINGS, atomic_path, check_out, write_chunks, write_geo, write_table
from tests.tables.reading import NOON, ZONE, queries, read

IDS = ["007", "=1+1", "1e5", "{=A1}", 'a,\t"b"']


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


def test_a_street_name_in_csv_cannot_run_as_a_formula(tmp_path):
    write_table(pl.DataFrame({"name": ["=1+1", "@a", "-1+A1", "-12", "High St"]}), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().splitlines()[1:] == ["'=1+1", "'@a", "'-1+A1", "-12", "High St"]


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
