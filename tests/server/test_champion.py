import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import polars as pl
import pytest

from roadeta.core.settings import Settings
from roadeta.inference.calibration import Method
from roadeta.registry import embedded
from roadeta.registry.folder import TRAINED, write_record
from roadeta.registry.models import model_folder
from roadeta.registry.tracking import start_run
from roadeta.registry.versions import open_registry
from roadeta.scoring.predictor import Predictor
from roadeta.server import state
from tests.server.conftest import as_json, eventually

QUICKLY = {"champion_poll_s": 0.02}


def register(model, folder):
    """Without MLflow's own files, which take seconds to write."""
    model.save(folder / "artifacts" / TRAINED)
    write_record(folder, {})
    with open_registry("fleet") as registry, start_run(registry, Settings(), "train") as run:
        registry.client.log_artifacts(run.id, str(folder), "model")
        registry.add(run.id, {"inputs": folder.name}, promote=False, beats=None, once=False)


@contextmanager
def under_load(client, query):
    """Yields the set of all that was answered meanwhile."""
    seen, done = set(), Event()

    def ask():
        while not done.wait(0.05):
            response = client.post("/eta", json=query)
            assert response.status_code == 200, response.text
            (eta,) = response.json()
            seen.add((response.headers["x-roadeta-version"], eta["model_version"], round(eta["eta_s"], 1)))

    with ThreadPoolExecutor() as pool:
        callers = [pool.submit(ask) for _ in range(2)]
        try:
            yield seen
        finally:
            done.set()
    for caller in callers:
        caller.result()


def test_no_request_fails_or_mixes_versions_whatever_the_registry_does(serve, trained, fixes, roadblock, tmp_path):
    models, (query, closure) = {"1": trained, "2": trained.answering_by(Method.HISTORY)}, roadblock
    for name, model in [*models.items(), ("3", trained)]:
        register(model, tmp_path / name)
    (model_folder("models:/fleet/3") / "artifacts" / TRAINED / "model.npz").write_text("damaged")
    client = serve(model="fleet", server=QUICKLY)
    client.sent("POST", "/live", as_json(fixes))
    client.sent("PUT", "/closures/parade", closure)

    with under_load(client, query) as seen:
        with open_registry("fleet") as registry:
            registry.promote(2)
        eventually(lambda: len(seen) > 1)
        with open_registry("fleet") as registry:
            registry.roll_back()
        eventually(lambda: client.metric("roadeta_model_info", version="1"))
        with open_registry("fleet") as registry:
            registry.promote(3)
        eventually(lambda: client.metric("roadeta_model_behind"))
        embedded.database().write_text("damaged")
        eventually(lambda: "The registry" in (client.server.service.upkeep.failures["champion"] or ""))
    assert client.sent("GET", "/ready")["version"] == "1"

    asked = {"queries": pl.DataFrame(query), "live": fixes, "closures": pl.DataFrame(closure)}
    expected = {name: round(Predictor(model).score(**asked)["eta_s"].item(), 1) for name, model in models.items()}
    assert expected["1"] != expected["2"]
    assert seen == {(name, name, eta_s) for name, eta_s in expected.items()}


def test_what_is_posted_while_a_version_warms_up_reaches_it(
    serve, trained, predictor, fixes, roadblock, tmp_path, monkeypatch
):
    trained.save(tmp_path / "model")
    client, (query, closure) = serve(model=tmp_path / "model", server=QUICKLY), roadblock
    service, hand_on = client.server.service, state.State._hand_on
    old, waiting = service.current.live, [as_json(fixes)]

    def post_meanwhile(*arguments):
        hand_on(*arguments)
        if waiting:
            client.sent("POST", "/live", waiting.pop())
            client.sent("PUT", "/closures/parade", closure)

    monkeypatch.setattr(state.State, "_hand_on", post_meanwhile)
    shutil.copy(tmp_path / "model" / "model.json", tmp_path / "again.json")
    (tmp_path / "again.json").replace(tmp_path / "model" / "model.json")
    eventually(lambda: service.current.live is not old)
    expected = predictor.score(pl.DataFrame(query), live=fixes, closures=pl.DataFrame(closure))["eta_s"].to_list()
    assert client.etas(query) == pytest.approx(expected, abs=0.01)
