"""The settings that each command uses. Any other is refused, unless it comes from a config, which commands share."""

from collections.abc import Mapping
from typing import Any

from roadeta.core.errors import InputError
from roadeta.core.settings import SECTIONS

READING = "timezone columns date_order decimal encoding sheet sample_interval_s"
_MAP = f"map place bbox roads calendar {READING}"
_DATA = "points trips feed stops attribute since until exclude"
_RAY = "ray workers cluster.cpus_per_worker cluster.autoscaling cluster.retries"
_LEARNING = "seed routing matching gnn training"
_TRAINING = f"{_MAP} {_DATA} {_RAY} {_LEARNING} name nightly gpu cluster.mixed_precision cluster.checkpoints"
_ASKING = f"{READING} model live as_of lead attribute out"

# A section's name stands for all of its keys.
_TABLE = {
    "demo": f"{_LEARNING} roads out",
    "check": f"{_TRAINING} promote report",  # so that a `train` line can be checked as it is
    "train": f"{_TRAINING} promote report",
    "retrain": f"{_TRAINING} compare report",
    "tune": f"{_TRAINING} promote trials cluster.search out",  # it writes them all into a config for `train`
    "score": f"{_ASKING} {_RAY} queries quantile closures geometry explain min_ok_share cluster.chunk_rows",
    "matrix": f"{_ASKING} places to at closures min_ok_share",
    "forecast": f"{_ASKING} at closures horizon level format turns_out",
    "serve": f"{READING} model live closures attribute host port record clock server",
    "evaluate": f"{READING} {_DATA} model live lead compare nightly report out",
    "match": f"{_MAP} {_RAY} points stops attribute matching nightly.accept out",
    "network": f"{_MAP} out",
    "models": "",
}
COMMANDS = {command: frozenset(names.split()) for command, names in _TABLE.items()}
# A `Predictor` has its model, and works in its own process.
_FIXED = {"model", "cluster.chunk_rows", *_RAY.split()}
USES = {
    **COMMANDS,
    **{f"Predictor.{command}": COMMANDS[command] - _FIXED for command in ("score", "matrix", "forecast")},
    "Predictor.watch": frozenset({"live", *READING.split()}),
}


def refuse_unused(command: str, given: Mapping[str, Any]) -> None:
    """`given` holds valid settings by name, with a section as a mapping or as its object."""
    used = USES[command]
    for name, value in given.items():
        if name in used or value is None:
            continue
        keys = [name]
        if name in SECTIONS:
            keys = [f"{name}.{key}" for key in (value if isinstance(value, Mapping) else value.model_fields_set)]
        for key in keys:
            if key not in used:
                users = ", ".join(other for other, names in COMMANDS.items() if names & {name, key})
                raise InputError(f"{command} does not use the setting {key}, so leave it out. It is for: {users}.")
