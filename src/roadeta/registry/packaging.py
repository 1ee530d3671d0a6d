"""Wraps a trained model as an MLflow model that loads where roadeta is not installed."""

from datetime import date, datetime, timedelta
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from mlflow import pyfunc
from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, ColSpec, DataType, Schema
from packaging.requirements import Requirement
from packaging.version import Version

from roadeta.core.observations import ENDS
from roadeta.inference.trained import TrainedModel
from roadeta.registry.folder import FORMAT, TRAINED, read_model, write_record

_PACKAGE = Path(__file__).parents[1]
_NOT_FOR_SCORING = {"citiespy", "jinja2", "osmium", "osmnx", "ray", "rich", "typer", "tzfpy", "xlsxwriter"}

_COORDINATES = (*ENDS, "lat", "lon")
# MLflow drops the columns that a signature lacks, and its own types refuse zoned times, and ids that are numbers.
_UNTYPED = (
    *("id", "depart_at", "arrive_by", "as_of", "nodes", "links", "polyline", "geometry"),
    *("route_id", "sequence", "service_s", "not_before", "travel_s"),
    *("en_route", "heading", "vehicle_id"),
)
_OUTPUTS: dict[str, AnyType | DataType] = {
    "id": AnyType(),
    "status": DataType.string,
    **dict.fromkeys(("eta_s", "mean_s", "p10_s", "p90_s"), DataType.double),
    **dict.fromkeys(("depart_at", "arrive_at", "as_of"), DataType.datetime),
    **dict.fromkeys(("distance_m", "snap_m"), DataType.double),
    **dict.fromkeys(("notes", "model_version"), DataType.string),
}


def write_package(model: TrainedModel, fingerprints: dict[date, str], folder: Path) -> None:
    """Write the folder that is registered, and check that it loads.

    It carries roadeta's code instead of requiring it: roadeta is not on PyPI, where anyone could take the name.
    """
    with TemporaryDirectory(dir=folder.parent) as scratch:
        trained = Path(scratch, TRAINED)
        model.save(trained)
        pyfunc.save_model(
            folder,
            python_model=_PACKAGE / "registry" / "served.py",
            artifacts={TRAINED: str(trained)},
            code_paths=[str(_PACKAGE)],
            signature=signature(model),
            input_example=example_queries(model),
            pip_requirements=requirements(),
            model_config={"live": []},
            metadata={"roadeta_format": FORMAT},
        )
    write_record(folder, fingerprints)
    read_model(folder)


def signature(model: TrainedModel) -> ModelSignature:
    """Every column that a query may have, each optional since a route has several forms."""
    columns = dict.fromkeys((*_UNTYPED, *model.attributes), AnyType()) | dict.fromkeys(_COORDINATES, DataType.double)
    return ModelSignature(
        Schema([ColSpec(kind, name, required=False) for name, kind in columns.items()]),
        Schema([ColSpec(kind, name, required=False) for name, kind in _OUTPUTS.items()]),
    )


def example_queries(model: TrainedModel) -> pd.DataFrame:
    """Two made-up queries, between the middles of the map's longest open roads. No real trip goes into a model."""
    network = model.network
    longest = np.argsort(np.where(network.closed | network.end_only, 0, -network.length_m), kind="stable")
    lat, lon = network.locate(np.resize(longest[:16], 16)[::4], 0.5)
    noon = datetime.fromtimestamp(model.seen_until, ZoneInfo(model.zone)).replace(hour=12, minute=0, second=0)
    return pd.DataFrame(
        {
            "id": [1, 2],
            **dict(zip(ENDS, (lat[:2], lon[:2], lat[2:], lon[2:]), strict=True)),
            "depart_at": (noon + timedelta(days=1)).isoformat(timespec="seconds"),
            **{name: next(iter(values), None) for name, values in model.attributes.items()},
        }
    )


def requirements() -> list[str]:
    """The libraries that scoring needs, at their installed versions less a local label such as `+cpu`."""
    declared = [Requirement(line) for line in metadata.requires("roadeta") or []]
    needed = [need.name for need in declared if not need.marker and need.name not in _NOT_FOR_SCORING]
    return [f"{name}=={Version(metadata.version(name)).public}" for name in needed]
