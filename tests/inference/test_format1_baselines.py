import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from roadeta.core.calendar import Calendar
from roadeta.core.settings import Settings
from roadeta.evaluation.baselines import Baselines
from roadeta.evaluation.cases import as_trips, cases_of, live_of
from roadeta.inference.format1_baselines import migrate_baselines
from roadeta.inference.observations import Attributes
from roadeta.roads.network import Network
from roadeta.roads.routing.router import Router
from roadeta.workflows.observe import observe_days

FIXTURE = Path(__file__).parents[1] / "fixtures/format1"
TRAINED = FIXTURE / "model/artifacts/trained"
RELEASED_MAE_S = {"speed_limits": 10.427, "history": 5.501, "history_live": 3.199, "trees": 4.163}


def test_they_err_as_much_as_in_the_release():
    facts, network = json.loads((TRAINED / "model.json").read_text()), Network.load(TRAINED / "network")
    with np.load(TRAINED / "model.npz") as saved:
        arrays = {name.removeprefix("baselines/"): saved[name] for name in saved if name.startswith("baselines/")}
    codes = Attributes(facts["attributes"], facts["default_attributes"])
    planning = SimpleNamespace(calendar=Calendar(**facts["calendar"]))
    model = SimpleNamespace(network=network, planning=planning, codes=codes, encode_attributes=codes.encode)
    baselines = Baselines.from_arrays(model, migrate_baselines(arrays, network))

    logs = {"points": FIXTURE / "live_points.parquet", "feed": FIXTURE / "live_feed.parquet"}
    router = Router.load(TRAINED / "network", network)
    days, _ = observe_days(Settings(**logs, attribute=list(codes.values)), network, router)
    cases = pl.concat(map(cases_of, days)).collect()
    trips, evidence = as_trips(cases, model), baselines.evidence(live_of(days).collect())
    for name, baseline in baselines.estimators.items():
        error_s = baseline.route_times(trips, evidence).quantile(0.5) - cases["duration_s"].to_numpy()
        assert np.abs(error_s).mean() == pytest.approx(RELEASED_MAE_S[name], rel=0.01)
