"""Finds the files that a name stands for (a file, a folder, a glob or an `s3://` URL)."""

import glob
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from roadeta.core.checksums import is_intact, seal
from roadeta.core.errors import InputError
from roadeta.core.scratch import scratch_folder
from roadeta.core.settings import home

COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst", ".zip")
TEXT = (".csv", ".tsv", ".tab", ".psv", ".txt", ".dat", ".log")
PARQUET = (".parquet", ".pq", ".parq", ".geoparquet")
ARROW = (".arrow", ".feather")
JSON = (".jsonl", ".ndjson", ".json")
EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
GEO = (".gpkg", ".geojson", ".shp", ".fgb")
TABLES = TEXT + PARQUET + ARROW + JSON + EXCEL + GEO + (".gpx", ".pb")

# Spark's markers, hidden files and the lock file of an open workbook.
_NOT_DATA = ("_", ".", "~$", "README", "readme")


def is_name(source: object) -> bool:
    """Whether a source names files, rather than being a frame."""
    return isinstance(source, str | os.PathLike)


def is_s3(name: str | Path) -> bool:
    return str(name).startswith("s3://")


def ending(name: str | Path) -> str:
    """The ending that tells a file's format, in lower case: `.csv` for `Fleet.CSV.gz`."""
    path = PurePosixPath(str(name).lower())
    return PurePosixPath(path.stem).suffix if path.suffix in COMPRESSIONS else path.suffix


def list_files(source: str | Path) -> list[str]:
    """The files that a name stands for, sorted. A folder stands for the tables in it, at any depth."""
    name = os.fspath(source)
    if "://" in name and not is_s3(name):
        raise InputError(f"Cannot read {name}: the only URLs that are read start with s3://. Download it first.")
    if not name.strip():
        raise InputError("A file name is empty.")
    files = _list_s3(name) if is_s3(name) else _list_local(Path(name).expanduser())
    if not files:
        raise InputError(f"No such file: {name}")
    return sorted(files)


def partitions(file: str) -> dict[str, str | None]:
    """The columns that a file's folders hold in their names, such as `vehicle_id=V1/`."""
    pairs = [folder.split("=", 1) for folder in file.split("/")[:-1] if "=" in folder]
    return {unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for key, value in pairs}


def is_table_in(folder: str | Path, file: str) -> bool:
    """Whether a folder stands for this file, which lies in it."""
    is_table = ending(file) in TABLES or file.lower().endswith(COMPRESSIONS)
    return is_table and not any(part.startswith(_NOT_DATA) for part in PurePosixPath(file).relative_to(folder).parts)


def split_glob(path: Path) -> tuple[Path, str]:
    """The start of a path that exists, and the rest. What exists is never a glob: `fleet [May]` is just a name."""
    start = next(part for part in (path, *path.parents) if os.path.lexists(part))
    return start, str(path.relative_to(start))


def fetch(file: str) -> Path:
    """One of the files that `list_files` found, on this machine."""
    if not is_s3(file):
        return Path(file)
    with s3(file) as store:
        version = hashlib.sha256(f"{file} {store.info(file)['ETag']}".encode()).hexdigest()[:32]
        copy = home() / "cache" / "s3" / version / PurePosixPath(file).name
        if not is_intact(copy.parent):
            copy.parent.mkdir(parents=True, exist_ok=True)
            with scratch_folder(copy.parent.parent) as scratch:
                store.get_file(file, str(scratch / copy.name))
                (scratch / copy.name).replace(copy)
            seal(copy.parent)
    return copy


@contextmanager
def s3(url: str | Path) -> Iterator[Any]:
    """The S3 file system, set up by the usual `AWS_*` variables and files. Its failures name `url`."""
    import botocore.exceptions
    import s3fs

    try:
        yield s3fs.S3FileSystem(use_listings_cache=False, skip_instance_cache=True)
    except (OSError, botocore.exceptions.BotoCoreError) as error:
        raise InputError(f"Cannot reach {url}: {error}. Check the bucket and the AWS_* variables.") from error


def _list_local(path: Path) -> list[str]:
    start, pattern = split_glob(path)
    files, seen = set[str](), set[Path]()
    found = ["."] if start == path else glob.glob(pattern, root_dir=start, recursive=True)  # noqa: PTH207
    for match in map(start.joinpath, found):
        if match.is_dir():
            files.update(file for file in _walk(match, seen) if is_table_in(match, file))
        elif match == path or not match.name.startswith(_NOT_DATA):
            files.add(str(match))
    if path.is_dir() and not files:
        raise InputError(f"The folder {path} holds no table, such as a .csv or .parquet file.")
    return list(files)


def _walk(folder: Path, seen: set[Path]) -> Iterator[str]:
    """Links are followed, but into each folder only once."""
    if (real := folder.resolve()) not in seen:
        seen.add(real)
        for entry in sorted(entry for entry in folder.iterdir() if not entry.name.startswith(_NOT_DATA)):
            yield from _walk(entry, seen) if entry.is_dir() else [str(entry)]


def _list_s3(url: str) -> list[str]:
    with s3(url) as store:
        if glob.has_magic(url):
            found = [key for key, entry in store.glob(url, detail=True).items() if entry["type"] == "file"]
            return [f"s3://{key}" for key in found if not PurePosixPath(key).name.startswith(_NOT_DATA)]
        if store.isfile(url):
            return [url]
        return [f"s3://{key}" for key in store.find(url) if is_table_in(url, f"s3://{key}")]
