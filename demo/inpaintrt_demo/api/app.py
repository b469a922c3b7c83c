"""The application that `inpaintrt serve` runs."""

from functools import partial
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Response
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest

from inpaintrt.parameters import translate_parameters
from inpaintrt_demo.api.admission import AdmissionMiddleware
from inpaintrt_demo.api.fill import FIELD_BY_PARAMETER, FILL_ROUTE, add_fill_route
from inpaintrt_demo.api.iopaint import IOPAINT_ROUTE, add_iopaint_route
from inpaintrt_demo.api.metrics import MetricsMiddleware
from inpaintrt_demo.api.responses import add_error_handlers
from inpaintrt_demo.api.select import SELECT_ROUTE, add_select_route
from inpaintrt_demo.api.workers import WorkerPool
from inpaintrt_demo.limits import Limits
from inpaintrt_demo.models import ModelRegistry


def create_api(models: ModelRegistry, limits: Limits) -> FastAPI:
    """Return an ASGI application that serves `models` within `limits`."""
    app = FastAPIOffline(title="inpaintrt", version=version("inpaintrt"), redoc_url=None)
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    routes = FILL_ROUTE, IOPAINT_ROUTE, SELECT_ROUTE
    app.add_middleware(AdmissionMiddleware, routes, limits)
    app.add_middleware(MetricsMiddleware, routes, registry)  # outermost, so it counts rejections
    add_error_handlers(app)

    format_error = partial(translate_parameters, controls=FIELD_BY_PARAMETER, template="{control}={value}")
    workers, selection_workers = WorkerPool(format_error), WorkerPool(format_error)
    add_fill_route(app, models, limits, workers, selection_workers)
    add_select_route(app, models, limits, selection_workers)
    add_iopaint_route(app, models, limits, workers)

    @app.get("/health")
    async def get_health() -> dict[str, Any]:
        """The loaded models and the limits."""
        descriptions = {
            name: {"task": inpainter.task, "backend": inpainter.backend, "precision": inpainter.precision}
            for name, inpainter in models.inpainters.items()
        }
        return {"status": "ok", "models": descriptions, "limits": vars(limits)}

    @app.get("/metrics", response_class=Response)
    async def get_metrics() -> Response:
        """Prometheus metrics."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return app
