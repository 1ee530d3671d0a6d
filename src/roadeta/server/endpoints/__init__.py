"""Our own endpoints. Each is `async def name(service, request) -> Response`."""
