"""Keeps the demo local: nothing is loaded from other hosts, and no client can name, store or fetch a file."""

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from inpaintrt_demo.api.responses import create_error_response
from inpaintrt_demo.ui.routes import EDITOR_PATH

_CONTENT_SECURITY_POLICY = "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'"
_FILE_ROUTES = ("/gradio_api/file", "/gradio_api/proxy=")


class PrivacyMiddleware:
    """Blocks Gradio's uploads, events and file routes, which take paths and URLs. The page uses none of them."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        is_editor_route = scope["path"].startswith(f"{EDITOR_PATH}/")

        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["Content-Security-Policy"] = _CONTENT_SECURITY_POLICY
                if is_editor_route:
                    headers["Cache-Control"] = "no-store"
            await send(message)

        app = self._app
        if scope["path"].startswith(_FILE_ROUTES) or not (is_editor_route or scope["method"] in ("GET", "HEAD")):
            app = create_error_response(403, "the demo takes no path or URL, and stores no file")
        await app(scope, receive, send_with_policy)
