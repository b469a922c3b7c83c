"""Admission control: rejects a request when the queue is full, or its body is too large or too slow."""

import time
from collections.abc import Collection

import anyio
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from inpaintrt_demo.api.responses import CLIENT_CLOSED_REQUEST, create_error_response
from inpaintrt_demo.limits import Limits


def is_post_request(scope: Scope, routes: Collection[str]) -> bool:
    """Return whether `scope` is a POST request to one of `routes`."""
    return scope["type"] == "http" and scope["method"] == "POST" and scope["path"] in routes


class AdmissionMiddleware:
    """Applies `limits` to the POST requests to `routes`."""

    def __init__(self, app: ASGIApp, routes: Collection[str], limits: Limits) -> None:
        self._app, self._routes, self._limits = app, routes, limits
        self._max_bytes = limits.body_megabytes * 1e6
        self._size_message = f"the request is over the limit of {limits.body_megabytes:g} MB"
        self._request_count = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not is_post_request(scope, self._routes):
            return await self._app(scope, receive, send)
        if int(Headers(scope=scope).get("content-length", 0)) > self._max_bytes:
            return await create_error_response(413, self._size_message)(scope, receive, send)
        if self._request_count >= self._limits.queue:
            response = create_error_response(503, "the queue is full: try again shortly", {"Retry-After": "1"})
            return await response(scope, receive, send)
        self._request_count += 1
        try:
            await self._app(scope, self._limit_body(receive), send)
        finally:
            self._request_count -= 1

    def _limit_body(self, receive: Receive) -> Receive:
        deadline, byte_count, has_more_body = time.monotonic() + self._limits.body_seconds, 0, True

        async def receive_within_limits() -> Message:
            nonlocal byte_count, has_more_body
            if not has_more_body:  # the wait for a disconnect has no deadline
                return await receive()
            with anyio.move_on_after(deadline - time.monotonic()):
                message = await receive()
                if message["type"] == "http.disconnect":
                    raise HTTPException(CLIENT_CLOSED_REQUEST, "the client disconnected")
                byte_count += len(message.get("body", b""))
                has_more_body = message.get("more_body", False)
                if byte_count > self._max_bytes:
                    raise HTTPException(413, self._size_message)
                return message
            raise HTTPException(408, f"the request took over {self._limits.body_seconds:g} s to arrive")

        return receive_within_limits
