"""Long routes with known times, made from a feed of single links."""

import numpy as np
import polars as pl

from roadeta.core.calendar import SLOT_S
from roadeta.core.observations import OBSERVATION
from roadeta.matching.frames import sample_rows
from roadeta.roads.network import Network

# Drives through a feed start at this share of its rows, and each is kept at about this many of its lengths.
CHAIN_SHARE, CHAIN_CUTS, CHAIN_SEGMENTS = 0.02, 3, 40


def drive_through(feed: pl.DataFrame, network: Network, rng: np.random.Generator) -> pl.DataFrame:
    """Random drives through a feed's reports, each link timed by its report for the slot in which it is reached.

    They teach long routes, and that turns add nothing.
    """
    whole = (pl.col("segments").list.len() == 1) & (pl.col("end_fraction") - pl.col("start_fraction") > 0.99)
    slot = (pl.col("start_at") // SLOT_S).alias("slot")
    links = feed.filter(whole).select(slot, segment=pl.col("segments").list.first(), more_s="duration_s")
    links = links.unique(["slot", "segment"], keep="first", maintain_order=True)
    walks, finished = sample_rows(feed.filter(whole), CHAIN_SHARE, rng), [feed.clear()]
    straight_first = np.lexsort((np.abs(network.turn_angle), network.turn_is_u, network.turn_from))
    choices = np.bincount(network.turn_from, ~network.turn_is_u, network.segment_count)
    for length in range(2, CHAIN_SEGMENTS + 1 if network.turn_count else 0):
        at = walks["segments"].list.last().to_numpy()
        turn = network.turn_ptr[at] + (rng.random(len(at)) ** 2 * choices[at]).astype(int)
        walks = (
            walks.with_columns(
                segment=network.turn_to[straight_first[np.minimum(turn, network.turn_count - 1)]],
                slot=(pl.col("start_at") + pl.col("duration_s")) // SLOT_S,
            )
            .filter(choices[at] > 0)
            .join(links, on=["slot", "segment"], maintain_order="left")
            .with_columns(pl.concat_list("segments", "segment"), pl.col("duration_s") + pl.col("more_s"))
            .select(feed.columns)
        )
        if walks.is_empty():
            break
        finished.append(sample_rows(walks, CHAIN_CUTS / (length + CHAIN_SEGMENTS / 3), rng))
    return pl.concat(finished).cast({"duration_s": OBSERVATION["duration_s"]})
