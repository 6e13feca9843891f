"""The playground's server: the static page, and one session for each WebSocket."""

import asyncio
import contextlib
import socket
from collections.abc import Callable
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Response, WebSocket, WebSocketDisconnect, status
from fastapi.staticfiles import StaticFiles
from pydantic_core import to_json
from starlette.datastructures import Headers
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from clearfit.errors import InputError
from clearfit.playground import views
from clearfit.playground.session import Session
from clearfit.playground.upload import MAX_FILE_BYTES
from clearfit.trace.render.html import STYLE

LOOPBACK = "127.0.0.1"
USUAL_PORT = 8765
MAX_TABS = 32
# A file grows by a third in Base64.
MAX_REQUEST_BYTES = MAX_FILE_BYTES * 4 // 3 + 10_000
HEADERS = [
    ("Content-Security-Policy", "default-src 'self'; base-uri 'none'; frame-ancestors 'none'"),
    ("X-Content-Type-Options", "nosniff"),
    ("Cache-Control", "no-cache"),
]


class SameOriginOnly:
    """Refuses what another site's page asks for. Browsers do not do that for WebSockets."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(raw=scope.get("headers", []))
        if headers.get("origin") in (None, f"http://{headers.get('host')}"):
            answer = self.app
        elif scope["type"] == "websocket":
            answer = WebSocketClose(status.WS_1008_POLICY_VIOLATION)
        else:
            answer = Response("Other origins are refused.", status.HTTP_403_FORBIDDEN)
        await answer(scope, receive, send)


def create_app() -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.add_middleware(SameOriginOnly)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK, "localhost"])
    tabs = app.state.tabs = set()
    catalogue = to_json(views.catalogue())

    @app.get("/catalogue")
    def get_catalogue() -> Response:
        return Response(catalogue, media_type="application/json")

    @app.get("/trace.css")
    def get_trace_style() -> Response:
        return Response(STYLE, media_type="text/css")

    @app.websocket("/session")
    async def converse(tab: WebSocket) -> None:
        if len(tabs) >= MAX_TABS:
            return await tab.close(status.WS_1013_TRY_AGAIN_LATER)
        tabs.add(id(tab))
        try:
            with contextlib.suppress(WebSocketDisconnect):
                await _converse(tab)
        finally:
            tabs.remove(id(tab))

    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app


async def _converse(tab: WebSocket) -> None:
    await tab.accept()
    session = await asyncio.to_thread(Session)
    while (event := await tab.receive())["type"] == "websocket.receive":
        reply = await asyncio.to_thread(session.answer, event.get("text") or "")
        await tab.send_text(to_json(reply).decode())


def serve(port: int | None, on_ready: Callable[[str], None]) -> None:
    """Serve until interrupted. `on_ready` gets the page's address."""
    with _listen(port) as listener:
        # The first run on a computer compiles the engine, which a page should not wait through.
        Session().answer('{"type": "train", "epochs": 1}')
        config = uvicorn.Config(
            create_app(),
            log_level="warning",
            headers=HEADERS,
            lifespan="off",
            ws_max_size=MAX_REQUEST_BYTES,
            ws_per_message_deflate=False,
        )
        on_ready(f"http://{LOOPBACK}:{listener.getsockname()[1]}/")
        uvicorn.Server(config).run([listener])


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        raise InputError(
            f"Cannot use port {port}: {error.strerror}. Choose another --port."
        ) from None
