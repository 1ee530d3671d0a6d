"""Every command as a Python function, with its flags as keyword arguments.

A table is a path, a folder, a glob, an `s3://` URL, a Polars, pandas or GeoPandas frame, or a list of these. Each
function also takes `config` (a YAML file), `set` (a mapping such as `{"gnn.layer": "gcn"}`) and any setting by name.
Wrong input raises `InputError`. The summary that the command line prints goes to the `roadeta` logger, as a warning
where the command line would exit with 3.

Nothing heavy is imported until a function is called.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from roadeta.core.errors import InputError

if TYPE_CHECKING:
    import polars as pl

    from roadeta.core.outcome import Outcome
    from roadeta.core.settings import Source
    from roadeta.scoring.predictor import Predictor

Time = datetime | date | float | str | None
Location = str | Path | None
Names = str | Sequence[str] | None
Values = Mapping[str, object] | Names
Numbers = float | Sequence[float] | None


def demo(*, out: Location = None, **settings: Any) -> pl.DataFrame:
    """Simulate a town and a fleet in the folder `out`, train on them, and return the model's errors."""
    return _run("demo", locals())


def check(
    *,
    map: Source = None,
    points: Source = None,
    trips: Source = None,
    feed: Source = None,
    stops: Source = None,
    attribute: Names = None,
    timezone: str | None = None,
    **settings: Any,
) -> pl.DataFrame:
    """What was understood of the inputs of `train`, and what looks wrong: one row per finding."""
    return _run("check", locals())


def train(
    *,
    map: Source = None,
    points: Source = None,
    trips: Source = None,
    feed: Source = None,
    stops: Source = None,
    attribute: Names = None,
    name: str | None = None,
    since: Time = None,
    until: Time = None,
    timezone: str | None = None,
    promote: bool | None = None,
    ray: str | None = None,
    workers: int | None = None,
    gpu: bool | None = None,
    **settings: Any,
) -> pl.DataFrame:
    """Train a model, register it under `name`, and return its errors on the validation days."""
    return _run("train", locals())


def score(
    queries: Source = None,
    *,
    model: Location = None,
    live: Source = None,
    as_of: Time = None,
    lead: float | None = None,
    quantile: Numbers = None,
    closures: Source = None,
    geometry: bool | None = None,
    explain: Location = None,
    attribute: Values = None,
    out: Location = None,
    ray: str | None = None,
    **settings: Any,
) -> pl.DataFrame:
    """An ETA with its range for each query or stop, in order. To score often, `load` the model once."""
    return _run("score", locals())


def matrix(
    places: Source = None,
    *,
    to: Source = None,
    model: Location = None,
    at: Time | Sequence[Time] = None,
    live: Source = None,
    closures: Source = None,
    attribute: Values = None,
    out: Location = None,
    **settings: Any,
) -> pl.DataFrame:
    """The mean time and the distance from each place to each other, or to each of `to`, at each time in `at`."""
    return _run("matrix", locals())


def forecast(
    *,
    model: Location = None,
    at: Time = None,
    live: Source = None,
    closures: Source = None,
    horizon: Numbers = None,
    level: Literal["segment", "supersegment"] | None = None,
    format: Literal["osrm"] | None = None,
    attribute: Values = None,
    out: Location = None,
    **settings: Any,
) -> pl.DataFrame:
    """The time and speed of every road, `horizon` minutes after `at`."""
    return _run("forecast", locals())


def serve(
    *,
    model: Location = None,
    host: str | None = None,
    port: int | None = None,
    live: Source = None,
    closures: Source = None,
    attribute: Values = None,
    record: Location = None,
    clock: Time = None,
    **settings: Any,
) -> None:
    """Answer over HTTP, in our own protocol and in OSRM's, until the process gets SIGTERM or SIGINT."""
    _run("serve", locals())


def evaluate(
    *,
    model: Location = None,
    trips: Source = None,
    points: Source = None,
    feed: Source = None,
    live: Source = None,
    lead: float | None = None,
    compare: Names = None,
    report: Location = None,
    **settings: Any,
) -> pl.DataFrame:
    """A model's errors on data with known times, beside those of the baselines."""
    return _run("evaluate", locals())


def match(
    points: Source = None, *, map: Source = None, out: Location = None, ray: str | None = None, **settings: Any
) -> pl.DataFrame:
    """The segments that GPS points drove, with the time at each."""
    return _run("match", locals())


def network(
    map: Source = None,
    *,
    place: str | None = None,
    bbox: Sequence[float] | str | None = None,
    out: Location = None,
    **settings: Any,
) -> pl.DataFrame:
    """The segments of a map, or of roads downloaded for a `place` or a `bbox` (west, south, east, north)."""
    return _run("network", locals())


def retrain(config: Location = None, *, until: Time = None, compare: Names = None, **settings: Any) -> pl.DataFrame:
    """Train on the latest data, and promote the new version if it beats the champion."""
    return _run("retrain", locals())


def tune(config: Location = None, *, trials: int | None = None, **settings: Any) -> pl.DataFrame:
    """Search for better settings on Ray, and return the trials."""
    return _run("tune", locals())


def models(
    action: Literal["list", "promote", "rollback", "export"] = "list", *values: Any, **named: Any
) -> pl.DataFrame:
    """Manage the registered models, and return the versions concerned.

    The forms are `("list", name=None)`, `("promote", name, version)`, `("rollback", name)` and
    `("export", name, folder)`.
    """
    from roadeta.workflows.models import export, list_models, promote, rollback

    actions: dict[str, Callable[..., Outcome]] = {
        "list": list_models,
        "promote": promote,
        "rollback": rollback,
        "export": export,
    }
    if action not in actions:
        raise InputError(f"models has no action {action!r}. It has: {', '.join(actions)}.")
    return actions[action](*values, **named).logged()


def load(model: str | Path) -> Predictor:
    """A warm `Predictor`, for a registered name, a `models:/` URI or an exported folder."""
    from roadeta.registry.models import load_model
    from roadeta.scoring.predictor import Predictor

    return Predictor(load_model(model))


def workflow(command: str) -> Any:
    """The function that carries out a command."""
    return getattr(import_module(f"roadeta.workflows.{command}"), command)


def _run(command: str, arguments: dict[str, Any]) -> pl.DataFrame:
    from roadeta.tables.guard import guarded_settings

    others = arguments.pop("settings")
    return workflow(command)(guarded_settings(command, **arguments, **others)).logged()
