"""The playground's server: the two pages, and one session for each WebSocket."""

import asyncio
import contextlib
import socket
from collections.abc import Callable
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Response, WebSocket, WebSocketDisconnect, status
from fastapi.staticfiles import StaticFiles
from jinja2 import Environment, PackageLoader
from pydantic_core import to_json
from starlette.datastructures import Headers
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from clearfit.errors import InputError
from clearfit.playground import network_views
from clearfit.playground.linear import views as linear_views
from clearfit.playground.linear.session import LinearSession
from clearfit.playground.session import Session
from clearfit.playground.settings import ACTIVATIONS
from clearfit.playground.tab import Tab
from clearfit.playground.upload import MAX_FILE_BYTES
from clearfit.playground.wording import activation_title
from clearfit.trace.render.html import STYLE

LOOPBACK = "127.0.0.1"
USUAL_PORT = 8765
MAX_TABS = 32
# A file grows by a third in Base64.
MAX_REQUEST_BYTES = MAX_FILE_BYTES * 4 // 3 + 10_000
MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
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


class Assets(StaticFiles):
    """Typed by our own table, since the Windows registry may call a script plain text."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["content-type"] = MEDIA_TYPES[Path(path).suffix]
        return response


def create_app() -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.add_middleware(SameOriginOnly)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK, "localhost"])
    tabs = app.state.tabs = set()
    templates = Environment(loader=PackageLoader("clearfit.playground"), autoescape=True)
    menus = {"activations": {name: activation_title(name) for name in ACTIVATIONS}}

    def publish(path: str, content: str | bytes, media_type: str) -> None:
        app.get(path)(lambda: Response(content, media_type=media_type))

    async def admit(tab: WebSocket, new_session: Callable[[], Tab]) -> None:
        if len(tabs) >= MAX_TABS:
            return await tab.close(status.WS_1013_TRY_AGAIN_LATER)
        tabs.add(id(tab))
        try:
            with contextlib.suppress(WebSocketDisconnect):
                await _converse(tab, new_session)
        finally:
            tabs.remove(id(tab))

    @app.websocket("/session")
    async def network_session(tab: WebSocket) -> None:
        await admit(tab, Session)

    @app.websocket("/linear/session")
    async def linear_session(tab: WebSocket) -> None:
        await admit(tab, LinearSession)

    for root, name, catalogue in [
        ("", "network", network_views.catalogue()),
        ("/linear", "linear", linear_views.catalogue()),
    ]:
        page = templates.get_template(f"{name}.html").render(menus, view=name, root=root)
        publish(root or "/", page, "text/html")
        publish(f"{root}/catalogue", to_json(catalogue), "application/json")
    publish("/trace.css", STYLE, "text/css")
    app.mount("/", Assets(directory=Path(__file__).with_name("static")))
    return app


async def _converse(tab: WebSocket, new_session: Callable[[], Tab]) -> None:
    await tab.accept()
    session = await asyncio.to_thread(new_session)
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
