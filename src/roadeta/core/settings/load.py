"""Builds the settings from a YAML file, `--set KEY=VALUE` pairs and flags. Each overrides those before it."""

import difflib
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import yaml
from pydantic import ValidationError

from roadeta.core.errors import InputError
from roadeta.core.settings import INPUTS, OUTPUTS, SECTIONS, Settings
from roadeta.core.settings.uses import refuse_unused

MAX_CONFIG_BYTES = 1_000_000

Overrides = Mapping[str, Any] | Iterable[str]


class _Loader(yaml.SafeLoader):
    """Leaves `007`, `no`, `12:30` and dates as text, for each setting to read as its own type."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|false",
    "int": r"0|-?[1-9]\d*",
    "float": r"-?(0|[1-9]\d*)\.(0|\d*[1-9])",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$"), None)


def settings_for(command: str, /, config: str | Path | None = None, set: Overrides = (), **flags: Any) -> Settings:
    """`load_settings`, refusing any in `set` or `flags` that the command would ignore."""
    given = _given(set, flags)
    settings = _checked(config, given)
    refuse_unused(command, given)
    return settings


def load_settings(config: str | Path | None = None, set: Overrides = (), **flags: Any) -> Settings:
    """`set` holds `KEY=VALUE` texts, or is a mapping; its keys may have dots. A flag that is `None` is not given."""
    return _checked(config, _given(set, flags))


def _given(overrides: Overrides, flags: dict[str, Any]) -> dict[str, Any]:
    given = _merged({}, _read_overrides(overrides)) if overrides else {}
    return _merged(given, {key: value for key, value in flags.items() if value is not None})


def _checked(config: str | Path | None, given: dict[str, Any]) -> Settings:
    values = _merged(_merged({}, _read_config(Path(config).expanduser())), given) if config else given
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        problems = {problem["loc"][:2]: _explain(problem) for problem in reversed(error.errors())}
        raise InputError("\n".join(list(dict.fromkeys(reversed(problems.values())))[:5])) from None


def setting_names() -> list[str]:
    """Every key, with a dot in those of a section."""
    inner = [f"{name}.{key}" for name, section in SECTIONS.items() for key in section.model_fields]
    return [*Settings.model_fields, *inner]


def _read_config(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise InputError(f"The config {path} is over the limit of {MAX_CONFIG_BYTES:,} bytes.")
        values = yaml.load(path.read_bytes(), _Loader) or {}
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"The config {path} is not valid YAML at line {line}: {error.problem}.") from None
    except yaml.YAMLError:
        raise InputError(f"The config {path} is not UTF-8 text. Save it as UTF-8.") from None
    if not isinstance(values, dict):
        raise InputError(f"The config {path} must hold lines such as `name: fleet`, with a space after the colon.")
    for key in (*INPUTS, *OUTPUTS, "record", "model"):
        # A model is a name, unless it is plainly a folder.
        if key in values and (key != "model" or "/" in str(values[key])):
            values[key] = _beside(values[key], path.parent)
    return values


def _beside(value: Any, folder: Path) -> Any:
    """Paths in a config are relative to its folder, so that it means the same wherever it is run from."""
    if isinstance(value, list):
        return [_beside(item, folder) if isinstance(item, str) else item for item in value]
    if not isinstance(value, str):
        return value
    value = os.path.expandvars(value)
    return value if re.match(r"\w\w+:/", value) else str(folder / Path(value).expanduser())


def _read_overrides(overrides: Overrides) -> dict[str, Any]:
    if isinstance(overrides, Mapping):
        return dict(overrides)
    values = {}
    for pair in [overrides] if isinstance(overrides, str) else overrides:
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, such as --set seed=1, not {pair!r}.")
        try:
            is_yaml = re.fullmatch(r"[\[{].*|-?\w[\w.]*", text)
            values[key] = yaml.load(text, _Loader) if is_yaml else text or None
        except yaml.YAMLError:
            raise InputError(f"Cannot read the value in --set {pair}. Write a list as [a, b].") from None
    return values


def _merged(values: dict[str, Any], layer: Mapping[str, Any]) -> dict[str, Any]:
    for key, value in layer.items():
        name, dot, rest = str(key).partition(".")
        name = name.replace("-", "_")
        if dot:
            value = {rest: value}
        if value is None and name in SECTIONS:
            continue  # a section whose lines are all commented out
        if isinstance(value, Mapping) and isinstance(values.get(name), dict):
            value = {**values[name], **value}
        values[name] = dict(value) if isinstance(value, Mapping) else value
    return values


def _explain(problem: Mapping[str, Any]) -> str:
    names = setting_names()
    path = [str(part) for part in problem["loc"]]
    if problem["type"] == "extra_forbidden":
        key = ".".join(path)
        elsewhere = [name for name in names if name.rpartition(".")[2] == path[-1]]
        nearest = elsewhere or difflib.get_close_matches(key.lower(), names, n=1, cutoff=0)
        return f"There is no setting {key!r}. Did you mean {nearest[0]!r}?"
    cause = problem["msg"].removeprefix("Value error, ")
    if not path:
        return cause
    key = ".".join(path[:2]) if ".".join(path[:2]) in names else path[0]
    shown = repr(problem["input"])[:80] if isinstance(problem["input"], str | int | float) else "that"
    return f"The setting {key} cannot be {shown}: {cause[0].lower()}{cause[1:].rstrip('.')}."
