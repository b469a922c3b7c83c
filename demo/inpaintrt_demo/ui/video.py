"""The Video tab's routes. Like the editor's they are stateless: each request uploads the video."""

import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import av
import cv2
import numpy as np
from fastapi import FastAPI, Form, Request, Response, UploadFile

from inpaintrt import InputError, VideoInpainter
from inpaintrt.arrays import Array
from inpaintrt.io.encode import encode_photo
from inpaintrt.io.photo import Photo, check_pixel_count
from inpaintrt.io.video.masks import MaskSequence
from inpaintrt.io.video.orientation import read_display_matrix, to_displayed
from inpaintrt.io.video.pixels import read_pixels, to_planar
from inpaintrt.io.video.sources import ContainerSource
from inpaintrt.io.video.transcode import VideoJob, transcode_video
from inpaintrt_demo.api.admission import AdmissionMiddleware
from inpaintrt_demo.api.workers import Job, WorkerPool
from inpaintrt_demo.limits import Limits
from inpaintrt_demo.models import ModelRegistry
from inpaintrt_demo.ui.layers import parse_layers, rasterize_layers
from inpaintrt_demo.ui.messages import format_page_error
from inpaintrt_demo.ui.previews import encode_photo_preview
from inpaintrt_demo.ui.routes import EDITOR_PATH, create_form_response

_PREVIEW_ROUTE, _FILL_ROUTE = f"{EDITOR_PATH}/video/preview", f"{EDITOR_PATH}/video/fill"
_LIMITS = Limits(queue=4, body_megabytes=2 * Limits.body_megabytes, megapixels=9, body_seconds=600)  # up to 4K
_CONTAINER_FORMATS = "mov,matroska,avi,mpegts"  # not playlists, which name other files and URLs
_LOOKAHEAD = 15


def add_video_routes(app: FastAPI, models: ModelRegistry) -> None:
    """Add the routes that static/video.js calls to `app`. They use the first scene model of `models`."""
    workers = WorkerPool(format_page_error, worker_count=2)
    app.add_middleware(AdmissionMiddleware, [_PREVIEW_ROUTE, _FILL_ROUTE], _LIMITS)

    @app.post(_PREVIEW_ROUTE)
    async def create_preview(request: Request, video: UploadFile) -> Response:
        def run_request(job: Job) -> Response:
            with _store_upload(video) as path:
                pixels = _read_first_frame(path)
            size = {"width": pixels.shape[1], "height": pixels.shape[0]}
            return create_form_response(size, preview=encode_photo_preview(Photo(pixels)))

        return await workers.run_job(request, run_request)

    @app.post(_FILL_ROUTE)
    async def fill_video(
        request: Request, video: UploadFile, layers: UploadFile, lookahead: Annotated[bool, Form()] = False
    ) -> Response:
        def run_request(job: Job) -> Response:
            inpaint = VideoInpainter(models.get_inpainter(None, "scene"))
            with _store_upload(video) as path:
                hole = rasterize_layers(parse_layers(layers.file.read()), iter(()), _read_first_frame(path).shape[:2])
                if not cv2.hasNonZero(hole):
                    raise InputError("nothing is marked: brush over what should go")
                mask, output, start = path.with_name("mask.png"), path.with_name("filled.mp4"), time.perf_counter()
                mask.write_bytes(encode_photo(Photo((hole != 0) * np.uint8(255)), "PNG"))
                fill = partial(inpaint.fill_frames, lookahead=_LOOKAHEAD * lookahead)
                with closing(ContainerSource(str(path), _CONTAINER_FORMATS)) as source:
                    video_job = VideoJob(source, MaskSequence(mask), output, hole="white")
                    frame_count = transcode_video(video_job, fill, lambda: False, job.raise_if_cancelled)
                rate = frame_count / (time.perf_counter() - start)
                summary = f"{frame_count} frames at {rate:.0f} per second, backend {inpaint.inpainter.backend}"
                return Response(output.read_bytes(), media_type="video/mp4", headers={"X-Summary": summary})

        return await workers.run_job(request, run_request)


@contextmanager
def _store_upload(upload: UploadFile) -> Iterator[Path]:
    """Yield a copy in a temporary directory, whose path is removed from error messages."""
    with TemporaryDirectory() as directory:
        path = Path(directory, "the video")
        with path.open("wb") as file:
            shutil.copyfileobj(upload.file, file)
        try:
            yield path
        except InputError as error:
            message = str(error).replace(str(path.with_name("_"))[:-1], "")
            raise InputError(message.replace("write a .mkv file", "use the command inpaintrt video")) from error


def _read_first_frame(path: Path) -> Array:
    with closing(ContainerSource(str(path), _CONTAINER_FORMATS)) as source:
        context = source.stream.codec_context
        check_pixel_count(context.width * context.height, "the video", int(_LIMITS.megapixels * 1e6))
        for frame in source.read_items():
            if isinstance(frame, av.VideoFrame):
                return np.ascontiguousarray(to_displayed(read_pixels(to_planar(frame)), read_display_matrix(frame)))
    raise InputError("the video has no frames")
