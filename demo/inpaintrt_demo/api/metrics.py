"""Prometheus metrics of the fill routes."""

from collections.abc import Collection

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from inpaintrt_demo.api.admission import is_post_request


class MetricsMiddleware:
    """Records the count, latency and concurrency of the POST requests to `routes` in `registry`."""

    def __init__(self, app: ASGIApp, routes: Collection[str], registry: CollectorRegistry) -> None:
        self._app, self._routes = app, routes
        self._requests = Counter("inpaintrt_requests", "Fill requests.", ("route", "status"), registry=registry)
        self._latency = Histogram("inpaintrt_request_seconds", "Request latency.", ("route",), registry=registry)
        self._queue = Gauge("inpaintrt_queue", "Requests in the queue.", registry=registry)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not is_post_request(scope, self._routes):
            return await self._app(scope, receive, send)
        status_code = 500

        async def send_and_record_status(message: Message) -> None:
            nonlocal status_code
            status_code = message.get("status", status_code)
            await send(message)

        with self._queue.track_inprogress(), self._latency.labels(scope["path"]).time():
            try:
                await self._app(scope, receive, send_and_record_status)
            finally:
                self._requests.labels(scope["path"], status_code).inc()
