"""The folder of a registered or exported model: an MLflow model around the files of a `TrainedModel`."""

import json
from datetime import date
from pathlib import Path

from roadeta.core.errors import InputError
from roadeta.inference.trained import TrainedModel

FORMAT = 1  # of this layout; the trained model's own files carry their own version
TRAINED = "trained"  # the MLflow artifact that holds the `TrainedModel`
RECORD_FILE = "roadeta.json"
VERSION_FILE = "version.txt"  # added last, since a version has no number until its files are uploaded


def write_record(folder: Path, fingerprints: dict[date, str]) -> None:
    """Record the layout's version, and the days that were used to train and test the model."""
    days = {day.isoformat(): fingerprint for day, fingerprint in fingerprints.items()}
    (folder / RECORD_FILE).write_text(json.dumps({"format": FORMAT, "days": days}, indent=1))


def read_fingerprints(folder: Path) -> dict[date, str]:
    """The fingerprint of each day that was used to train and test the model."""
    record = json.loads((folder / RECORD_FILE).read_text())
    if record["format"] != FORMAT:
        raise InputError(
            f"The model in {folder} has format {record['format']}, and this roadeta reads format {FORMAT}."
            " Use the release that trained it, or train again."
        )
    return {date.fromisoformat(day): fingerprint for day, fingerprint in record["days"].items()}


def read_model(folder: Path) -> TrainedModel:
    """Load a model from its data alone: none of the code in the folder is run."""
    if not (folder / RECORD_FILE).exists():
        return TrainedModel.load(folder)
    read_fingerprints(folder)
    model = TrainedModel.load(folder / "artifacts" / TRAINED)
    if (folder / VERSION_FILE).exists():
        model.version = (folder / VERSION_FILE).read_text()
    return model
