"""Wraps a trained model as an MLflow model that loads where roadeta is not installed."""

from datetime import date, datetime, timedelta
from importlib import metadata
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from mlflow import pyfunc
from packaging.requirements import Requirement
from packaging.version import Version

from roadeta.core.observations import ENDS
from roadeta.core.scratch import scratch_folder
from roadeta.inference.trained import TrainedModel
from roadeta.registry.folder import FORMAT, TRAINED, read_model, write_record
from roadeta.registry.signature import LISTED, signature

_PACKAGE = Path(__file__).parents[1]
_NOT_FOR_SCORING = {"citiespy", "jinja2", "osmium", "osmnx", "ray", "rich", "typer", "tzfpy", "xlsxwriter"}
_NOT_FOR_SCORING |= {"httptools", "orjson", "prometheus-client", "uvicorn", "uvloop"}


def write_package(model: TrainedModel, fingerprints: dict[date, str], folder: Path) -> None:
    """Write the folder that is registered, and check that it loads.

    It carries roadeta's code instead of requiring it: roadeta is not on PyPI, where anyone could take the name.
    """
    with scratch_folder(folder.parent) as scratch:
        trained = scratch / TRAINED
        model.save(trained)
        pyfunc.save_model(
            folder,
            python_model=_PACKAGE / "registry" / "served.py",
            artifacts={TRAINED: str(trained)},
            code_paths=[str(_PACKAGE)],
            signature=signature(model.attributes),
            input_example=example_queries(model),
            pip_requirements=requirements(),
            model_config=dict.fromkeys(LISTED),
            metadata={"roadeta_format": FORMAT},
        )
    write_record(folder, fingerprints)
    read_model(folder)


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
