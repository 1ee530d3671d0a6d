"""Live data that comes a batch at a time."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from roadeta.core.errors import InputError
from roadeta.core.settings import Settings
from roadeta.inference import pieces
from roadeta.inference.traffic import ForecastTraffic
from roadeta.live import log
from roadeta.matching import matcher
from roadeta.scoring.predictor import Predictor
from roadeta.tables.read import read_table

SECONDS = ["eta_s", "mean_s", "p10_s", "p90_s"]
HOUR_S, DAY_S = 3600, 86_400


@pytest.fixture(scope="module")
def points(town):
    """The test day's fixes with Unix times, and four vans that stand in one street from before noon until after."""
    fixes = pl.read_parquet(town.live).with_columns(pl.col("timestamp").dt.epoch("s")).sort("timestamp")
    own = fixes.filter(vehicle_id=fixes["vehicle_id"].mode().min()).slice(100, 6)
    drive = own.with_columns(timestamp=int(town.test_start) + 11 * HOUR_S + 2400 + 20 * pl.int_range(6))
    wait = drive[[-1] * 90].with_columns(pl.col("timestamp") + 20 * pl.int_range(1, 91))
    vans = [pl.concat([drive, wait]).with_columns(vehicle_id=pl.lit(f"van {n}")) for n in range(4)]
    return pl.concat([fixes, *vans]).sort("timestamp")


@pytest.fixture(scope="module")
def asked(town, queries, points):
    names = points["vehicle_id"].unique().sort().sample(60, with_replacement=True, seed=0)
    return queries.head(60).with_columns(vehicle_id=names, depart_at=town.test_start + 480 * pl.int_range(60, 120))


def assert_same_etas(found, expected):
    np.testing.assert_allclose(found.select(SECONDS).to_numpy(), expected.select(SECONDS).to_numpy(), rtol=0, atol=0.01)


def store_at(live, at):
    return live.store(np.array([at]), np.array([at]))


