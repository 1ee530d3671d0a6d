"""The `serve` topic's parts on rows that stream in."""

import json
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from benchmarks.harness import Row, command_cost, model_of
from benchmarks.serve_rig import Caller, Running, body_of, roadeta_server, route_paths

MORNING = datetime(2008, 6, 3, 8, tzinfo=ZoneInfo("America/Los_Angeles"))  # a Tuesday, with three days of live data
HOUR_S, TIME = 3600, pl.col("timestamp")
STREAM_ROWS, STREAM_EVERY_S = 100, 0.1
REPLAY_ROWS, COMPARED_HOURS = 1000, 12


def caller_rows(case: Path, start_s: float = 10) -> Iterator[Row]:
    """The clock starts `start_s` before a snapshot, and the last hour before that is posted while it comes."""
    paths = route_paths(pl.read_parquet(case / "queries.parquet").sample(fraction=1, seed=0, shuffle=True))
    clock = MORNING - timedelta(seconds=start_s)
    fixes = pl.read_parquet(case / "live_points.parquet").filter(clock.timestamp() > TIME).sort("timestamp")
    held = fixes["timestamp"].search_sorted(clock.timestamp() - HOUR_S)
    bodies = [body_of(rows) for rows in fixes[held:].iter_slices(STREAM_ROWS)]
    with TemporaryDirectory() as folder:
        fixes[:held].write_parquet(live := Path(folder, "live.parquet"))
        flags = "--live", live, "--clock", clock.isoformat(), "--record", Path(folder, "recorded")
        with roadeta_server(model_of("sf"), *flags) as server, ThreadPoolExecutor(1) as pool:
            until = time.perf_counter() + 2
            quiet = _milliseconds(server, paths, lambda: time.perf_counter() > until)
            left_s = (MORNING - datetime.fromisoformat(server.ask("/ready")["now"])).total_seconds()
            assert left_s > 2, "The snapshot came before the stream began. Raise start_s."
            time.sleep(max(left_s - 6, 0))
            posting = pool.submit(_stream, server, bodies, min(left_s, 6) + 4)
            busy = _milliseconds(server, paths[::-1], posting.done)
            posting.result()
    yield Row(
        "One caller's `/route/v1`, with live data", f"{np.median(quiet):.2f} ms", note=f"median of {len(quiet):,}"
    )
    measure = f"The same while {STREAM_ROWS / STREAM_EVERY_S:,.0f} fixes a second are posted, and a snapshot is made"
    note = f"p99 of {len(busy):,}; the median is {np.median(busy):.2f} ms and the slowest {busy.max():.0f} ms"
    yield Row(measure, f"{np.quantile(busy, 0.99):.1f} ms", note=note)


def replay_rows(case: Path, hours: int = 120) -> Iterator[Row]:
    fixes = pl.read_parquet(case / "live_points.parquet").sort("timestamp").with_columns(known_at=TIME)
    start = fixes["timestamp"][0]
    fixes = fixes.filter(start + hours * HOUR_S > TIME)
    queries = pl.read_parquet(case / "queries.parquet")
    departs_in = (pl.col("depart_at").dt.epoch("s") - start) // HOUR_S
    etas, megabytes, posting_s, asking_s = [], [], 0.0, 0.0
    with TemporaryDirectory() as folder:
        with roadeta_server(model_of("sf"), "--record", Path(folder, "recorded")) as server:
            caller = Caller(server.port)
            for hour in range(hours):
                due = fixes.filter((TIME - start) // HOUR_S == hour)
                bodies, began = [body_of(rows) for rows in due.iter_slices(REPLAY_ROWS)], time.perf_counter()
                for body in bodies:
                    caller.send("/live", body)
                posted = time.perf_counter()
                etas.append(caller.ask("/eta", queries.filter(departs_in == hour)))
                posting_s, asking_s = posting_s + posted - began, asking_s + time.perf_counter() - posted
                megabytes.append(server.process.memory_info().rss / 2**20)
        streamed = pl.DataFrame([row for rows in etas[-COMPARED_HOURS:] for row in rows], infer_schema_length=None)
        scored = _scored(queries.join(streamed, "id", "semi"), fixes, Path(folder))

    measure = f"Posted fixes, {REPLAY_ROWS:,} a request on one connection, with `--record`"
    note = f"{len(fixes) / (posting_s + asking_s):,.0f} with their matching and {sum(map(len, etas)):,} ETAs"
    yield Row(measure, f"{len(fixes) / posting_s:,.0f} a second", note=note)
    both = streamed.join(scored, "id", suffix="_scored")
    assert both["status"].equals(both["status_scored"].cast(pl.String)), "The statuses differ."
    gap_s = max((both[name] - both[f"{name}_scored"]).abs().max() for name in ("eta_s", "mean_s", "p10_s", "p90_s"))
    note = f"the largest gap in {len(both):,} ETAs and their ranges, of the replay's last {COMPARED_HOURS} hours"
    yield Row("Streamed ETAs against `score --live`", f"{gap_s:.3f} s", note=note)
    peaks = ", ".join(f"{max(megabytes[hour : hour + 24]):,.0f}" for hour in range(0, hours, 24))
    yield Row("Peak memory on each day of the replay", f"{peaks} MB", note=f"{len(fixes):,} fixes")


def _milliseconds(server: Running, paths: list[str], is_done: Callable[[], bool]) -> np.ndarray:
    caller, times = Caller(server.port), []
    for path in cycle(paths):
        began = time.perf_counter()
        answer = caller.send(path)
        times.append(1000 * (time.perf_counter() - began))
        assert json.loads(answer)["routes"][0]["duration"] >= 0
        if is_done():
            break
    return np.array(times)


def _stream(server: Running, bodies: list[bytes], seconds: float) -> None:
    caller, began = Caller(server.port), time.perf_counter()
    for number, body in enumerate(bodies[: int(seconds / STREAM_EVERY_S)], 1):
        caller.send("/live", body)
        time.sleep(max(began + number * STREAM_EVERY_S - time.perf_counter(), 0))


def _scored(queries: pl.DataFrame, fixes: pl.DataFrame, folder: Path) -> pl.DataFrame:
    asked, live, out = (folder / f"{name}.parquet" for name in ("queries", "live", "etas"))
    queries.write_parquet(asked)
    fixes.write_parquet(live)
    command_cost("score", asked, "--model", model_of("sf"), "--live", live, "--out", out)
    return pl.read_parquet(out)
