"""`POST /api/v1/inpaint`, which follows IOPaint's conventions instead of the library's."""

import base64
from dataclasses import replace

import numpy as np
from fastapi import FastAPI, Request, Response
from PIL import Image
from pydantic import BaseModel, Field

from inpaintrt import Inpainter, InputError
from inpaintrt.arrays import Array, get_color_planes
from inpaintrt_demo.api.responses import OPENAPI_RESPONSES, create_image_response
from inpaintrt_demo.api.workers import Job, WorkerPool
from inpaintrt_demo.limits import Limits
from inpaintrt_demo.models import ModelRegistry

IOPAINT_ROUTE = "/api/v1/inpaint"
_DEFAULT_SEED, _RANDOM_SEED = 42, -1
_MAX_BORDER = 128


class IOPaintRequest(BaseModel):
    """IOPaint's other fields are accepted and ignored."""

    image: str = Field(description="Base64, or a data URL.")
    mask: str = Field(description="Base64, or a data URL. Grey levels over 127 are the hole, and alpha is ignored.")
    sd_seed: int = Field(_DEFAULT_SEED, description="Returned as X-Seed. The fill does not depend on it.")


def add_iopaint_route(app: FastAPI, models: ModelRegistry, limits: Limits, workers: WorkerPool) -> None:
    """Add the route to `app`. It decodes within `limits`, and runs the first scene model of `models` on `workers`."""

    @app.post(IOPAINT_ROUTE, response_class=Response, responses=OPENAPI_RESPONSES)
    async def inpaint(request: Request, body: IOPaintRequest) -> Response:
        """IOPaint's route. The response has the photo's own format, and its alpha channel unchanged."""

        def fill_photo(job: Job) -> Response:
            inpainter = models.get_inpainter(None, "scene")
            photo = limits.decode_upload(_decode_base64(body.image, "image"), "image")
            hole = _threshold_mask(limits.decode_upload(_decode_base64(body.mask, "mask"), "mask").pixels)
            if photo.pixels.shape[:2] != hole.shape:
                sizes = ("{1}x{0}".format(*array.shape) for array in (photo.pixels, hole))
                raise InputError("image is {} but mask is {}: they must have one size".format(*sizes))
            job.raise_if_cancelled()
            pixels = photo.pixels.copy()
            color_planes = get_color_planes(pixels)  # IOPaint returns alpha unchanged
            color_planes[...] = _fill_hole(inpainter, color_planes, hole)
            job.raise_if_cancelled()
            response = create_image_response(replace(photo, pixels=pixels), photo.format, inpainter)
            response.headers["X-Seed"] = str(_DEFAULT_SEED if body.sd_seed == _RANDOM_SEED else body.sd_seed)
            return response

        return await workers.run_job(request, fill_photo)


def _decode_base64(text: str, name: str) -> bytes:
    try:
        return base64.b64decode("".join(text.rpartition(",")[2].split()), validate=True)
    except ValueError as error:
        raise InputError(f"{name} is not base64 or a data URL") from error


def _threshold_mask(mask: Array) -> Array:
    """IOPaint's hole: Pillow's conversion to "L", which ignores alpha, and a fixed threshold."""
    if mask.dtype == np.uint16 and mask.ndim == 3:
        mask = (mask >> 8).astype(np.uint8)  # as Pillow reads 16-bit files with several channels
    return np.asarray(Image.fromarray(mask).convert("L")) > 127


def _fill_hole(inpainter: Inpainter, pixels: Array, hole: Array) -> Array:
    """The library needs known pixels, so an image that is all hole is filled inside a grey border."""
    if not hole.all():
        return inpainter(pixels, hole, hole="white")
    height, width = pixels.shape[:2]
    border, max_value = min(max(height, width) // 64 + 16, _MAX_BORDER), np.iinfo(pixels.dtype).max
    padded = np.full((height + 2 * border, width + 2 * border, *pixels.shape[2:]), max_value // 2, pixels.dtype)
    return inpainter(padded, np.pad(hole, border), hole="white")[border:-border, border:-border]