@pytest.mark.parametrize("seed", range(3))
def test_rows_added_in_any_batches_and_order_give_the_etas_of_one_file(predictor, town, points, asked, seed):
    rng = np.random.default_rng(seed)
    if seed % 2:
        delay_s = rng.exponential(900, points.height).round() * (rng.random(points.height) < 0.1)
        points = points.with_columns(known_at=pl.col("timestamp") + delay_s)
    trips = read_table(town.test_trips, "trips", Settings(), attributes=[]).frame
    batches = []
    for rows, at in ((points, points["timestamp"]), (trips, trips["depart_at"])):
        again = np.r_[np.arange(rows.height), rng.choice(rows.height, rows.height // 10)]
        arrives_at = at.to_numpy()[again] + rng.exponential([60, 1200, 60_000][seed], len(again))
        order = np.argsort(arrives_at)
        cuts = np.sort(rng.choice(np.arange(1, len(order)), 8, replace=False))
        batches += [(arrives_at[some[-1]], rows[again[some]]) for some in np.split(order, cuts)]
    live = predictor.watch()
    for at, rows in sorted(batches, key=lambda batch: batch[0]):
        live.add(rows)
        predictor.score(asked[rng.integers(60, size=2)], live=live, as_of=float(at))
    expected = predictor.score(asked, live=[points, trips])
    assert (expected["eta_s"] - predictor.score(asked)["eta_s"]).abs().mean() > 1
    assert_same_etas(predictor.score(asked, live=live), expected)


def test_a_stream_that_is_asked_all_the_time_gives_the_series_of_one_file(predictor, town, points):
    noon, live = town.test_start + 12 * HOUR_S, predictor.watch()
    points = points.filter(pl.col("timestamp").is_between(noon - 1800, noon + 1200))
    for rows in points.iter_slices(points.height // 25):
        live.add(rows)
        store = store_at(live, rows["timestamp"][-1] + 300.0)
    whole = store_at(predictor.watch(points), noon + 1500)
    for column, expected in zip(store.series, whole.series, strict=True):
        np.testing.assert_allclose(column, expected, atol=1e-4)


def test_only_new_fixes_are_searched_for_and_earlier_forecasts_are_kept(predictor, town, points, asked, monkeypatch):
    noon, live, searched = town.test_start + 12.5 * HOUR_S, predictor.watch(), []
    live.add(points.filter(pl.col("timestamp") <= noon))
    before = predictor.score(asked, live=live, as_of=noon)
    kept = store_at(live, noon)._forecasts
    nearby = matcher.nearby
    monkeypatch.setattr(matcher, "nearby", lambda index, x, *rest: searched.append(len(x)) or nearby(index, x, *rest))
    new = points.filter(pl.col("timestamp").is_between(noon + 1, noon + 300))
    assert live.add(new) == (new.height, {})
    after = store_at(live, noon + 300)._forecasts
    assert 0 < sum(searched) <= new.height
    assert len(kept) > 10 and all(after[snapshot] is kept[snapshot] for snapshot in kept)
    assert_frame_equal(predictor.score(asked, live=live, as_of=noon), before, rel_tol=0, abs_tol=0.01)


def test_repeated_unreadable_and_stray_rows_are_counted(predictor, town, points):
    live, rows = predictor.watch(), points.head(400)
    live.add(rows)
    moved = [
        rows.head(n).with_columns(pl.col("timestamp") + days * DAY_S) for n, days in ((2, -7168), (3, 25_000), (5, 30))
    ]
    added = live.add(pl.concat([rows.head(10), rows.head(1).with_columns(lat=99.0), *moved]))
    assert added == (5, {"points: duplicate": 10, "points: no valid coordinates": 1, "points: stray date": 5})
    assert live.dropped["points: stray date"] == 10


def test_a_table_that_is_refused_adds_nothing(predictor, points, asked):
    live = predictor.watch()
    with pytest.raises(InputError):
        live.add([points, points.drop("lat")])
    assert predictor.score(asked, live=live).equals(predictor.score(asked))


def test_old_rows_are_forgotten_but_not_for_a_clock_that_is_ahead(predictor, town, points, asked, monkeypatch):
    monkeypatch.setattr(log, "RECENT_ROWS", 1000)
    live, held = predictor.watch(), []
    day = points.filter(pl.col("vehicle_id").is_in(points["vehicle_id"].unique().sort().head(5).implode()))
    days = [day.with_columns(pl.col("timestamp") + n * DAY_S) for n in range(-7, 1)]
    for rows in days:
        for part in rows.iter_slices(rows.height // 3 + 1):
            live.add(part)
            live.add(part.tail(1).with_columns(pl.col("timestamp") + 60 * DAY_S))
        store = store_at(live, float(rows["timestamp"].max()))
        held.append((len(store.series.slot), sum(live._state._kinds["points"].log.counts().values())))
    assert held[-1] == pytest.approx(held[4], rel=0.02) and held[-1][1] < 4 * day.height
    assert_same_etas(predictor.score(asked, live=live), predictor.score(asked, live=pl.concat(days)))
    assert live.add(days[0]).dropped == {"points: too old to matter": day.height}
    store_at(live, town.test_start - 6 * DAY_S)
    assert "forgotten" in live.notes()[-1]


def test_threads_can_add_and_ask_at_once(predictor, points, asked, monkeypatch):
    monkeypatch.setattr("roadeta.live.store.KEPT_BYTES", 1)  # so that every new forecast clears the others
    live = predictor.watch()

    def add_and_ask(rows):
        live.add(rows)
        return predictor.score(asked.gather_every(10), live=live)["eta_s"].null_count()

    with ThreadPoolExecutor(4) as pool:
        assert not any(pool.map(add_and_ask, points.iter_slices(points.height // 12)))
    assert_same_etas(predictor.score(asked, live=live), predictor.score(asked, live=points))


def test_a_file_is_matched_only_as_far_as_it_has_grown(trained, town, points, asked, tmp_path, monkeypatch):
    predictor, file, late = Predictor(trained), tmp_path / "live.parquet", town.test_start + 15.5 * HOUR_S
    points.filter(pl.col("timestamp") <= late).write_parquet(file)
    predictor.score(asked, live=file)
    points.write_parquet(file)
    with monkeypatch.context() as patch:
        follow, matched = pieces.follow_fixes, []
        patch.setattr(pieces, "follow_fixes", lambda fixes, *rest: matched.append(len(fixes)) or follow(fixes, *rest))
        grown = predictor.score(asked, live=file)
    assert 0 < max(matched) < points.height / 5
    assert_same_etas(grown, predictor.score(asked, live=points))
    points.gather_every(2).write_parquet(file)
    assert_same_etas(predictor.score(asked, live=file), predictor.score(asked, live=points.gather_every(2)))


def test_a_copy_for_another_process_answers_from_what_was_matched(predictor, town, points):
    live, noon = predictor.watch(points), town.test_start + timedelta(hours=12).total_seconds()
    expected = store_at(live, noon).series.sums
    np.testing.assert_array_equal(store_at(pickle.loads(pickle.dumps(live)), noon).series.sums, expected)


def test_sources_that_name_no_vehicle_hold_one_each(predictor, points, asked):
    named = points.partition_by("vehicle_id")[:3]
    unnamed, anyone = [each.drop("vehicle_id") for each in named], asked.drop("vehicle_id")
    assert_same_etas(predictor.score(anyone, live=unnamed), predictor.score(anyone, live=named))


def read_points(predictor, rows):
    return read_table(rows, "points", Settings(), attributes=list(predictor.model.attributes)).frame


def test_held_rows_give_the_same_etas_when_taken_anew(predictor, town, points, asked):
    noon, live, anew = town.test_start + 12 * HOUR_S, predictor.watch(), predictor.watch()
    live.add(points.filter(pl.col("timestamp").is_between(noon - 2 * HOUR_S, noon)), "vans")
    live.add(town.test_trips, "fares")
    assert np.isnan(live.matched_share(noon))
    for kind, source, frame in live.held():
        assert anew.take(kind, frame, source, noon).taken == frame.height
    asked = asked.with_columns(depart_at=noon)
    assert_same_etas(predictor.score(asked, live=anew), predictor.score(asked, live=live))
    assert 0.9 < live.matched_share(noon) <= 1


def test_rows_that_lie_ahead_of_now_do_not_make_the_present_forgotten(predictor, town, points):
    noon, live = town.test_start + 12 * HOUR_S, predictor.watch()
    rows = read_points(predictor, points.filter(pl.col("timestamp").is_between(noon - 600, noon)))
    for days in (0, 20, 21, 22, 23, 24):
        live.take("points", rows.with_columns(pl.col("timestamp") + days * DAY_S), "vans", noon)
    assert store_at(live, noon).latest(noon) == noon


def test_questions_do_not_wait_for_late_rows_which_count_once_taken(predictor, town, points, asked, monkeypatch):
    noon, live, seen = town.test_start + 12 * HOUR_S, predictor.watch(), []
    rows = read_points(predictor, points.filter(pl.col("timestamp").is_between(noon - 1200, noon)))
    live.take("points", rows[: rows.height // 2], "vans", noon)
    before, follow = store_at(live, noon), pieces.follow_fixes

    def follow_and_ask(*arguments):
        seen.append(pool.submit(store_at, live, noon).result(timeout=30))
        return follow(*arguments)

    monkeypatch.setattr(pieces, "follow_fixes", follow_and_ask)
    with ThreadPoolExecutor(1) as pool:
        live.take("points", rows[rows.height // 2 :], "vans", noon)
    assert set(seen) == {before}

    monkeypatch.setattr(pieces, "follow_fixes", None)
    monkeypatch.setattr(ForecastTraffic, "_forecast", None)
    live.take("points", rows.tail(50).with_columns(pl.col("timestamp") + 280), "vans", noon + 290)
    assert before.latest(noon) < store_at(live, noon + 290).latest(noon + 290) == noon
    assert predictor.score(asked.with_columns(depart_at=noon + 290), live=live)["status"].eq("ok").any()
