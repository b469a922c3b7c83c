"""The `demo` and `serve` commands."""

import logging
import signal
import socket
import sys
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option, Typer

from inpaintrt.artifacts.bundles import SHIPPED_GRAPHS
from inpaintrt.cli.options import BackendOption
from inpaintrt.errors import InputError
from inpaintrt_demo.limits import Limits

app = Typer()
log = logging.getLogger("inpaintrt")
_DEFAULT_MODELS = tuple(name for name in SHIPPED_GRAPHS if name != "text")
Host = Annotated[str, Option(help="0.0.0.0 accepts other machines, with no login.")]
Port = Annotated[int, Option(min=0, max=65535, help="0 selects a free port.")]
ModelNames = Annotated[
    list[str] | None, Option("--model", help=f"May be repeated. Default: {', '.join(_DEFAULT_MODELS)}.")
]


def _run_server(create_app: Callable[[], Any], host: str, port: int, start_path: str) -> None:
    import uvicorn

    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(
            f"cannot listen on {host}:{port} ({error.strerror}): choose another --host or --port"
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # uvicorn raises it again, and clean-up must still run
    application = create_app()
    log.info("open http://%s:%d%s", f"[{host}]" if ":" in host else host, listener.getsockname()[1], start_path)
    uvicorn.Server(uvicorn.Config(application, log_level="warning", timeout_graceful_shutdown=5)).run([listener])


@app.command()
def demo(
    host: Host = "127.0.0.1", port: Port = 7860, models: ModelNames = None, backend: BackendOption = "auto"
) -> None:
    """Serve a page on which to brush things out of photos and videos."""
    from inpaintrt_demo.models import ModelRegistry
    from inpaintrt_demo.ui.app import create_demo

    _run_server(lambda: create_demo(ModelRegistry(models or _DEFAULT_MODELS, backend)), host, port, "/")


@app.command()
def serve(
    host: Host = "127.0.0.1",
    port: Port = 8080,
    models: ModelNames = None,
    backend: BackendOption = "auto",
    queue: Annotated[int, Option(min=1, help="Concurrent requests. Further ones get 503.")] = Limits.queue,
    max_megabytes: Annotated[float, Option(min=0, help="The largest request.")] = Limits.body_megabytes,
    max_megapixels: Annotated[float, Option(min=0, max=250, help="The largest photo.")] = Limits.megapixels,
) -> None:
    """Serve the HTTP API."""
    from inpaintrt_demo.api.app import create_api
    from inpaintrt_demo.models import ModelRegistry

    limits = Limits(queue, max_megabytes, max_megapixels)
    _run_server(lambda: create_api(ModelRegistry(models or _DEFAULT_MODELS, backend), limits), host, port, "/docs")
