import numpy as np
import polars as pl

from roadeta.live.log import HOUR_SLOTS, RowLog


def test_batches_of_any_size_are_held_once_each_in_the_order_of_their_coming():
    rng, log = np.random.default_rng(0), RowLog()
    hashes = rng.integers(1500, size=3000).astype(np.uint64)
    rows = pl.DataFrame({"hash": hashes, "slot": (hashes % (2 * HOUR_SLOTS)).astype(np.int64)})
    batches = np.split(np.arange(rows.height), np.sort(rng.integers(rows.height, size=60)))
    taken = sum(len(log.add(rows[batch])) for batch in batches)
    expected = rows.unique(maintain_order=True).sort(pl.col("slot") // HOUR_SLOTS, maintain_order=True)
    assert taken == sum(log.counts().values()) == expected.height
    assert log.between(3, 20).equals(expected.filter(pl.col("slot").is_between(3, 20)))
