"""What a model takes through MLflow: the columns and settings of `score`, from their own tables.

MLflow drops whatever a signature lacks. So it lists the settings that a request may not give too, for us to refuse.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, ColSpec, DataType, ParamSchema, ParamSpec, Schema

from roadeta.core.errors import InputError
from roadeta.core.settings import INPUTS, OUTPUTS, Settings
from roadeta.core.settings.uses import COMMANDS, USES
from roadeta.tables.kinds import KINDS

LISTED = sorted({"config", "set", *(name.partition(".")[0] for name in COMMANDS["score"])})
# Whoever loads a model chooses its files. As a request's parameter, any caller could name any path.
CONFIGURABLE = USES["Predictor.score"] - {"queries", *OUTPUTS}
PER_REQUEST = CONFIGURABLE - {*INPUTS, "columns", "encoding", "sheet"}

_PARAM_TYPES = {"boolean": DataType.boolean, "integer": DataType.long, "number": DataType.double}
_OUTPUTS: dict[str, AnyType | DataType] = {
    "id": AnyType(),
    "status": DataType.string,
    **dict.fromkeys(("eta_s", "mean_s", "p10_s", "p90_s"), DataType.double),
    **dict.fromkeys(("depart_at", "arrive_at", "as_of"), DataType.datetime),
    **dict.fromkeys(("distance_m", "snap_m"), DataType.double),
    **dict.fromkeys(("notes", "model_version"), DataType.string),
}


def signature(attributes: Iterable[str]) -> ModelSignature:
    """Every column is optional, since a route has several forms."""
    # MLflow's own types refuse zoned times, and ids that are numbers.
    columns: dict[str, AnyType | DataType] = {}
    for kind in (KINDS["queries"], KINDS["route_stops"]):
        for name, column in kind.columns.items():
            columns[name] = DataType.double if column.type == "degrees" else AnyType()
            columns |= {synonym: AnyType() for synonym in column.synonyms.split() if synonym not in columns}
    columns |= dict.fromkeys(attributes, AnyType())
    settings = Settings.model_json_schema()["properties"]
    return ModelSignature(
        Schema([ColSpec(kind, name, required=False) for name, kind in columns.items()]),
        Schema([ColSpec(kind, name, required=False) for name, kind in _OUTPUTS.items()]),
        ParamSchema([_param(name, settings[name] if name in PER_REQUEST else {}) for name in LISTED]),
    )


def allowed(values: Mapping[str, Any] | None, names: frozenset[str], where: str) -> dict[str, Any]:
    """The settings that were given, which must be among `names`."""
    given = {name: value for name, value in (values or {}).items() if value not in (None, [])}
    if refused := sorted(given.keys() - names):
        advice = "Give it in model_config, when loading." if refused[0] in CONFIGURABLE else "Use `roadeta score`."
        raise InputError(f"An MLflow model does not take {refused[0]} in {where}. {advice}")
    return given


def _param(name: str, schema: dict[str, Any]) -> ParamSpec:
    """From a setting's JSON schema. MLflow gives each one type, so a time is text."""
    if schema.get("type") == "array":
        return ParamSpec(name, _PARAM_TYPES.get(schema["items"].get("type"), DataType.string), [], (-1,))
    return ParamSpec(name, _PARAM_TYPES.get(schema.get("anyOf", [schema])[0].get("type"), DataType.string), None)
