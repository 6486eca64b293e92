"""The HTTP application of the search page. Requires the "serve" extra."""

import json
import socket
from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import Any

from simindex.errors import InputError, MissingExtraError, NotFoundError
from simindex.index import Index
from simindex.servers import page_data
from simindex.servers.live_index import LiveIndex

try:
    import uvicorn
    from starlette.applications import Starlette
    from starlette.middleware import Middleware
    from starlette.middleware.trustedhost import TrustedHostMiddleware
    from starlette.requests import Request
    from starlette.responses import Response
    from starlette.routing import Route
except ImportError as error:
    raise MissingExtraError.for_extra("serve", "simindex serve") from error

LOOPBACK_HOSTS = "localhost", "127.0.0.1", "[::1]"
_MAX_CONNECTIONS = 256
_SHUTDOWN_TIMEOUT_SECONDS = 1
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_ASSETS = {
    "/": ("page.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}

_Handler = Callable[[Index, page_data.Parameters], dict[str, Any]]
_HANDLERS: dict[str, _Handler] = {
    "/api/search": page_data.search_hits,
    "/page/results": page_data.search_entries,
    "/page/refinements": page_data.list_refinements,
    "/page/document": page_data.describe_document,
    "/page/similar": page_data.list_similar,
}


def create_app(index: Index, allowed_hosts: Sequence[str] = ()) -> Starlette:
    """Return the ASGI application, which accepts `LOOPBACK_HOSTS` and `allowed_hosts` as Host."""
    if any("*" in host[1:] or (host[:1] == "*" and host[1:2] not in ".") for host in allowed_hosts):
        raise InputError("an allowed host must be a name, *.example.com or *")
    live_index = LiveIndex(index)
    routes = [_create_json_route(path, handler, live_index) for path, handler in _HANDLERS.items()]
    routes += [_create_asset_route(path, *asset) for path, asset in _ASSETS.items()]
    hosts = [*LOOPBACK_HOSTS, *allowed_hosts]
    host_check = Middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False)
    return Starlette(routes=routes, middleware=[host_check])


def _create_asset_route(path: str, name: str, media_type: str) -> Route:
    content = (files("simindex.servers") / "static" / name).read_bytes()

    async def send_asset(request: Request) -> Response:
        return Response(content, headers=_HEADERS, media_type=media_type)

    return Route(path, send_asset)


def _create_json_route(path: str, handler: _Handler, live_index: LiveIndex) -> Route:
    def send_json(request: Request) -> Response:
        """Starlette calls this on a worker thread, so a slow query blocks no other."""
        try:
            data, status = handler(live_index.refresh_index(), request.query_params), 200
        except (InputError, NotFoundError) as error:
            message = str(error).replace(str(live_index.path), live_index.path.name)
            data, status = {"error": message}, 404 if isinstance(error, NotFoundError) else 400
        return Response(_encode_json(data), status, _HEADERS, "application/json")

    return Route(path, send_json)


def _encode_json(data: dict[str, Any]) -> str:
    """NaN and infinity, which metadata may have and JSON lacks, become null."""
    try:
        return json.dumps(data, allow_nan=False)
    except ValueError:
        return json.dumps(json.loads(json.dumps(data), parse_constant=lambda _: None))


def open_listener(host: str, port: int) -> socket.socket:
    """Bind a socket. Port 0 selects a free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"cannot listen on {host}, port {port}: {error.strerror}; pass another --port or --host"
        ) from None
    # Connections inherit it. Otherwise a response's body waits 40 ms for its header's ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def create_server(app: Starlette) -> uvicorn.Server:
    """Return a server to `run` with the socket of `open_listener`."""
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        limit_concurrency=_MAX_CONNECTIONS,
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
    )
    return uvicorn.Server(config)
