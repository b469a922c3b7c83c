"""The application that `inpaintrt demo` runs.

No control may send a Gradio event to the server: after such an event loses its connection, Gradio reloads the page,
which discards the editor's history. Requests go through static/client.js instead.
"""

import os
from pathlib import Path

import gradio as gr
from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from inpaintrt_demo.api.responses import add_error_handlers
from inpaintrt_demo.models import ModelRegistry
from inpaintrt_demo.ui.benchmark import add_benchmark_controls, add_benchmark_route
from inpaintrt_demo.ui.privacy import PrivacyMiddleware
from inpaintrt_demo.ui.routes import EDITOR_PATH, add_editor_routes, list_editor_models
from inpaintrt_demo.ui.video import add_video_routes

_TAB_BY_TASK = {"scene": "Remove", "face": "Face", "video": "Video"}
_SCRIPTS = ("editor.js", "benchmark.js")  # loaded with the page, so that they can report a lost connection


def create_demo(models: ModelRegistry) -> FastAPI:
    """Return an ASGI application with an editor tab for each task that `models` can do, and a benchmark tab."""
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    with gr.Blocks(title="inpaintrt", analytics_enabled=False) as page:
        gr.Markdown("## inpaintrt")
        for task, label in _TAB_BY_TASK.items():
            if list_editor_models(models, task):
                with gr.Tab(label):
                    gr.HTML(f'<inpaint-editor task="{task}"></inpaint-editor>', js_on_load=None)
        with gr.Tab("Benchmark"):
            add_benchmark_controls(models)

    app = FastAPI(openapi_url=None)
    add_error_handlers(app)
    add_editor_routes(app, models)
    add_video_routes(app, models)
    add_benchmark_route(app, models)
    app.mount(EDITOR_PATH, StaticFiles(directory=Path(__file__).with_name("static")))
    app.add_middleware(PrivacyMiddleware)
    return gr.mount_gradio_app(
        app,
        page,
        "/",
        head="".join(f'<script type="module" src="{EDITOR_PATH}/{name}"></script>' for name in _SCRIPTS),
        theme=gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"]),
        footer_links=[],
        run_history=False,
        ssr_mode=False,
        enable_monitoring=False,
    )
