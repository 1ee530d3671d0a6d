"""ETAs from a graph neural network, trained on an OpenStreetMap map and a fleet's own data."""

from roadeta.api import (
    check,
    demo,
    evaluate,
    forecast,
    load,
    match,
    matrix,
    models,
    network,
    retrain,
    score,
    serve,
    train,
    tune,
)
from roadeta.core.errors import InputError, RoadetaError

__all__ = [
    "InputError",
    "RoadetaError",
    "check",
    "demo",
    "evaluate",
    "forecast",
    "load",
    "match",
    "matrix",
    "models",
    "network",
    "retrain",
    "score",
    "serve",
    "train",
    "tune",
]
