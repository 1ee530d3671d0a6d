"""The one validated settings object. Its top-level keys are the names of the command line's flags."""

import os
from datetime import date, datetime
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from roadeta.core.settings.calendar import CalendarSettings, Zone
from roadeta.core.settings.cluster import ClusterSettings
from roadeta.core.settings.learning import GnnSettings, TrainingSettings
from roadeta.core.settings.matching import MatchSettings
from roadeta.core.settings.nightly import NightlySettings
from roadeta.core.settings.roads import RoadSettings
from roadeta.core.settings.routing import RoutingSettings
from roadeta.core.settings.section import OneOrMany, Section, as_list
from roadeta.core.settings.server import ServerSettings

# The settings that name files to read, and to write.
INPUTS = ("map", "points", "trips", "feed", "stops", "queries", "places", "to", "live", "closures")
OUTPUTS = ("out", "turns_out", "report", "explain")


def _split_at_commas(value: Any) -> Any:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


def _attribute_pairs(value: Any) -> Any:
    return [f"{name}={given}" for name, given in value.items()] if isinstance(value, dict) else as_list(value)


def _one_if_alone(value: Any) -> Any:
    return value[0] if isinstance(value, list | tuple) and len(value) == 1 else value


def _known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError("it is not a text encoding such as utf-8 or cp1252") from None
    return name


def _shared(section: type[Section]) -> Any:
    """A section's defaults are immutable, so one instance serves everywhere. Pydantic would copy it each time."""
    return Field(default_factory=cache(section))


CommaSeparated = BeforeValidator(_split_at_commas)
Source = Any  # a file, folder, glob or s3:// URL, or a Polars, pandas or GeoPandas frame
Time = datetime | date | float | str


