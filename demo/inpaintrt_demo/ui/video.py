"""The Video tab's routes. Like the photo routes they are stateless: each request uploads the video."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import Annotated

import numpy as np
from fastapi import FastAPI, File, Form, Request, Response, UploadFile

from inpaintrt import VideoInpainter
from inpaintrt.arrays import Array, convert_like, get_color_planes
from inpaintrt.io.encode import encode_photo
from inpaintrt.io.photo import Photo
from inpaintrt.io.video.holes import HoleSources
from inpaintrt.io.video.items import read_frame_items
from inpaintrt.io.video.logos import attach_logo_hole
from inpaintrt.io.video.masks import MaskSequence
from inpaintrt.io.video.transcode import VideoJob, transcode_video
from inpaintrt_demo.api.admission import AdmissionMiddleware
from inpaintrt_demo.api.select import RegionField, parse_region_field
from inpaintrt_demo.api.workers import Job, WorkerPool
from inpaintrt_demo.limits import Limits
from inpaintrt_demo.models import ModelRegistry
from inpaintrt_demo.ui.messages import format_page_error
from inpaintrt_demo.ui.previews import encode_photo_preview
from inpaintrt_demo.ui.routes import EDITOR_PATH, create_form_response, create_layer_response, read_hole_mask
from inpaintrt_demo.ui.video_uploads import open_video, read_first_frame, store_upload

_PREVIEW_ROUTE, _LOGO_ROUTE, _FILL_ROUTE = (f"{EDITOR_PATH}/video/{name}" for name in ("preview", "logo", "fill"))
_LIMITS = Limits(queue=4, body_megabytes=2 * Limits.body_megabytes, body_seconds=600)
_LOOKAHEAD = 15
_MASK_COLOR = np.array([[[255, 0, 128]]], np.uint8)  # as in static/layers.js


def add_video_routes(app: FastAPI, models: ModelRegistry) -> None:
    """Add the video routes that static/client.js calls to `app`, for the scene models of `models`."""
    workers = WorkerPool(format_page_error, worker_count=2)
    progress_by_id: dict[str, str] = {}  # of the running fills
    app.add_middleware(AdmissionMiddleware, [_PREVIEW_ROUTE, _LOGO_ROUTE, _FILL_ROUTE], _LIMITS)

    @app.get(f"{EDITOR_PATH}/progress")
    async def get_progress(request_id: str) -> str:
        return progress_by_id.get(request_id, "")

    @app.post(_PREVIEW_ROUTE)
    async def create_preview(request: Request, video: UploadFile) -> Response:
        def run_request(job: Job) -> Response:
            with store_upload(video) as path:
                frame = Photo(read_first_frame(path))
            size = {"width": frame.pixels.shape[1], "height": frame.pixels.shape[0]}
            return create_form_response(size, image=encode_photo(frame, "PNG"), preview=encode_photo_preview(frame))

        return await workers.run_job(request, run_request)

    @app.post(_LOGO_ROUTE)
    async def find_logo(request: Request, video: UploadFile, region: RegionField = None) -> Response:
        def run_request(job: Job) -> Response:
            with store_upload(video) as path, closing(open_video(path)) as source:
                read_first_frame(path)  # checks the displayed size
                first = next(attach_logo_hole(read_frame_items(source), source, parse_region_field(region)))
                return create_layer_response(first.holes[0])

        return await workers.run_job(request, run_request)

    @app.post(_FILL_ROUTE)
    async def fill_video(
        request: Request,
        request_id: str,
        video: UploadFile,
        layers: UploadFile,
        model: Annotated[str, Form()],
        masks: Annotated[list[UploadFile] | None, File()] = None,
        lookahead: Annotated[bool, Form()] = False,
        text: Annotated[bool, Form()] = False,
        region: RegionField = None,
        preview: Annotated[bool, Form()] = False,  # tints the holes instead of filling them
    ) -> Response:
        def run_request(job: Job) -> Response:
            inpainter, frame_count = models.get_inpainter(model, "scene"), 0
            fill = partial(VideoInpainter(inpainter).fill_frames, lookahead=_LOOKAHEAD * lookahead)

            def record_frame() -> None:
                nonlocal frame_count
                job.raise_if_cancelled()
                frame_count += 1
                total = f" of {max(source.frame_count, frame_count)}" if source.frame_count else ""  # an estimate
                progress_by_id[request_id] = f"Frame {frame_count}{total}."

            with store_upload(video) as path:
                hole_mask = read_hole_mask(layers, masks, read_first_frame(path).shape[:2], may_be_empty=text)
                mask_path, output_path = path.with_name("mask.png"), path.with_name("filled.mp4")
                mask_path.write_bytes(encode_photo(Photo(hole_mask), "PNG"))
                holes = HoleSources(
                    MaskSequence(mask_path) if hole_mask.any() else None,
                    "white",
                    text_finder=models.get_text_finder() if text else None,
                    region=parse_region_field(region),
                )
                start = time.perf_counter()
                try:
                    with closing(source := open_video(path)):
                        video_job = VideoJob(source, holes, output_path)
                        transcode_video(video_job, _tint_holes if preview else fill, lambda: False, record_frame)
                finally:
                    progress_by_id.pop(request_id, None)
                rate = frame_count / (time.perf_counter() - start)
                summary = f"{frame_count} frames at {rate:.1f} per second, backend {inpainter.backend}"
                return create_form_response({"summary": summary}, video=output_path.read_bytes())

        return await workers.run_job(request, run_request)


def _tint_holes(pairs: Iterable[tuple[Array, Array]]) -> Iterator[Array]:
    for pixels, hole_mask in pairs:
        planes = get_color_planes(result := pixels.copy())
        planes[hole_mask] = planes[hole_mask] // 3 + convert_like(_MASK_COLOR, pixels)[0] // 3 * 2
        yield result
