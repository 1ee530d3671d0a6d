"""The map at `/`: its files, and the roads and speeds that it draws."""

from roadeta.server.http import HttpError, Request, Response, json_response
from roadeta.server.page.files import static_file
from roadeta.server.page.layers import roads, speeds
from roadeta.server.service import Service

STATIC = "/map/static/"
LAYERS = {"/map/roads": roads, "/map/speeds": speeds}


async def handle(service: Service, request: Request) -> Response:
    """The files hold no data, so they need neither the token nor a model."""
    if request.method not in ("GET", "HEAD"):
        raise HttpError(405, "MethodNotAllowed", "The map takes only GET.", ((b"allow", b"GET, HEAD"),))
    if layer := LAYERS.get(request.path):
        return await service.run(lambda served: json_response(layer(served)), heavy=True)
    if file := static_file("index.html" if request.path == "/" else request.path.removeprefix(STATIC)):
        return file
    raise HttpError(404, "NotFound", "The map has no such file. It is at /.")
