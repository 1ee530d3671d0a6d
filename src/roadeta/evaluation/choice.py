"""Gives each kind of question to the method that answered it best."""

import numpy as np
import polars as pl

from roadeta.core.arrays import Array
from roadeta.core.metrics import paired_bootstrap
from roadeta.evaluation.assessment import MODEL, SHARED_TRAFFIC_S
from roadeta.inference.calibration import Kind, Method

# The model's rows, as it would answer by each method.
CANDIDATES = {Method.LEARNED: MODEL, Method.SUM: "model by the sum", Method.HISTORY: "model by history"}
FEWEST_ROWS = 20
CONFIDENCE = 0.68  # another method takes over if it is better by more than one standard error


def choose_methods(answers: pl.DataFrame) -> tuple[Array, pl.DataFrame]:
    """[kinds]: the best method; and the answers, with that method's as the model's."""
    methods = np.full(len(Kind), Method.LEARNED)
    for kind in Kind:
        rows = answers.filter(pl.col("horizon").is_null(), asked_as=kind)
        error_s = (pl.col("eta_s") - pl.col("duration_s")).abs()
        errors = [rows.filter(method=name).select(error_s).to_series().to_numpy() for name in CANDIDATES.values()]
        if len(errors[Method.LEARNED]) >= FEWEST_ROWS:
            best = min(Method, key=lambda method: errors[method].mean())
            groups = rows.filter(method=MODEL)["start_at"].to_numpy() // SHARED_TRAFFIC_S
            if paired_bootstrap(errors[Method.LEARNED], errors[best], groups=groups, confidence=CONFIDENCE).low > 0:
                methods[kind] = best
    is_candidate = pl.col("method").is_in(list(CANDIDATES.values()))
    chosen = pl.col("asked_as").replace_strict({int(kind): CANDIDATES[methods[kind]] for kind in Kind})
    kept = answers.filter(~is_candidate | (pl.col("method") == chosen))
    return methods, kept.with_columns(method=pl.when(is_candidate).then(pl.lit(MODEL)).otherwise("method"))
