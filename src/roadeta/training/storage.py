"""Jobs and checkpoints as one `.npz` of plain arrays, named by their place: `spans/drives/ptr`."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import asdict, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

from roadeta.core.arrays import Array
from roadeta.core.errors import InputError
from roadeta.training.checkpoint import Checkpoint
from roadeta.training.job import Job

FORMAT = 1

Stored = TypeVar("Stored", Job, Checkpoint)


def save(value: Job | Checkpoint, path: Path) -> None:
    with path.open("wb") as file:
        np.savez(file, allow_pickle=False, format=FORMAT, **dict(_flatten(value, "")))


def load(kind: type[Stored], path: Path) -> Stored:
    with np.load(path, allow_pickle=False) as saved:
        if saved["format"] != FORMAT:
            raise InputError(f"{path} has format {saved['format']}; this roadeta reads {FORMAT}.")
        return _rebuild(kind, dict(saved), "")


def fingerprint(job: Job) -> str:
    """A hash of everything in a job."""
    digest = hashlib.sha256(str(FORMAT).encode())
    for name, values in _flatten(job, ""):
        digest.update(f"{name} {values.dtype} {values.shape}".encode())
        digest.update(values.ravel().data)
    return digest.hexdigest()[:32]


def _flatten(value: Any, name: str) -> Iterator[tuple[str, Array]]:
    """Named tuples and dicts are folders. What is neither they nor an array is stored as JSON."""
    if isinstance(value, np.ndarray):
        yield name, value
    elif isinstance(value, tuple | dict):
        for key, part in (value if isinstance(value, dict) else value._asdict()).items():  # type: ignore[attr-defined]
            yield from _flatten(part, f"{name}/{key}".lstrip("/"))
    elif value is not None:
        yield name, np.array(json.dumps(asdict(value) if is_dataclass(value) else value))  # type: ignore[arg-type]


def _rebuild(kind: Any, arrays: dict[str, Array], name: str) -> Any:
    inside = {key.removeprefix(f"{name}/"): values for key, values in arrays.items() if key.startswith(f"{name}/")}
    if isinstance(kind, UnionType):
        return _rebuild(get_args(kind)[0], arrays, name) if inside or name in arrays else None
    if get_origin(kind) is dict:
        return inside
    if hasattr(kind, "_fields"):
        parts = get_type_hints(kind).items()
        return kind(*(_rebuild(part, arrays, f"{name}/{key}".lstrip("/")) for key, part in parts))
    if arrays[name].dtype.kind != "U":
        return arrays[name]
    plain = json.loads(arrays[name].item())
    return kind(**plain) if is_dataclass(kind) else plain  # type: ignore[operator]
