"""`POST /matrix`: places in, the rows of `matrix` out."""

import io
from typing import Any

import numpy as np
import polars as pl

from roadeta.core.outcome import silent
from roadeta.scoring.attributes import given_values
from roadeta.scoring.matrix import matrix as fill_matrix
from roadeta.server.flags import MATRIX_FLAGS, Flags, flags_of
from roadeta.server.http import Request, Response, invalid, parse_json, too_big
from roadeta.server.rows import Row, frame_of, header_of, is_now, rows_in, wanted
from roadeta.server.served import Served
from roadeta.server.service import Service
from roadeta.tables.times import parse_time

LIGHT_PAIRS = 2_500
MOST_TIMES = 96  # a day by the quarter hour


async def matrix(service: Service, request: Request) -> Response:
    flags, limits = flags_of(request, MATRIX_FLAGS, service.current), service.settings.server
    body = parse_json(await request.body())
    if not isinstance(body, dict) or "places" not in body or body.keys() - {"places", "to", "at"}:
        raise invalid('Give an object with "places", and optionally "to" and "at".')
    sides = {
        side: rows_in(body[side], "places", limits.max_coordinates, "max_coordinates")
        for side in ("places", "to")
        if side == "places" or body.get(side) is not None
    }
    times = at if isinstance(at := body.get("at"), list) else [at]
    if not 0 < len(times) <= MOST_TIMES:
        raise invalid(f'"at" is one time, or a list of 1 to {MOST_TIMES}.')
    if (pairs := len(times) * len(sides["places"]) * len(sides.get("to", sides["places"]))) > limits.max_pairs:
        raise too_big(f"The matrix has over {limits.max_pairs:,} pairs", "max_pairs")
    if not pairs:
        return Response(b"[]")
    is_heavy = pairs > LIGHT_PAIRS or len(times) > 1
    return await service.run(lambda served: _answer(served, flags, sides, times), heavy=is_heavy)


def _answer(served: Served, flags: Flags, sides: dict[str, list[Row]], times: list[Any]) -> Response:
    scorer, now = flags.scorer(served), served.now()
    at = np.array([now if time is None or is_now(time) else parse_time(time, scorer.zone) for time in times])
    attributes = given_values(served.model, scorer.settings)
    conditions = [
        served.conditions(time, attributes, as_of)._replace(zone=scorer.zone)
        for time, as_of in zip(at.tolist(), scorer.as_of(at).tolist(), strict=True)
    ]
    settings = scorer.settings.model_copy(update={side: _places(served, rows) for side, rows in sides.items()})
    frame = fill_matrix(served.model, settings, conditions, silent).frame
    frame.with_columns(pl.col(pl.Datetime).dt.to_string("%+")).write_json(body := io.BytesIO())
    return Response(body.getvalue())


def _places(served: Served, rows: list[Row]) -> pl.DataFrame:
    """With no ids, they are numbered."""
    looked_for = wanted(served, "places")
    if "id" not in looked_for.find(header_of(rows)):
        rows = [row | {"id": number} for number, row in enumerate(rows)]
    return frame_of(rows, looked_for)
