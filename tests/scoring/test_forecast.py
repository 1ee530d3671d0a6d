import geopandas
import numpy as np
import polars as pl
import pytest

from roadeta.core.errors import InputError

MORNING = "2024-06-07 08:00"


def test_each_segment_has_a_time_and_a_matching_speed_at_each_horizon(predictor, trained):
    table = predictor.forecast(at=MORNING, horizon=[30, 0])
    count = trained.network.segment_count
    assert table.select("horizon_min", "segment_id").rows() == [(m, s) for m in (0, 30) for s in range(count)]
    assert table["at"].dt.to_string("%H:%M").unique().sort().to_list() == ["08:00", "08:30"]
    np.testing.assert_allclose(table["speed_kmh"] / 3.6 * table["travel_time_s"], table["length_m"])


def test_busy_roads_are_forecast_near_their_true_times(predictor, trained, town):
    table = predictor.forecast(at=MORNING)
    true_s, busy = town.segment_times(trained.network, town.test_start + 8 * 3600), trained.coverage > 50
    error = np.abs(table["travel_time_s"].to_numpy() / true_s - 1)[busy]
    assert np.median(error) < min(0.2, np.median(np.abs(trained.network.free_flow_s / true_s - 1)[busy]))


def test_a_supersegment_takes_as_long_as_its_segments(predictor):
    segments = predictor.forecast(at=MORNING).group_by("supersegment_id").agg(pl.col("travel_time_s").sum())
    chains = predictor.forecast(at=MORNING, level="supersegment")
    np.testing.assert_allclose(chains["travel_time_s"], segments.sort("supersegment_id")["travel_time_s"])


def test_live_data_counts_up_to_the_time_asked_and_fades_with_the_horizon(predictor, town):
    def seconds(**live):
        return predictor.forecast(at=MORNING, horizon=[0, 600], **live)["travel_time_s"].to_numpy().reshape(2, -1)

    usual, live = seconds(), seconds(live=town.live)
    assert not np.allclose(live[0], usual[0]) and np.array_equal(live[1], usual[1])
    earlier = pl.read_parquet(town.live).filter(pl.col("timestamp").dt.epoch("s") <= town.test_start + 8 * 3600)
    np.testing.assert_allclose(seconds(live=earlier), live, atol=0.01)


@pytest.mark.parametrize("level", ["segment", "supersegment"])
@pytest.mark.parametrize("ending", ["gpkg", "geojson"])
def test_a_map_layer_draws_each_road_at_its_length(predictor, tmp_path, level, ending):
    table = predictor.forecast(at=MORNING, horizon=[0, 15], level=level, out=tmp_path / f"roads.{ending}")
    layer = geopandas.read_file(tmp_path / f"roads.{ending}")
    np.testing.assert_allclose(layer["speed_kmh"], table["speed_kmh"])
    np.testing.assert_allclose(layer.to_crs(layer.estimate_utm_crs()).length, table["length_m"], rtol=0.01)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"at": None}, "--at"),
        ({"out": "roads.shp"}, "format"),
        ({"turns_out": "turns.csv"}, "--format osrm"),
        ({"format": "osrm", "horizon": [0, 5]}, "one --horizon"),
        ({"horizon": 1e12}, "in minutes"),
    ],
)
def test_settings_that_cannot_be_met_are_refused(predictor, flags, message):
    with pytest.raises(InputError, match=message):
        predictor.forecast(**{"at": MORNING} | flags)