class Settings(Section):
    """Everything that a command can be told."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str = Field("roadeta", min_length=1)
    """The name under which a trained model is registered."""
    map: Source = None
    """The roads: an OSM extract, an osmnx GraphML file, or a table of links."""
    place: str | None = None
    """A place whose roads to download, in place of `map`."""
    bbox: Annotated[tuple[float, float, float, float] | None, CommaSeparated] = None
    """West, south, east and north, in degrees, of roads to download."""
    points: Annotated[list[Source], OneOrMany] = []
    """GPS logs."""
    trips: Annotated[list[Source], OneOrMany] = []
    """Trip logs."""
    feed: Annotated[list[Source], OneOrMany] = []
    """Travel times or speeds by link."""
    stops: Source = None
    """Times at which vehicles were stopped for work, not by traffic."""
    attribute: Annotated[list[str], BeforeValidator(_attribute_pairs)] = []
    """Column names in training; `COLUMN=VALUE` in scoring."""
    since: Time | None = None
    """Use no data from before this time. A date means its local midnight."""
    until: Time | None = None
    """Use no data from this time on. A date means its local midnight."""
    exclude: Annotated[list[date], OneOrMany] = []
    """Local days to leave out."""
    timezone: Zone | None = None
    """The zone in which to read times that have no offset, and to write times. The default is the map's."""
    promote: bool = False
    """Make the new version the champion."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Fixes all randomness."""

    columns: Annotated[dict[str, str] | list[str], CommaSeparated] = {}
    """Your names for our columns, as `{lat: Breite}`; or a list that names the columns of files with no header."""
    date_order: Literal["day_first", "month_first", "year_first"] | None = None
    """How to read `01/02/2024` or `24-06-11`, where no other date settles it."""
    decimal: Literal["point", "comma"] | None = None
    """How to read `1,234` and `1.234`, where no other number settles it."""
    encoding: Annotated[str, AfterValidator(_known_encoding)] = "utf-8"
    """The encoding of text files that have no byte-order mark."""
    sheet: Annotated[list[str], OneOrMany] = []
    """The sheet of a workbook, layer of a GeoPackage or list in JSON to read, where several have the right columns."""
    sample_interval_s: float | None = Field(None, gt=0)
    """The seconds between positions, where one cell holds a whole trace."""

    model: str | Path | None = None
    """A registered name, a `models:/` URI, or an exported folder."""
    queries: Source = None
    """The queries, or the stops of multi-stop routes, to score."""
    places: Source = None
    """The origins of a matrix."""
    to: Source = None
    """The destinations of a matrix, if they are not its origins."""
    live: Annotated[list[Source], OneOrMany] = []
    """Recent points, trips or feed rows."""
    as_of: Time | None = None
    """Use only live data known by this time."""
    lead: float | None = Field(None, ge=0)
    """Predict this many minutes before each departure."""
    at: Annotated[Time | list[Time] | None, BeforeValidator(_one_if_alone)] = None
    """The time of a forecast, or the times of a matrix."""
    closures: Source = None
    """Roads that are shut or slowed for a period."""
    geometry: bool = False
    """Add the path that was timed to each ETA."""
    explain: str | Path | None = None
    """Where to write the parts of each ETA, street by street."""
    quantile: Annotated[list[Annotated[float, Field(gt=0, lt=1)]], OneOrMany] = []
    """Quantiles to add to the ETAs, such as 0.95. An `arrive_by` meets the highest."""
    horizon: Annotated[list[Annotated[float, Field(ge=0)]], OneOrMany] = []
    """Minutes after `at` to forecast."""
    level: Literal["segment", "supersegment"] = "segment"
    """What each row of a forecast covers."""
    format: Literal["osrm"] | None = None
    """Write a forecast as an OSRM speed file."""
    turns_out: str | Path | None = None
    """Where to write an OSRM turn file too."""
    min_ok_share: float = Field(0.95, ge=0, le=1)
    """`score` and `matrix` exit with 3 if they answer a smaller share of their rows."""
    out: str | Path | None = None
    """Where to write the result. The ending picks the format."""
    compare: Annotated[list[str], OneOrMany] = []
    """Columns of the trip log that hold your own ETAs, as seconds or arrival times, to set beside the model's."""
    report: str | Path | None = None
    """Where to write the HTML report."""

    host: str = Field("127.0.0.1", min_length=1)
    """The address that `serve` listens on. Any but loopback needs `ROADETA_TOKEN` or `server.trusted_network`."""
    port: int = Field(5000, ge=0, le=65_535)
    """The port that `serve` listens on. With 0 it takes any that is free."""
    record: str | Path | None = None
    """The folder in which `serve` keeps posted rows, closures and the ETAs that it gave."""
    clock: Time | None = None
    """The time at which the "now" of `serve` starts, for replays."""

    ray: str | None = None
    """`local`, or the address of a Ray cluster to run on."""
    workers: int = Field(1, ge=1)
    """How many Ray workers train, match, score or run trials."""
    gpu: bool = False
    """Train on GPUs."""
    trials: int = Field(8, ge=1)
    """How many settings `tune` tries."""

    calendar: CalendarSettings = _shared(CalendarSettings)
    roads: RoadSettings = _shared(RoadSettings)
    routing: RoutingSettings = _shared(RoutingSettings)
    matching: MatchSettings = _shared(MatchSettings)
    gnn: GnnSettings = _shared(GnnSettings)
    training: TrainingSettings = _shared(TrainingSettings)
    nightly: NightlySettings = _shared(NightlySettings)
    cluster: ClusterSettings = _shared(ClusterSettings)
    server: ServerSettings = _shared(ServerSettings)


SECTIONS: dict[str, type[Section]] = {
    name: field.annotation
    for name, field in Settings.model_fields.items()
    if isinstance(field.annotation, type) and issubclass(field.annotation, Section)
}


def home() -> Path:
    """Where the MLflow store and the caches live."""
    return Path(os.environ.get("ROADETA_HOME") or ".roadeta").expanduser().absolute()
