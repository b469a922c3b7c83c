"""The Benchmark tab."""

import base64
from dataclasses import astuple, replace
from typing import Literal, get_args

import gradio as gr
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from inpaintrt import InputError
from inpaintrt.backends.registry import list_auto_backends
from inpaintrt.bench.chart import draw_chart
from inpaintrt.bench.job import BenchmarkJob
from inpaintrt.bench.results import HEADINGS, BenchmarkResult
from inpaintrt.bench.suite import measure_in_subprocess
from inpaintrt_demo.api.admission import AdmissionMiddleware
from inpaintrt_demo.api.workers import Job, WorkerPool
from inpaintrt_demo.limits import Limits
from inpaintrt_demo.models import ModelRegistry
from inpaintrt_demo.ui.messages import format_page_error
from inpaintrt_demo.ui.routes import EDITOR_PATH

_ROUTE = f"{EDITOR_PATH}/benchmark"
_RUN_COUNT = 20
_Size = Literal[256, 512, 1024]


class BenchmarkRequest(BaseModel):
    """The values of the tab's controls."""

    names: list[str]
    backends: list[str]
    size: _Size


def add_benchmark_controls(models: ModelRegistry) -> None:
    """Add controls that benchmark `models` to the enclosing Gradio container."""
    default_name, inpainter = next(iter(models.inpainters.items()))
    backends = list(dict.fromkeys((*list_auto_backends(), inpainter.backend)))
    with gr.Row():
        inputs = [
            gr.CheckboxGroup(list(models.inpainters), value=[default_name], label="Models"),
            gr.CheckboxGroup(backends, value=[inpainter.backend], label="Backends"),
            gr.Radio(get_args(_Size), value=256, label="Size in pixels"),
        ]
    button = gr.Button("Measure", variant="primary")
    status = gr.Textbox(label="Status", interactive=False)
    table = gr.Dataframe(headers=list(HEADINGS), interactive=False, elem_id="benchmark-table")
    chart = gr.HTML(js_on_load=None)

    start_script = "() => [{__type__: 'update', interactive: false}, 'Measuring…']"
    run_script = f"async (...values) => (await import('{EDITOR_PATH}/benchmark.js')).runBenchmark(...values)"
    button.click(None, None, [button, status], js=start_script).then(
        None, inputs, [button, status, table, chart], js=run_script
    )


def add_benchmark_route(app: FastAPI, models: ModelRegistry) -> None:
    """Add the route that static/benchmark.js calls to `app`. It benchmarks `models`, one request at a time."""
    workers = WorkerPool(format_page_error, worker_count=1)
    app.add_middleware(AdmissionMiddleware, [_ROUTE], Limits(body_megabytes=0.1))

    @app.post(_ROUTE)
    async def run_benchmark(request: Request, body: BenchmarkRequest) -> Response:
        def run_request(job: Job) -> Response:
            if not body.names or not body.backends or not set(body.names) <= models.sources.keys():
                raise InputError("select at least one of “Models” and one of “Backends”")
            benchmark_job = BenchmarkJob(crop_sizes=((body.size, body.size),))
            rows: list[BenchmarkResult] = []
            for name in body.names:
                for backend in body.backends:
                    job.raise_if_cancelled()
                    try:
                        results = measure_in_subprocess(models.sources[name], backend, benchmark_job, _RUN_COUNT)
                    except InputError as error:
                        message = f"deselect {backend} in “Backends”, since {name} fails on it: {error}"
                        raise InputError(message) from error
                    rows += [replace(row, model=name) for row in results]
            cells = [[round(value, 1) if isinstance(value, float) else value for value in astuple(row)] for row in rows]
            chart_url = f"data:image/png;base64,{base64.b64encode(draw_chart(rows)).decode()}"
            return JSONResponse({"table": {"headers": HEADINGS, "data": cells}, "chartUrl": chart_url})

        return await workers.run_job(request, run_request)
