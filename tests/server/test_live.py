import os
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from roadeta.server import repeats
from roadeta.tables.write import write_table
from tests.server.conftest import as_json, eventually

pytest_plugins = ["tests.services"]

QUICKLY = {"poll_s": 0.02}


@pytest.fixture(scope="module")
def expected(predictor, morning, fixes):
    etas = predictor.score(morning, live=fixes)["eta_s"]
    assert (etas - predictor.score(morning)["eta_s"]).abs().max() > 1
    return pytest.approx(etas.to_list(), abs=0.1)


def test_streamed_rows_give_the_etas_of_a_file_whatever_was_asked_meanwhile(serve, morning, fixes, expected):
    client, late = serve(), pl.col("vehicle_id") < "V020"
    for rows in [*fixes.filter(~late).iter_slices(200), fixes.filter(late)]:
        assert client.sent("POST", "/live", as_json(rows))["taken"] == rows.height
        etas = client.etas(as_json(morning))
    assert etas == expected
    eventually(lambda: client.metric("roadeta_live_matched_share") > 0.9)
    assert client.metric("roadeta_live_age_seconds") < 900
    assert client.metric("roadeta_live_rows_total") == fixes.height


def test_a_row_is_known_when_it_arrives_and_counts_once(serve, predictor, morning, fixes):
    client, rows = serve(), fixes.drop("known_at").filter(pl.col("timestamp").dt.hour() == 7)
    later = morning.with_columns(depart_at=pl.lit("2024-06-07 08:30"))
    assert client.sent("POST", "/live", as_json(rows))["taken"] == rows.height
    assert client.sent("POST", "/live", as_json(rows))["dropped"] == {"points: duplicate": rows.height}

    history = predictor.score(later)["eta_s"].to_list()
    assert client.etas(as_json(later), as_of="2024-06-07 08:00") == pytest.approx(history, abs=0.01)
    assert client.etas(as_json(later), as_of="2024-06-07 08:30") != pytest.approx(history, abs=1)


def test_bad_rows_are_counted_and_the_rest_of_any_kind_are_taken(serve, town, fixes):
    points, trips = as_json(fixes.tail(3)), as_json(pl.read_parquet(town.test_trips).head(2))
    points[2]["timestamp"] = "now"
    bad = [points[0] | {"timestamp": "01/02/2024 08:00"}, points[0] | {"lat": "north"}, 7]
    added = serve().sent("POST", "/live", [*bad, *points, *trips])
    assert (added["taken"], sum(added["dropped"].values())) == (5, 3)
    assert "date_order" in " ".join(added["notes"])


def test_trackers_that_post_at_once_are_each_told_about_their_own_rows(serve, fixes):
    client, rows = serve(), as_json(fixes.drop("known_at").tail(40))
    rows[25]["lat"] = 100
    with ThreadPoolExecutor(10) as pool:
        taken = list(pool.map(lambda row: client.sent("POST", "/live", [row])["taken"], rows))
    assert taken == [1] * 25 + [0] + [1] * 14
    assert client.metric("roadeta_live_rows_total") == 39


def test_days_of_rows_are_let_go(serve, fixes, monkeypatch):
    monkeypatch.setattr(repeats, "REMEMBERED", 10)
    monkeypatch.setattr("roadeta.live.log.RECENT_ROWS", fixes.height)
    client, held = serve(), []
    for day in range(7):
        rows = fixes.with_columns(pl.col("timestamp", "known_at") + pl.duration(days=day))
        client.sent("POST", "/live", as_json(rows))
        held.append(sum(frame.height for *_, frame in client.server.service.current.live.held()))
    assert held[-1] == held[-2] < 5 * fixes.height


def test_files_count_as_they_land_and_grow(serve, tmp_path, morning, fixes, expected):
    client, (first, second) = serve(live=tmp_path, server=QUICKLY), fixes.iter_slices(fixes.height // 2 + 1)
    (tmp_path / "broken.parquet").write_text("PAR1")
    first.write_parquet(tmp_path / "first.parquet")
    with (tmp_path / "second.csv").open("ab", buffering=0) as file:
        for count, rows in (1, second.head(1)), (second.height, second[1:]):
            file.write(rows.write_csv(include_header=count == 1).encode())
            eventually(lambda count=count: client.metric("roadeta_live_rows_total") == first.height + count)
    assert client.etas(as_json(morning)) == expected


def test_files_that_are_too_old_to_matter_are_not_read(serve, tmp_path, fixes):
    for name, rows in ("old", fixes[10:]), ("new", fixes[:10]):
        rows.write_parquet(tmp_path / f"{name}.parquet")
    os.utime(tmp_path / "old.parquet", (1.7e9, 1.7e9))
    assert serve(live=tmp_path).metric("roadeta_live_rows_total") == 10


def test_a_file_that_runs_days_ahead_of_the_clock_leaves_the_present_alone(serve, morning, fixes, expected):
    days = [fixes.with_columns(pl.col("timestamp", "known_at") + pl.duration(days=day)) for day in range(0, 30, 5)]
    client = serve(live=pl.concat(days))
    client.sent("POST", "/live", as_json(fixes.tail(1)))
    assert client.etas(as_json(morning)) == expected


def test_an_s3_prefix_is_followed(serve, s3_bucket, morning, fixes, expected):
    client = serve(live=f"{s3_bucket}/gps", server=QUICKLY)
    write_table(fixes, f"{s3_bucket}/gps/first.parquet")
    eventually(lambda: client.metric("roadeta_live_rows_total") == fixes.height)
    assert client.etas(as_json(morning)) == expected
