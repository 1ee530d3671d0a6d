import json
import os
import random
from urllib.parse import quote

import polars as pl
import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

from tests.server.conftest import as_json

ROUNDS = int(os.environ.get("ROADETA_FUZZ_ROUNDS", 24))  # for each operation
ODD = [
    None,
    True,
    "",
    " ",
    "now",
    "\0",
    "é😀",
    "../x.csv",
    "1,234",
    "01/02/03",
    "[1, 2]",
    "POINT (1 2)",
    0,
    -1,
    0.5,
    1e308,
]
ODD += [-1e308, 2**63, 10**30, float("nan"), 4e9, [], [[]], [None], [[1, 2], [3]], {}, {"type": "Polygon"}, "x" * 300]


class Generator:
    """Values that follow the schema, often ones that fit the town, and at the rate `wrong` ones that do not."""

    def __init__(self, document, fitting):
        self.document, self.fitting, self.random, self.wrong = document, fitting, random.Random(0), 0

    def value(self, schema, name=None):
        pick, chance = self.random.choice, self.random.random
        if chance() < self.wrong:
            return pick(ODD)
        if "$ref" in schema:
            return self.value(self.document["components"]["schemas"][schema["$ref"].rpartition("/")[2]])
        if name in self.fitting and chance() < 0.9:
            return pick(self.fitting[name])
        if options := schema.get("anyOf") or schema.get("oneOf"):
            return self.value(pick(options))
        if known := schema.get("enum") or schema.get("examples"):
            return pick(known)
        match pick(schema["type"]) if isinstance(schema.get("type"), list) else schema.get("type"):
            case "object":
                names = [name for need in schema.get("allOf", []) for name in pick(need["anyOf"])["required"]]
                cells = schema.get("properties", {})
                names += [*schema.get("required", []), *(name for name in cells if chance() < 0.15), "vehicle_type"]
                return {name: self.value(cells[name], name) for name in names if name in cells}
            case "array":
                return [self.value(schema.get("items", {})) for _ in range(pick([0, 1, 1, 2, 3]))]
            case "boolean":
                return pick([True, False])
            case "integer":
                return pick([0, 1, 2, -7, 10**18])
            case "number":
                return pick([0, 0.5, 1, 2, 30, -5, 1e-300, 1e12, 1e300])
        return pick([odd for odd in ODD if isinstance(odd, str)])

    def request(self, path, item, operation):
        parameters = {}
        for parameter in [*item.get("parameters", []), *operation.get("parameters", [])]:
            has_example = "example" in parameter and self.random.random() > self.wrong
            value = parameter["example"] if has_example else self.value(parameter["schema"], parameter["name"])
            if parameter["in"] == "path":
                path = path.replace(f"{{{parameter['name']}}}", quote(str(value), ",;"))
            elif self.random.random() < 0.2:
                parameters[parameter["name"]] = str(value).lower() if isinstance(value, bool | dict) else value
        body = operation.get("requestBody", {}).get("content", {}).get("application/json")
        return path, {"params": parameters, "data": body and json.dumps(self.value(body["schema"]))}


@pytest.fixture(scope="module")
def fitting(morning, roadblock):
    """Values that get a request past the door, by their name."""
    cells = {name: [row[name] for row in as_json(morning)] for name in morning.columns}
    places = list(zip(cells["dest_lon"], cells["dest_lat"], strict=True))
    cells |= {"lat": cells["dest_lat"], "lon": cells["dest_lon"], "route_id": [1, 2], "sequence": range(9)}
    cells |= dict.fromkeys(("timestamp", "arrive_at", "arrive_by", "as_of", "known_at", "at"), cells["depart_at"])
    cells |= {"geometry": [roadblock[1]["geometry"], places[:2], places[0]], "origin": places, "dest": places}
    cells |= {"nodes": [[1, 2]], "timezone": ["UTC"], "source": ["vendor"], "attribute": ["vehicle_type=car"]}
    return cells | {"coordinates": [";".join(f"{lon},{lat}" for lon, lat in places[:count]) for count in (1, 2, 3)]}


def test_the_schema_is_valid_and_covers_both_protocols(client):
    validate(document := client.sent("GET", "/openapi.json"))
    assert {"eta", "live", "route", "table", "nearest", "match"} < {path.split("/")[1] for path in document["paths"]}


def test_requests_from_the_schema_valid_or_not_get_answers_that_fit_it(serve, fitting, morning, tmp_path):
    client = serve(record=tmp_path)
    document = client.sent("GET", "/openapi.json")
    generator, answered, failed = Generator(document, fitting), set(), []
    for template, item in document["paths"].items():
        for method, operation in (
            (key, value) for key, value in item.items() if key in ("get", "put", "post", "delete")
        ):
            has_input = "requestBody" in operation or "/v1/" in template
            for number in range(ROUNDS if has_input else 1):
                generator.wrong = 0.1 * (number % 2)
                path, request = generator.request(template, item, operation)
                response = client.request(method, path, **request)
                failed += [(method, path, request)] * (response.status_code >= 500)
                if response.ok and (media := operation["responses"]["200"].get("content", {}).get("application/json")):
                    Draft202012Validator(media["schema"] | {"components": document["components"]}).validate(
                        response.json()
                    )
                    answered.add(template.split("/")[1])
    assert failed == []
    client.sent("DELETE", "/closures")
    later = as_json(morning.with_columns(depart_at=pl.lit("2024-06-07 09:00"), as_of=pl.lit("2024-06-07 09:00")))
    assert set(client.etas(later, "status")) == {"ok"}  # with all that was posted
    assert answered >= {"eta", "matrix", "live", "closures", "route", "table", "nearest"}
    assert not client.metric("roadeta_chore_failing")
