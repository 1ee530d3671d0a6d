"""Keeps a command's outputs away from its inputs."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from roadeta.core.errors import InputError
from roadeta.core.settings import INPUTS, OUTPUTS, Settings
from roadeta.core.settings.load import settings_for
from roadeta.core.settings.section import as_list
from roadeta.tables import files


def guarded_settings(command: str, /, config: str | Path | None = None, **flags: Any) -> Settings:
    """`settings_for`, refusing an output that is an input or another output, or would be read as one next time."""
    settings = settings_for(command, config, **flags)
    if not any(getattr(settings, key) for key in OUTPUTS):
        return settings
    given = [(key, one) for key in (*INPUTS, *OUTPUTS) for one in as_list(getattr(settings, key))]
    named = [(key, str(name)) for key, name in [("config", config), *given] if files.is_name(name)]
    for key, out in named:
        for other, name in named if key in OUTPUTS else ():
            if other != key and (_real(out) == _real(name) if other in OUTPUTS else _is_among(out, name)):
                raise InputError(f"`{key}` ({out}) is, or lies among, `{other}` ({name}). Write to another file.")
        if key in OUTPUTS and any(Path(folder, "MLmodel").exists() for folder in _real(out).parents):
            raise InputError(f"`{key}` is {out}, which lies in the folder of a model. Write to another file.")
    return settings


def _real(name: str) -> Path:
    return Path(name) if files.is_s3(name) else Path(name).expanduser().resolve()


def _is_among(out: str, source: str) -> bool:
    from fsspec.utils import glob_translate

    target, folders, pattern = _real(out), set[Path](), glob_translate(str(Path(source)))
    if not files.is_s3(source):
        start, rest = files.split_glob(Path(source).expanduser())
        pattern = re.escape(str(start.resolve())) + ("" if rest == "." else f"/{glob_translate(rest)}")
        with suppress(InputError, OSError):  # the reader will say that it is missing
            inputs = [Path(file) for file in files.list_files(source)]
            if target.exists() and any(file.exists() and file.samefile(target) for file in inputs):
                return True
            folders = {folder.resolve() for folder in {file.parent for file in inputs} if Path(source).is_dir()}
    holders = [folder for folder in target.parents if folder in folders or re.fullmatch(pattern, str(folder))]
    return bool(re.fullmatch(pattern, str(target))) or any(files.is_table_in(one, str(target)) for one in holders)
