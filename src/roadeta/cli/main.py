"""The `roadeta` command. Each function names a command's flags, and hands them on as they are."""

import os
from typing import Annotated

import typer

from roadeta.cli import models
from roadeta.cli import options as flag
from roadeta.cli.running import run_command, stop_cleanly_on_signals

# How long torch's threads spin before they sleep. Beside one busy process on two cores, a training step takes half as
# long as with OpenMP's 300,000; with fewer than this it slows on an idle machine.
SPIN_COUNT = "1000"

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(models.app, name="models")


def main() -> None:
    os.environ.setdefault("GOMP_SPINCOUNT", SPIN_COUNT)  # torch reads it on import
    stop_cleanly_on_signals()
    app(prog_name="roadeta")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"roadeta {version('roadeta')}")
        raise typer.Exit


@app.callback()
def roadeta(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    """ETAs from a graph neural network, trained on a map and your fleet's own data. Start with `roadeta demo`.

    F is a file, a folder, a glob or an s3:// URL. Models and caches live in ./.roadeta, or in ROADETA_HOME.
    """


@app.command()
def demo(out: flag.OutFolder = None, config: flag.Config = None, set: flag.Set = None) -> None:
    """Simulate a town and a fleet, train on them, and write a report."""
    run_command("demo", locals())


@app.command()
def check(
    map: flag.Map = None,
    points: flag.Points = None,
    trips: flag.Trips = None,
    feed: flag.Feed = None,
    stops: flag.Stops = None,
    attribute: flag.AttributeColumns = None,
    name: Annotated[str | None, typer.Option(hidden=True)] = None,  # so that a `train` line can be checked as it is
    since: flag.Since = None,
    until: flag.Until = None,
    timezone: flag.Timezone = None,
    config: flag.Config = None,
    set: flag.Set = None,
) -> None:
    """Say what was understood of the inputs of train, and what looks wrong."""
    run_command("check", locals())


@app.command()
def train(
    map: flag.Map = None,
    points: flag.Points = None,
    trips: flag.Trips = None,
    feed: flag.Feed = None,
    stops: flag.Stops = None,
    attribute: flag.AttributeColumns = None,
    name: flag.Name = None,
    since: flag.Since = None,
    until: flag.Until = None,
    timezone: flag.Timezone = None,
    promote: flag.Promote = None,
    report: flag.Report = None,
    ray: flag.Ray = None,
    workers: flag.Workers = None,
    gpu: flag.Gpu = None,
    config: flag.Config = None,
    set: flag.Set = None,
) -> None:
    """Train a model on GPS logs, trip logs or a feed, and register it."""
    run_command("train", locals())


@app.command()
def score(
    queries: flag.Queries = None,
    model: flag.Model = None,
    live: flag.Live = None,
    as_of: flag.AsOf = None,
    lead: flag.Lead = None,
    quantile: flag.Quantile = None,
    closures: flag.Closures = None,
    geometry: flag.Geometry = None,
    explain: flag.Explain = None,
    attribute: flag.AttributeValues = None,
    timezone: flag.Timezone = None,
    out: flag.Out = None,
    ray: flag.Ray = None,
    workers: flag.Workers = None,
    config: flag.Config = None,
    set: flag.Set = None,
) -> None:
    """Give each query, or each stop of a route, an ETA and a range."""
    run_command("score", locals(), needs_out=True, keep_frame=False)


@app.command()
def matrix(
    places: flag.Places = None,
    to: flag.To = None,
    model: flag.Model = None,
    at: flag.Times = None,
    live: flag.Live = None,
    as_of: flag.AsOf = None,
    closures: flag.Closures = None,
    attribute: flag.AttributeValues = None,
    timezone: flag.Timezone = None,
    out: flag.Out = None,
    config: flag.Config = None,
    set: flag.Set = None,
) -> None:
    """Give the mean travel time between every pair of places."""
    run_command("matrix", locals(), needs_out=True)


@app.command()
def forecast(
    model: flag.Model = None,
    at: flag.At = None,
    live: flag.Live = None,
    closures: flag.Closures = None,
    horizon: flag.Horizon = None,
    level: flag.Level = None,
    format: flag.Format = None,
    attribute: flag.AttributeValues = None,
    timezone: flag.Timezone = None,
    out: flag.Out = None,
    turns_out: flag.TurnsOut = None,
    config: flag.Config = None,
    set: flag.Set = None,
) -> None:
    """Give the time and speed of every road, as a table, a map layer or an OSRM speed file."""
    run_command("forecast", locals(), needs_out=True)


@app.command()
def serve(
    model: flag.Model = None,
    host: flag.Host = None,
    port: flag.Port = None,
    live: flag.Live = None,
    closures: flag.Closures = None,
    attribute: flag.AttributeValues = None,
    record: flag.Record = None,
    clock: flag.Clock = None,
    timezone: flag.Timezone = None,
    config: flag.Config = None,
    set: flag.Set = None,
) -> None:
    """Give live ETAs over HTTP, also in OSRM's protocol."""
    run_command("serve", locals(), shows_progress=False)


@app.command()
def evaluate(
    model: flag.Model = None,
    trips: flag.Trips = None,
    points: flag.Points = None,
    feed: flag.Feed = None,
    stops: flag.Stops = None,
    live: flag.Live = None,
    lead: flag.Lead = None,
    compare: flag.Compare = None,
    attribute: flag.AttributeValues = None,
    since: flag.Since = None,
    until: flag.Until = None,
    timezone: flag.Timezone = None,
    report: flag.Report = None,
    config: flag.Config = None,
    set: flag.Set = None,
) -> None:
    """Measure a model's errors on data with known times, beside the baselines."""
    run_command("evaluate", locals())


@app.command()
def match(
    points: flag.PointsArgument = None,
    map: flag.Map = None,
    timezone: flag.Timezone = None,
    out: flag.Out = None,
    ray: flag.Ray = None,
    workers: flag.Workers = None,
    config: flag.Config = None,
    set: flag.Set = None,
) -> None:
    """Match GPS points to the segments that they drove."""
    run_command("match", locals(), needs_out=True)


@app.command()
def network(
    map: flag.MapArgument = None,
    place: flag.Place = None,
    bbox: flag.Bbox = None,
    out: flag.Out = None,
    config: flag.Config = None,
    set: flag.Set = None,
) -> None:
    """Write the segments and turns of a map as a GeoPackage."""
    run_command("network", locals(), needs_out=True)


@app.command()
def retrain(
    until: flag.Until = None,
    compare: flag.Compare = None,
    ray: flag.Ray = None,
    workers: flag.Workers = None,
    gpu: flag.Gpu = None,
    config: flag.Config = None,
    set: flag.Set = None,
) -> None:
    """Train on the latest data, and promote the new version if it beats the champion."""
    run_command("retrain", locals())


@app.command()
def tune(
    trials: flag.Trials = None,
    out: flag.OutConfig = None,
    ray: flag.Ray = None,
    workers: flag.Workers = None,
    gpu: flag.Gpu = None,
    config: flag.Config = None,
    set: flag.Set = None,
) -> None:
    """Search for better settings with Ray Tune."""
    run_command("tune", locals())
