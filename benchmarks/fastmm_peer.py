"""fastmm, the fastest open map matcher that we know of, as a peer. It gets our network and projection."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.harness import cost_of, required
from roadeta.core.arrays import pointers
from roadeta.roads.network import Network


class Options(NamedTuple):
    candidates: int
    radius_m: float
    gps_error_m: float
    reverse_tolerance_m: float


class Answer(NamedTuple):
    found: pl.DataFrame  # `option`, `trace` and `segment`
    prepare_s: float  # building the network and its table of shortest paths
    match_s: float  # the calls to `match` alone, without making their input or reading their results


def match(network: Network, traces: Sequence[pl.DataFrame], options: Sequence[Options], bound_m: float) -> Answer:
    """Match each trace with each of the options, using a table of the shortest paths up to `bound_m`."""
    python = required("ROADETA_FASTMM_PYTHON", "a Python that has fastmm and numpy")
    fixes = pl.concat(traces)
    x, y = network.project(fixes["lat"].to_numpy(), fixes["lon"].to_numpy())
    with tempfile.TemporaryDirectory() as folder:
        asked, answered = Path(folder, "asked.npz"), Path(folder, "answered.npz")
        np.savez(
            asked,
            tail=network.tail,
            head=network.head,
            shape_ptr=network.shape_ptr,
            shape=np.column_stack([network.shape_x, network.shape_y]),
            ptr=pointers(np.array([trace.height for trace in traces])),
            fixes=np.column_stack([x, y, fixes["timestamp"].to_numpy()]),
            options=np.array(options),
            bound_m=bound_m,
        )
        cost_of(python, Path(__file__).with_name("fastmm_worker.py"), asked, answered)
        with np.load(answered) as answer:
            found = pl.DataFrame(answer["found"], dict.fromkeys(("option", "trace", "segment"), pl.Int64), orient="row")
            return Answer(found, float(answer["prepare_s"]), float(answer["match_s"]))
