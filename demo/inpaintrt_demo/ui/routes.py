"""The editor's routes. They are stateless: the browser holds every image, and sends what a request needs."""

import json
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
from fastapi import FastAPI, File, Form, HTTPException, Request, Response, UploadFile
from fastapi.responses import FileResponse

from inpaintrt import InputError, SelectionUnavailableError, samples
from inpaintrt.arrays import Array
from inpaintrt.io.decode import Photo
from inpaintrt.io.encode import encode_photo
from inpaintrt.io.masks import HoleColor, find_hole
from inpaintrt_demo.api.admission import AdmissionMiddleware
from inpaintrt_demo.api.select import RegionField, SelectionFields, encode_upload, parse_region_field, select_objects
from inpaintrt_demo.api.workers import Job, WorkerPool
from inpaintrt_demo.limits import Limits
from inpaintrt_demo.models import ModelRegistry
from inpaintrt_demo.ui.layers import parse_json, parse_layers, rasterize_layers
from inpaintrt_demo.ui.messages import format_page_error
from inpaintrt_demo.ui.previews import encode_hole_preview, encode_photo_preview
from inpaintrt_demo.ui.subtraction import HISTORY_ADAPTER, find_subtracted_part

EDITOR_PATH = "/editor"
_MAX_FILE_MEGABYTES = Limits.body_megabytes
# A request may carry an earlier result, a PNG of up to 8 bytes per pixel, as well as a reference and masks.
_LIMITS = Limits(queue=8, body_megabytes=8 * Limits.megapixels + 3 * _MAX_FILE_MEGABYTES, body_seconds=600)
_EXAMPLES: dict[str, Mapping[str, tuple[Path, ...]]] = {
    "scene": samples.SCENES,
    "face": {"astronaut": (*samples.OCCLUDED_FACE, samples.FACE_REFERENCE)},
    "video": {},
}
_EXAMPLE_PATHS = {path.name: path for group in _EXAMPLES.values() for paths in group.values() for path in paths}


def list_editor_models(models: ModelRegistry, task: str) -> list[str]:
    """Return the names that the editor for `task` offers. `task` is "scene", "face" or "video"."""
    return models.list_names("scene" if task == "video" else task)


