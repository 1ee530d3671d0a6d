"""Whatever a file holds, the reader gives a frame or an `InputError`."""

import gzip
import random
import resource
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import polars as pl

from roadeta import InputError
from roadeta.core.settings import Settings
from roadeta.tables.kinds import KINDS
from roadeta.tables.read import detect_kind, read_table

CPU_CAP_S, MEMORY_CAP_BYTES = 120, 2_000_000_000  # far above the need, so only a runaway meets them
CELLS = [
    *(
        "",
        " ",
        "0",
        "-1",
        "1e999",
        "9" * 30,
        "52.5",
        "1,234",
        "1717156980",
        "0800",
        "now",
        "true",
        "=1",
        "é",
        '"',
        "\0",
    ),
    *("2024-05-31 14:03", "31/05/24", "01/02/2024 8:00 PM CEST", "0001-01-01 00:00+99", "9999-12-31 23:59", "23:55"),
    *(
        "POINT(1 2)",
        "POINT EMPTY",
        "LINESTRING(13 52, NaN 53)",
        "POLYGON((0 0,1 0,1 1,0 0))",
        "[[1,2],[3]]",
        "[]",
        "01",
    ),
]
VALUES = [*CELLS, None, True, 7, 1e300, 1717156980, [], [1, 2], [[13.0, 52.0]], [None], {"a": 1}, [{"lat": 1}], b"\1"]


def samples(folder):
    """A good file of each format."""
    from google.protobuf.json_format import ParseDict
    from google.transit.gtfs_realtime_pb2 import FeedMessage

    from tests.tables.reading import CSV, POINTS
    from tests.tables.test_formats import WRITERS, geo_points, gpx
    from tests.tables.test_json import GTFS

    for ending, write in WRITERS.items():
        write(POINTS, folder / f"good.{ending}")
    for ending in ("geojson", "gpkg"):
        geo_points(4326).to_file(folder / f"good.{ending}")
    return {path.suffix: path.read_bytes() for path in sorted(folder.iterdir())} | {
        ".csv": CSV.encode(),
        ".csv.gz": gzip.compress(CSV.encode(), mtime=0),
        ".gpx": gpx([1, 2]).encode(),
        ".pb": ParseDict(GTFS, FeedMessage()).SerializeToString(),
    }


def damaged(data, rng):
    start = rng.randrange(len(data))
    patch = rng.choice([rng.randbytes(rng.randrange(9)), rng.choice(CELLS).encode(), data[:start] * 3])
    return data[:start] + patch + rng.choice([data[start + len(patch) :], data[start:], b""])


def odd_frame(kind, rng):
    """Columns of the kind, each of one type, with any content."""
    needed = [name for need in kind.needs for name in rng.choice(need.split("|")).split()]
    rows, names = rng.choice([1, 3, 20]), [*needed, *rng.sample(sorted(kind.columns), 2)]
    pools = {name: rng.choice([CELLS, [rng.choice(VALUES)], ["2024-05-31 14:03"], [1717156980]]) for name in names}
    return pl.DataFrame({name: rng.choices(pool, k=rows) for name, pool in pools.items()})


def read_many(folder, rounds):
    rng, good = random.Random(0), samples(folder)
    for _ in range(rounds):
        for ending, data in good.items():
            (path := folder / f"bad{ending}").write_bytes(damaged(data, rng))
            with suppress(InputError):
                read_table(path, detect_kind(path, Settings()), Settings(), "Europe/Berlin", centre=(52, 13))
        for name, kind in KINDS.items():
            with suppress(InputError):
                settings = Settings(sample_interval_s=rng.choice([None, 15]))
                read_table(odd_frame(kind, rng), name, settings, "Europe/Berlin", centre=(52, 13))


def test_any_bytes_give_a_frame_or_an_input_error(tmp_path):
    """In a process of its own, which a crash in native code or the cap on CPU time would end."""
    subprocess.run(
        [sys.executable, "-m", "tests.tables.test_any_bytes", tmp_path, "25"], check=True, cwd=Path(__file__).parents[2]
    )


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_CAP_S, CPU_CAP_S))
    before = peak_bytes()  # a process inherits its parent's
    read_many(Path(sys.argv[1]), int(sys.argv[2]))
    assert peak_bytes() < before + MEMORY_CAP_BYTES
