"""`POST /v1/fill`."""

from dataclasses import replace
from typing import Annotated, Literal

import cv2
import numpy as np
from fastapi import FastAPI, File, Form, HTTPException, Request, Response, UploadFile

from inpaintrt.io.masks import HoleColor, combine_holes, find_hole
from inpaintrt.io.photo import Photo
from inpaintrt_demo.api.responses import OPENAPI_RESPONSES, create_image_response
from inpaintrt_demo.api.select import RegionField, SelectionFields, parse_region_field, select_as_png
from inpaintrt_demo.api.workers import Job, WorkerPool
from inpaintrt_demo.limits import Limits
from inpaintrt_demo.models import ModelRegistry

FILL_ROUTE = "/v1/fill"
FIELD_BY_PARAMETER = {name: name for name in ("grow", "hole", "model", "reference", "region", "texture")} | {
    "points": "point",
    "boxes": "box",
    "exclude": "exclude",
}


def add_fill_route(
    app: FastAPI, models: ModelRegistry, limits: Limits, workers: WorkerPool, selection_workers: WorkerPool
) -> None:
    """Add the route to `app`. It runs `models` within `limits`, on `workers` and `selection_workers`."""

    @app.post(FILL_ROUTE, response_class=Response, responses=OPENAPI_RESPONSES)
    async def fill(
        request: Request,
        image: Annotated[UploadFile, File(description="The photo.")],
        prompts: SelectionFields,
        mask: Annotated[UploadFile | None, File(description="White is the hole.")] = None,
        text: Annotated[bool, Form(description="Find overlaid text, such as a date stamp.")] = False,
        region: RegionField = None,
        reference: Annotated[UploadFile | None, File(description="Another photo of the face, if there is one.")] = None,
        model: Annotated[str | None, Form(description="A name from /health.")] = None,
        hole: Annotated[HoleColor | None, Form(description="The mask's colour that marks the hole.")] = None,
        grow: Annotated[int, Form(ge=0, le=10_000, description="Dilate the hole by this many pixels.")] = 0,
        texture: Annotated[bool, Form(description="Transfer the photo's texture into the fill.")] = True,
        format: Annotated[Literal["png", "jpeg", "webp", "tiff"], Form(description="Only jpeg is lossy.")] = "png",
        result: Annotated[Literal["photo", "mask"], Form(description="mask: the hole as a PNG, unfilled.")] = "photo",
    ) -> Response:
        """Fill the hole, in which mask, point, box and text add up.

        The default model is the first scene model or, with a reference, the first face model.
        """
        if not (mask or prompts or text):
            raise HTTPException(422, "mask: Field required, unless point, box or text is given")
        if (hole and not mask) or (region and not text):
            raise HTTPException(422, "hole applies only to mask, and region only to text")

        selection = b""
        if prompts:
            selection = await selection_workers.run_job(
                request, lambda _: select_as_png(models, limits, image, prompts)
            )

        def fill_photo(job: Job) -> Response:
            inpainter = models.get_inpainter(model, "face" if reference else "scene")
            image.file.seek(0)
            photo = limits.decode_upload(image.file.read(), "image")
            holes = (
                [find_hole(limits.decode_upload(mask.file.read(), "mask").pixels, photo.pixels, hole)] if mask else []
            )
            if selection:
                holes.append(limits.decode_upload(selection, "the selection").pixels)
            if text:
                job.raise_if_cancelled()
                holes.append(models.get_text_finder()(photo.pixels, parse_region_field(region)))
            hole_mask = combine_holes(holes, grow)
            if result == "mask":
                return create_image_response(Photo(hole_mask * np.uint8(255)), "PNG", inpainter)
            reference_pixels = limits.decode_upload(reference.file.read(), "reference").pixels if reference else None
            job.raise_if_cancelled()
            pixels = inpainter(photo.pixels, hole_mask, reference_pixels, hole="white", texture=texture)
            job.raise_if_cancelled()
            filled = replace(photo, pixels=pixels, encoder_options={})  # `format` alone selects the compression
            response = create_image_response(filled, format.upper(), inpainter)
            response.headers["X-Hole-Pixels"] = str(cv2.countNonZero(hole_mask))
            return response

        return await workers.run_job(request, fill_photo)
