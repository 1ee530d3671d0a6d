"""The OpenAPI schema. The columns of rows come from the kinds of table, so that it cannot fall behind the reader."""

from importlib.metadata import version
from typing import Any

from roadeta.core.status import STATUS
from roadeta.server.flags import ETA_FLAGS, MATRIX_FLAGS
from roadeta.server.osrm import PATHS
from roadeta.server.record import SOURCE_NAME
from roadeta.server.served import Served
from roadeta.tables.kinds import KINDS

Schema = dict[str, Any]

TEXT, NUMBER, FLAG = ({"type": name} for name in ("string", "number", "boolean"))
KEY = {"type": ["string", "integer"]}
KEYS = {"type": "array", "items": KEY}
TIME = {"type": ["string", "number"], "description": "ISO 8601, Unix seconds or `now`", "examples": ["now"]}
SHAPE = {"type": ["string", "object", "array"], "description": "WKT, GeoJSON or a list of [lon, lat]"}
_CELLS: dict[str, Schema] = {
    **dict.fromkeys(("as_given", "key", "node", "attribute"), KEY),
    **dict.fromkeys(("keys", "nodes"), KEYS),
    **dict.fromkeys(("number", "seconds", "degrees"), NUMBER),
    **dict.fromkeys(("line", "shape"), SHAPE),
    **{"text": TEXT, "flag": FLAG, "time": TIME},
}
_DEFAULTED = {"queries": ("id", "depart_at"), "route_stops": ("depart_at",), "places": ("id",)}
_PARAMETERS = {
    "attribute": ({"type": "array", "items": TEXT}, "NAME=VALUE, for rows that give none."),
    "as_of": (TEXT, "Use only live data known by this time."),
    "lead": (NUMBER | {"minimum": 0}, "Predict this many minutes before each departure."),
    "timezone": (TEXT, "The zone of times that have no offset, and of the answer."),
    "quantile": ({"type": "array", "items": NUMBER | {"exclusiveMinimum": 0, "exclusiveMaximum": 1}}, "To add."),
    "geometry": (FLAG, "Add the path that was timed, as WKT."),
    "explain": (FLAG, "Add the parts of each ETA, street by street."),
    "source": (TEXT | {"pattern": f"^{SOURCE_NAME}$"}, "Each source is checked, and left out, by itself."),
}


def document(served: Served) -> Schema:
    """With the attributes of this version."""
    attributes = served.model.attributes
    kinds = ("queries", "route_stops", "places", "points", "trips", "feed", "closures")
    rows = {kind: _row(kind, {} if kind in ("places", "closures") else attributes) for kind in kinds}
    return {
        "openapi": "3.1.0",
        "info": {"title": "roadeta", "version": version("roadeta")},
        "paths": _own_paths() | PATHS,
        "components": {
            "schemas": rows | _answers(),
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer"},
                "token": {"type": "apiKey", "in": "query", "name": "token"},
            },
        },
        "security": [{}, {"bearer": []}, {"token": []}],
    }


def _own_paths() -> Schema:
    closure, closures, places = _named("closures"), _list("closures"), _list("places")
    sides = _object(
        {"places": places, "to": places, "at": {"anyOf": [TIME, {"type": "array", "items": TIME}]}}, "places"
    )
    questions = {"anyOf": [_list("queries"), _list("route_stops")]}
    live = {"anyOf": [_list("points"), _list("trips"), _list("feed")]}
    return {
        "/eta": {"post": _operation("An ETA for each query or stop, in order", _list("Eta"), questions, ETA_FLAGS)},
        "/matrix": {"post": _operation("Mean times between places", _list("Pair"), sides, MATRIX_FLAGS)},
        "/live": {"post": _operation("Add points, trips or feed rows", _named("Added"), live, ("source",))},
        "/closures": {
            "get": _operation("List the closures", _list("Closure")),
            "put": _operation("Replace all the closures", _list("Closure"), closures),
            "delete": _operation("Lift all the closures", _list("Closure")),
        },
        "/closures/{id}": {
            "parameters": [{"name": "id", "in": "path", "required": True, "schema": TEXT, "example": "parade"}],
            "get": _operation("One closure", _named("Closure")),
            "put": _operation("Add or replace a closure", _named("Closure"), closure),
            "delete": _operation("Lift a closure", _named("Closure")),
        },
        "/ready": {"get": _operation("200 once the model is warm, and 503 until then", _named("Ready"))},
        "/metrics": {"get": _operation("For Prometheus", TEXT, media="text/plain")},
        "/openapi.json": {"get": _operation("This schema", {"type": "object"})},
        "/": {"get": _operation("A map to click on", TEXT, media="text/html")},
    }


