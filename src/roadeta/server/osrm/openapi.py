"""The OpenAPI path items of the four services."""

from typing import Any

from roadeta.server.osrm.options import BY_SERVICE, Option
from roadeta.server.osrm.url import NUMBER

SUMMARIES = {
    "route": "The route through the coordinates, in order",
    "table": "Mean durations, and distances, between coordinates",
    "nearest": "The roads nearest to one coordinate",
    "match": "The roads that a GPS trace drove",
}
_NUMBER = {"type": "number"}


def _list(items: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": items}


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties}


_WAYPOINT = _object(name={"type": "string"}, location=_list(_NUMBER), distance=_NUMBER, hint={"type": "string"})
_ROUTE = _object(
    duration=_NUMBER | {"description": "The mean, in seconds."},
    distance=_NUMBER | {"description": "Metres."},
    eta_s=_NUMBER | {"description": "The median."},
    p10_s=_NUMBER,
    p90_s=_NUMBER,
    geometry={"type": ["string", "object"]},
    legs=_list(_object(duration=_NUMBER, distance=_NUMBER, steps=_list(_object()), annotation=_object())),
)
_CELLS = _list(_list({"type": ["number", "null"]}))
_ANSWERS = {
    "route": {"routes": _list(_ROUTE), "waypoints": _list(_WAYPOINT)},
    "table": {"durations": _CELLS, "distances": _CELLS, "sources": _list(_WAYPOINT), "destinations": _list(_WAYPOINT)},
    "nearest": {"waypoints": _list(_WAYPOINT)},
    "match": {"matchings": _list(_ROUTE), "tracepoints": _list(_WAYPOINT | {"type": ["object", "null"]})},
}


def _parameter(name: str, option: Option) -> dict[str, Any]:
    """JSON Schema's patterns have no possessive quantifiers."""
    pattern = option.pattern.replace(NUMBER, r"[0-9]+(?:\.[0-9]+)?")
    schema = {"type": "string"} | ({"enum": option.choices} if option.choices else {"pattern": f"^(?:{pattern})$"})
    return {"name": name, "in": "query", "description": option.help, "schema": schema}


def _in_path(name: str, description: str, example: str) -> dict[str, Any]:
    place = {"name": name, "in": "path", "required": True}
    return place | {"description": description, "schema": {"type": "string", "examples": [example]}}


def _json(description: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def _path_item(service: str) -> dict[str, Any]:
    example = "13.3889,52.5170" + ";13.3976,52.5294" * (service != "nearest")
    parameters = [
        _in_path("profile", "Any word.", "driving"),
        _in_path("coordinates", "lon,lat;lon,lat, or polyline(...) or polyline6(...).", example),
        *(_parameter(name, option) for name, option in BY_SERVICE[service].items()),
    ]
    answer = _object(code={"const": "Ok"}, model_version={"type": "string"}, **_ANSWERS[service])
    error = {"$ref": "#/components/schemas/Error"}
    attributes = " Each attribute of the model is a further parameter." * (service != "nearest")
    operation = {
        "operationId": f"osrm_{service}",
        "summary": SUMMARIES[service],
        "description": f"OSRM's protocol.{attributes}",
        "parameters": parameters,
        "responses": {"200": _json("The answer.", answer), "default": _json("A refusal, with OSRM's code.", error)},
    }
    return {"get": operation}


PATHS = {f"/{service}/v1/{{profile}}/{{coordinates}}": _path_item(service) for service in BY_SERVICE}
