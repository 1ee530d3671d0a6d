"""A checkpoint as one `.npz` of plain arrays, named by their place: `best/weights/...`. And a hash of a job."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Any, get_origin, get_type_hints

import numpy as np
from torch import Tensor

from roadeta.core.arrays import Array
from roadeta.training.checkpoint import Checkpoint
from roadeta.training.job import Job

FORMAT = 3  # part of every job's hash, so that a checkpoint of another format is never met


def save(checkpoint: Checkpoint, path: Path) -> None:
    with path.open("wb") as file:
        np.savez(file, allow_pickle=False, checksum=fingerprint(checkpoint), **dict(_flatten(checkpoint, "")))


def load(path: Path) -> Checkpoint | None:
    """None if the file is damaged. A zip's own checksums leave out its list of names."""
    # What NumPy and zipfile raise depends on where the damage lies, and may be almost anything.
    with suppress(Exception), path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
        checkpoint = _rebuild(Checkpoint, dict(saved), "")
        if fingerprint(checkpoint) == saved["checksum"]:
            return checkpoint
    return None


def fingerprint(value: Job | Checkpoint) -> str:
    """A hash of everything in it."""
    digest = hashlib.sha256(str(FORMAT).encode())
    for name, values in _flatten(value, ""):
        digest.update(f"{name} {values.dtype} {values.shape}".encode())
        digest.update(values.ravel().data)
    return digest.hexdigest()[:32]


def _flatten(value: Any, name: str) -> Iterator[tuple[str, Array]]:
    """Named tuples and dicts are folders. What is neither they nor an array is stored as JSON."""
    if isinstance(value, np.ndarray | Tensor):
        yield name, np.asarray(value)
    elif isinstance(value, tuple | dict):
        for key, part in (value if isinstance(value, dict) else value._asdict()).items():  # type: ignore[attr-defined]
            yield from _flatten(part, f"{name}/{key}".lstrip("/"))
    else:
        yield name, np.array(json.dumps(asdict(value) if is_dataclass(value) else value))  # type: ignore[arg-type]


def _rebuild(kind: Any, arrays: dict[str, Array], name: str) -> Any:
    if get_origin(kind) is dict:
        return {key.removeprefix(f"{name}/"): values for key, values in arrays.items() if key.startswith(f"{name}/")}
    if hasattr(kind, "_fields"):
        parts = get_type_hints(kind).items()
        return kind(*(_rebuild(part, arrays, f"{name}/{key}".lstrip("/")) for key, part in parts))
    return json.loads(arrays[name].item())
