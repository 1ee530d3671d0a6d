import pytest

from roadeta import InputError
from roadeta.tables.files import list_files
from roadeta.tables.write import write_table
from tests.services import s3_bucket, s3_server  # noqa: F401
from tests.tables.reading import CSV, POINTS, is_the_points, read, saved


def test_a_folder_stands_for_its_tables_and_nothing_else(tmp_path):
    tables = [saved(tmp_path, CSV, name) for name in ("a.csv", "day=2/b.PARQUET")]
    for name in ("_SUCCESS", ".a.csv", "~$a.xlsx", "README.txt", "map.pdf", "_temporary/c.csv"):
        saved(tmp_path, "", name)
    assert list_files(tmp_path) == list(map(str, tables))


def test_a_name_with_brackets_is_a_file_before_it_is_a_glob(tmp_path):
    bracketed, plain = saved(tmp_path, CSV, "a[1].csv"), saved(tmp_path, CSV, "a1.csv")
    assert list_files(bracketed) == [str(bracketed)]
    assert list_files(tmp_path / "a[0-9].csv") == [str(plain)]


@pytest.mark.parametrize(
    ("name", "cause"), [("a.csv", "No such file"), ("*.csv", "No such file"), ("", "holds no table")]
)
def test_a_name_that_stands_for_nothing_is_refused(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        list_files(tmp_path / name)


def test_other_urls_are_refused_and_not_fetched():
    with pytest.raises(InputError, match="start with s3://"):
        list_files("https://example.invalid/a.csv")


@pytest.mark.parametrize("name", ["may/a.parquet", "may", "may/", "*/*.parquet"])
def test_what_is_written_to_s3_is_read_back(s3_bucket, name):
    write_table(POINTS, f"{s3_bucket}/may/a.parquet")
    assert is_the_points(f"{s3_bucket}/{name}")


def test_an_s3_object_that_changed_is_fetched_again(s3_bucket):
    for rows in (2, 1):
        write_table(POINTS.head(rows), f"{s3_bucket}/a.csv")
        assert read(f"{s3_bucket}/a.csv").frame.height == rows


def test_a_missing_s3_object_is_refused(s3_bucket):
    with pytest.raises(InputError, match="No such file"):
        read(f"{s3_bucket}/a.csv")


def test_linked_folders_are_followed_once(tmp_path):
    saved(tmp_path, CSV, "archive/a.csv")
    saved(tmp_path, CSV, "logs [May]/b.csv")
    (tmp_path / "logs [May]/old").symlink_to(tmp_path / "archive")
    (tmp_path / "archive/loop").symlink_to(tmp_path / "logs [May]")
    assert list_files(tmp_path / "logs [May]") == [f"{tmp_path}/logs [May]/{name}" for name in ("b.csv", "old/a.csv")]
    assert list_files(tmp_path / "logs [May]/*.csv") == [f"{tmp_path}/logs [May]/b.csv"]
