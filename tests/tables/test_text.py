import bz2
import csv
import gzip
import io
import lzma
import zipfile

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roadeta import InputError
from roadeta.tables import text
from tests.tables.reading import CSV, NOON, is_the_points, read, saved

HEADER, _, BODY = CSV.partition("\n")
FORMS = {
    "semicolons and decimal commas": CSV.replace(",", ";").replace(".", ","),
    "tabs": CSV.replace(",", "\t"),
    "pipes": CSV.replace(",", "|"),
    "byte-order mark": "\ufeff" + CSV,
    "Windows line ends": CSV.replace("\n", "\r\n"),
    "old Mac line ends": CSV.replace("\n", "\r"),
    "no last line end": CSV.strip(),
    "title": 'Fleet report, May\n"Made by:\nlat"\n\n' + CSV,
    "separator line": "sep=;\n" + CSV.replace(",", ";"),
    "empty rows": CSV.replace("\nZ", "\n\n  \n,,,\nZ") + ",,,\n\n",
    "quotes and spaces": "".join('"' + line.replace(",", '", "') + '"\n' for line in CSV.splitlines()),
    "trailing separators": CSV.replace("\n", ",\n"),
    "usual names": "Device ID,TIME,Latitude,lng\n" + BODY,
    "date and time apart": CSV.replace("timestamp", "Date,Time").replace("2024-05-31 ", "31.05.2024,"),
    "lined up with spaces": CSV.replace(" ", "T").replace(",", "   "),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_way_of_saving_gives_the_same_rows(tmp_path, form):
    assert is_the_points(saved(tmp_path, FORMS[form]))


@pytest.mark.parametrize("ending", ["gz", "bz2", "xz", "zst"])
def test_compressed_text_is_read(tmp_path, ending):
    compress = {
        "gz": gzip.compress,
        "bz2": bz2.compress,
        "xz": lzma.compress,
        "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    }[ending]
    (tmp_path / f"a.CSV.{ending}").write_bytes(compress(CSV.encode()))
    assert is_the_points(tmp_path / f"a.CSV.{ending}")


def test_a_zip_of_one_file_is_read_and_of_two_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", CSV)
    assert is_the_points(tmp_path / "a.zip")
    with zipfile.ZipFile(tmp_path / "a.zip", "a") as archive:
        archive.writestr("b.csv", CSV)
    with pytest.raises(InputError, match="holds 2 files"):
        read(tmp_path / "a.zip")


def test_a_file_that_was_cut_short_is_refused(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CSV.encode())[:-12])
    with pytest.raises(InputError, match="Is it whole"):
        read(tmp_path / "a.csv.gz")


def test_utf_16_is_known_by_its_mark(tmp_path):
    assert is_the_points(saved(tmp_path, CSV.replace(",", "\t"), encoding="utf-16"))


def test_another_encoding_is_refused_until_it_is_named(tmp_path):
    path = saved(tmp_path, CSV, encoding="cp1252")
    with pytest.raises(InputError, match=r"'vehicle_id'.*encoding=cp1252"):
        read(path)
    assert is_the_points(path, encoding="cp1252")


def test_another_encoding_does_not_matter_in_an_unused_column(tmp_path):
    path = saved(tmp_path, "street,timestamp,lat,lon\nAllée,1717157000,52.5,13.2\n", encoding="cp1252")
    assert read(path).frame["lat"].to_list() == [52.5]


@pytest.mark.parametrize("header", ["", "Wagen,Zeit,Breite,Länge\n", "Export of May\n"])
def test_a_list_of_columns_names_a_file_with_no_header_that_we_know(tmp_path, header):
    assert is_the_points(saved(tmp_path, header + BODY), columns="vehicle_id,timestamp,lat,lon")


def test_a_list_of_columns_leaves_a_file_with_a_header_alone(tmp_path):
    assert is_the_points(saved(tmp_path, CSV), columns="lon,lat,timestamp,vehicle_id")


def test_a_list_of_the_wrong_length_is_named_as_the_cause(tmp_path):
    with pytest.raises(InputError, match="3 names in the `columns` setting do not fit"):
        read(saved(tmp_path, BODY), columns="timestamp,lat,lon")


def test_a_row_with_too_many_cells_keeps_only_its_id(tmp_path):
    path = saved(tmp_path, f"id,depart_at,nodes\na,{NOON},1,2\nb,{NOON},1 2\nc\n")
    assert read(path, "queries").frame.select("id", "nodes").rows() == [("a", None), ("b", [1, 2]), ("c", None)]


def test_unquoted_decimal_commas_between_commas_are_refused(tmp_path):
    with pytest.raises(InputError, match="more cells than its header"):
        read(saved(tmp_path, CSV.replace(".", ",")))


@pytest.mark.parametrize("remark", ['12" pipe', '"12" pipe"', '"Big" Joe', 'a 2" by 4" beam'])
def test_a_quote_inside_a_cell_is_just_a_character(tmp_path, remark):
    header, first, second = CSV.splitlines()
    assert is_the_points(saved(tmp_path, f'remark,{header}\n{remark},{first}\n"two\nlines, 3""",{second}\n'))
    assert is_the_points(saved(tmp_path, f"{header},remark\n{first},{remark}\n{second},{remark}\n"))


@pytest.mark.parametrize("quotes", [1, 2])
def test_a_quote_that_is_never_closed_swallows_no_rows(tmp_path, quotes):
    with pytest.raises(InputError, match="never closed in the row '007,"):
        read(saved(tmp_path, CSV.replace(",2024", ',"2024', quotes)))


def test_a_row_past_the_limit_is_refused(tmp_path):
    with pytest.raises(InputError, match="longer than the limit"):
        read(saved(tmp_path, CSV + "x" * (text.BLOCK_CHARS + text.MAX_CELL_CHARS)))


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.from_regex(r'[a0]([a,;" \n]{0,6}[a0])?', fullmatch=True), min_size=1), st.integers(1, 60))
def test_ids_come_back_unchanged_wherever_blocks_end(tmp_path_factory, ids, block):
    written = io.StringIO()
    csv.writer(written).writerows([("id", "lat", "lon"), *((name, 1, 2) for name in ids)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK_CHARS", block)
        assert read(saved(tmp_path_factory.mktemp("ids"), written.getvalue()), "places").frame["id"].to_list() == ids
