"""`/ready`, `/metrics` and `/openapi.json`."""

from datetime import datetime
from zoneinfo import ZoneInfo

from roadeta.server.http import Request, Response, json_response
from roadeta.server.metrics import CONTENT_TYPE
from roadeta.server.openapi import document
from roadeta.server.service import Service


async def ready(service: Service, request: Request) -> Response:
    served = service.current
    now = datetime.fromtimestamp(round(service.now(), 3), ZoneInfo(served.zone))
    return json_response({"ready": True, "version": served.version, "now": now, "timezone": served.zone})


async def metrics(service: Service, request: Request) -> Response:
    return Response(service.metrics.text(), content_type=CONTENT_TYPE)


async def openapi(service: Service, request: Request) -> Response:
    return json_response(document(service.current))