def add_editor_routes(app: FastAPI, models: ModelRegistry) -> None:
    """Add the routes that static/client.js calls to `app`, for the editors of `models`."""
    workers, selection_workers = WorkerPool(format_page_error), WorkerPool(format_page_error)
    routes = [f"{EDITOR_PATH}/{name}" for name in ("preview", "mask", "select", "subtract", "text", "fill")]
    app.add_middleware(AdmissionMiddleware, routes, _LIMITS)

    @app.get(f"{EDITOR_PATH}/config")
    async def get_config() -> dict[str, Any]:
        tasks = {
            task: {
                "models": list_editor_models(models, task),
                "examples": {name: [path.name for path in paths] for name, paths in examples.items()},
            }
            for task, examples in _EXAMPLES.items()
        }
        return {"tasks": tasks, "maxFileMegabytes": _MAX_FILE_MEGABYTES, "selectionError": _diagnose_selection(models)}

    @app.get(f"{EDITOR_PATH}/examples/{{name}}")
    async def get_example(name: str) -> Response:
        if name not in _EXAMPLE_PATHS:
            raise HTTPException(404, "there is no such example")
        return FileResponse(_EXAMPLE_PATHS[name])

    @app.post(f"{EDITOR_PATH}/preview")
    async def create_preview(request: Request, image: UploadFile) -> Response:
        def run_request(job: Job) -> Response:
            photo = _decode_file(image, "the file")
            height, width = photo.pixels.shape[:2]
            return create_form_response({"width": width, "height": height}, preview=encode_photo_preview(photo))

        return await workers.run_job(request, run_request)

    @app.post(f"{EDITOR_PATH}/mask")
    async def normalize_mask(
        request: Request, image: UploadFile, mask: UploadFile, hole: Annotated[HoleColor | None, Form()] = None
    ) -> Response:
        def run_request(job: Job) -> Response:
            hole_mask = find_hole(_decode_file(mask, "the file").pixels, _decode_file(image, "the photo").pixels, hole)
            if not cv2.hasNonZero(hole_mask):
                raise InputError("the mask marks no hole")
            return create_layer_response(hole_mask)

        return await workers.run_job(request, run_request)

    @app.post(f"{EDITOR_PATH}/select")
    async def create_selection(request: Request, image: UploadFile, prompts: SelectionFields) -> Response:
        def run_request(job: Job) -> Response:
            return create_layer_response(select_objects(models, _LIMITS, image, prompts))

        return await selection_workers.run_job(request, run_request)

    @app.post(f"{EDITOR_PATH}/subtract")
    async def create_subtraction(request: Request, image: UploadFile, prompts: Annotated[str, Form()]) -> Response:
        def run_request(job: Job) -> Response:
            history = parse_json(HISTORY_ADAPTER, prompts, "prompts")
            return create_layer_response(find_subtracted_part(encode_upload(models, _LIMITS, image), history))

        return await selection_workers.run_job(request, run_request)

    @app.post(f"{EDITOR_PATH}/text")
    async def find_text(request: Request, image: UploadFile, region: RegionField = None) -> Response:
        def run_request(job: Job) -> Response:
            hole_mask = models.get_text_finder()(_decode_file(image, "the photo").pixels, parse_region_field(region))
            if not cv2.hasNonZero(hole_mask):
                raise InputError("no overlaid text was found: mark it with “Brush”")
            return create_layer_response(hole_mask)

        return await workers.run_job(request, run_request)

    @app.post(f"{EDITOR_PATH}/fill")
    async def fill_layers(
        request: Request,
        image: UploadFile,
        layers: UploadFile,  # a file, because Starlette limits other fields to 1 MB
        model: Annotated[str, Form()],
        masks: Annotated[list[UploadFile] | None, File()] = None,
        reference: UploadFile | None = None,
    ) -> Response:
        def run_request(job: Job) -> Response:
            inpainter, photo = models.get_inpainter(model, "scene"), _decode_file(image, "the photo")
            hole_mask = read_hole_mask(layers, masks, photo.pixels.shape[:2])
            reference_pixels = _decode_file(reference, "the reference").pixels if reference else None
            job.raise_if_cancelled()
            start = time.perf_counter()
            result = replace(photo, pixels=inpainter(photo.pixels, hole_mask, reference_pixels, hole="white"))
            milliseconds = (time.perf_counter() - start) * 1000
            job.raise_if_cancelled()
            fields: dict[str, Any] = {
                "summary": f"{milliseconds:.0f} ms, backend {inpainter.backend}, {inpainter.precision}"
            }
            if inpainter.task == "face":
                with suppress(InputError):  # the overlay is optional, and must not discard a finished fill
                    fields["landmarks"] = inpainter.find_landmarks(photo.pixels, hole_mask).tolist()
            return create_form_response(fields, image=encode_photo(result, "PNG"), preview=encode_photo_preview(result))

        return await workers.run_job(request, run_request)


def read_hole_mask(
    layers: UploadFile, masks: list[UploadFile] | None, shape: tuple[int, ...], may_be_empty: bool = False
) -> Array:
    """Rasterise the uploaded `layers` and their `masks` at `shape`. Raises InputError if they mark no hole but must."""
    mask_pixels = (_decode_file(mask, "the mask").pixels for mask in masks or ())
    hole_mask = rasterize_layers(parse_layers(layers.file.read()), mask_pixels, shape)
    if not (may_be_empty or cv2.hasNonZero(hole_mask)):
        raise InputError("nothing is marked: use “Select”, “Brush” or “Open a mask”")
    return hole_mask


def _diagnose_selection(models: ModelRegistry) -> str | None:
    try:
        models.get_selector()
    except SelectionUnavailableError as error:
        return str(error)
    return None


def create_layer_response(hole_mask: Array) -> Response:
    """Return `hole_mask` and its preview, from which the browser makes a mask layer."""
    binary_mask = encode_photo(Photo((hole_mask != 0).view(np.uint8)), "PNG")
    return create_form_response({}, image=binary_mask, preview=encode_hole_preview(hole_mask))


def _decode_file(upload: UploadFile, name: str) -> Photo:
    return _LIMITS.decode_upload(upload.file.read(), name)


def create_form_response(fields: dict[str, Any], **files: bytes) -> Response:
    """multipart/form-data, which browsers parse natively: `fields` as JSON, and one part per file."""
    boundary = secrets.token_hex(16)
    chunks = [f'--{boundary}\r\nContent-Disposition: form-data; name="fields"\r\n\r\n{json.dumps(fields)}'.encode()]
    for name, data in files.items():
        disposition = f'Content-Disposition: form-data; name="{name}"; filename="{name}"'
        chunks += [f"\r\n--{boundary}\r\n{disposition}\r\n\r\n".encode(), data]
    chunks.append(f"\r\n--{boundary}--\r\n".encode())
    return Response(b"".join(chunks), media_type=f"multipart/form-data; boundary={boundary}")
