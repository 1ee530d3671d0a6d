"""The one validated settings object. Its top-level keys are the names of the command line's flags."""

import os
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from roadeta.core.settings.cluster import ClusterSettings
from roadeta.core.settings.learning import GnnSettings, TrainingSettings
from roadeta.core.settings.matching import MatchSettings
from roadeta.core.settings.nightly import NightlySettings
from roadeta.core.settings.roads import RoadSettings
from roadeta.core.settings.routing import RoutingSettings
from roadeta.core.settings.section import Section


def _as_list(value: Any) -> Any:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


OneOrMany = BeforeValidator(_as_list)
Source = Any  # a file, folder, glob or s3:// URL, or a Polars, pandas or GeoPandas frame
Time = datetime | date | float | str


class Settings(Section):
    """Everything that a command can be told."""

    name: str = "roadeta"
    map: Source = None
    place: str | None = None
    bbox: tuple[float, float, float, float] | None = None
    points: Annotated[list[Source], OneOrMany] = []
    trips: Annotated[list[Source], OneOrMany] = []
    feed: Annotated[list[Source], OneOrMany] = []
    stops: Source = None
    attribute: Annotated[list[str], OneOrMany] = []
    """Column names in training; `COLUMN=VALUE` in scoring."""
    since: Time | None = None
    until: Time | None = None
    exclude: Annotated[list[date], OneOrMany] = []
    timezone: str | None = None
    promote: bool = False
    seed: int = 0

    columns: dict[str, str] | list[str] = {}
    sample_interval_s: float | None = Field(None, gt=0)

    model: str | Path | None = None
    queries: Source = None
    places: Source = None
    to: Source = None
    live: Annotated[list[Source], OneOrMany] = []
    as_of: Time | None = None
    lead: float | None = Field(None, ge=0)
    at: Time | None = None
    quantile: Annotated[list[Annotated[float, Field(gt=0, lt=1)]], OneOrMany] = []
    horizon: Annotated[list[Annotated[float, Field(ge=0)]], OneOrMany] = []
    level: Literal["segment", "supersegment"] = "segment"
    format: Literal["osrm"] | None = None
    turns_out: str | Path | None = None
    min_ok_share: float = Field(0.95, ge=0, le=1)
    out: str | Path | None = None
    report: str | Path | None = None

    ray: str | None = None
    workers: int = Field(1, ge=1)
    gpu: bool = False
    trials: int = Field(8, ge=1)

    roads: RoadSettings = RoadSettings()
    routing: RoutingSettings = RoutingSettings()
    matching: MatchSettings = MatchSettings()
    gnn: GnnSettings = GnnSettings()
    training: TrainingSettings = TrainingSettings()
    nightly: NightlySettings = NightlySettings()
    cluster: ClusterSettings = ClusterSettings()


def home() -> Path:
    """Where the MLflow store and the caches live."""
    return Path(os.environ.get("ROADETA_HOME") or ".roadeta").absolute()
