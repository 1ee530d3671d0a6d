import polars as pl

from roadeta.core.settings import Settings
from roadeta.workflows.evaluate import evaluate


def test_a_faulty_live_source_is_left_out_and_needs_attention(trained, town, tmp_path):
    trained.save(tmp_path)
    trips = pl.read_parquet(town.test_trips)
    doubled = trips.with_columns(pl.col("duration_s") * 2)
    outcome = evaluate(Settings(model=tmp_path, trips=trips.gather_every(5), live=doubled))
    assert outcome.needs_attention and "twice as slow" in " ".join(outcome.notes)
    assert abs(outcome.frame.filter(method="model")["bias_pct"].item()) < 15