def _answers() -> Schema:
    def nullable(type_: str, names: str) -> Schema:
        return {name: {"type": [type_, "null"]} for name in names.split()}

    status = {"status": {"enum": [*STATUS.categories, "unreadable"]}}
    part = nullable("string", "part name") | nullable("number", "length_m free_flow_s usual_s mean_s")
    eta = {"id": {}, "route_id": {}, **status, "explain": {"type": "array", "items": _object(part)}}
    eta |= nullable("number", "sequence eta_s mean_s p10_s p90_s distance_m snap_m wait_s")
    eta |= nullable("string", "depart_at arrive_at leave_at as_of notes model_version geometry")
    pair = {"at": TEXT, "from_id": {}, "to_id": {}, **status, **nullable("number", "mean_s distance_m")}
    closure = nullable("string", "id geometry link_id start_at end_at") | nullable("integer", "from_node to_node")
    added = {"taken": {"type": "integer"}, "dropped": {"type": "object", "additionalProperties": {"type": "integer"}}}
    return {
        "Eta": _object(eta, "id", "status"),
        "Pair": _object(pair, "from_id", "to_id", "status"),
        "Closure": _object(closure | nullable("number", "speed_kmh"), "id"),
        "Added": _object(added | {"notes": {"type": "array", "items": TEXT}}, "taken", "dropped"),
        "Ready": _object({"ready": FLAG, "version": TEXT, "now": TEXT, "timezone": TEXT}, "ready"),
        "Error": _object({"code": TEXT, "message": TEXT}, "code", "message"),
    }


def _row(kind: str, attributes: dict[str, list[str]]) -> Schema:
    cells = {name: _CELLS[column.type] for name, column in KINDS[kind].columns.items()}
    cells |= {name: KEY | {"examples": values[:10]} for name, values in attributes.items()}
    needs = [[way.split() for way in need.split("|")] for need in KINDS[kind].needs]
    needs = [ways for ways in needs if ways[0][0] not in _DEFAULTED.get(kind, ())]
    needs += [[["vehicle_id"], ["trip_id"]]] if kind == "points" else []
    return _object(cells) | {"allOf": [{"anyOf": [{"required": names} for names in ways]} for ways in needs]}


def _operation(
    summary: str,
    answer: Schema,
    body: Schema | None = None,
    flags: tuple[str, ...] = (),
    media: str = "application/json",
) -> Schema:
    version_header = {"x-roadeta-version": {"description": "The model's version", "schema": TEXT}}
    refusal = {"description": "A refusal, with its cause", "content": {"application/json": {"schema": _named("Error")}}}
    parameters = [
        {"name": name, "in": "query", "schema": _PARAMETERS[name][0], "description": _PARAMETERS[name][1]}
        for name in flags
    ]
    done = {"description": "Done", "headers": version_header, "content": {media: {"schema": answer}}}
    operation = {"summary": summary, "parameters": parameters, "responses": {"200": done, "default": refusal}}
    takes = {"required": True, "content": {"application/json": {"schema": body}}}
    return operation | {"requestBody": takes} if body else operation


def _object(properties: Schema, *required: str) -> Schema:
    return {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})


def _named(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def _list(name: str) -> Schema:
    return {"type": "array", "items": _named(name)}
