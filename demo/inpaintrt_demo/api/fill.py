"""`POST /v1/fill`."""

from dataclasses import replace
from typing import Annotated, Literal

from fastapi import FastAPI, File, Form, HTTPException, Request, Response, UploadFile

from inpaintrt.io.masks import HoleColor
from inpaintrt_demo.api.responses import OPENAPI_RESPONSES, create_image_response
from inpaintrt_demo.api.select import SelectionFields, select_as_png
from inpaintrt_demo.api.workers import Job, WorkerPool
from inpaintrt_demo.limits import Limits
from inpaintrt_demo.models import ModelRegistry

FILL_ROUTE = "/v1/fill"
FIELD_BY_PARAMETER = {name: name for name in ("grow", "hole", "model", "reference", "texture")} | {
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
        mask: Annotated[UploadFile | None, File(description="White is the hole. Or use point and box.")] = None,
        reference: Annotated[UploadFile | None, File(description="Another photo of the face, if there is one.")] = None,
        model: Annotated[str | None, Form(description="A name from /health.")] = None,
        hole: Annotated[HoleColor | None, Form(description="The mask's colour that marks the hole.")] = None,
        grow: Annotated[int, Form(ge=0, le=10_000, description="Dilate the hole by this many pixels.")] = 0,
        texture: Annotated[bool, Form(description="Transfer the photo's texture into the fill.")] = True,
        format: Annotated[Literal["png", "jpeg", "webp", "tiff"], Form(description="Only jpeg is lossy.")] = "png",
    ) -> Response:
        """Fill the hole. The default model is the first scene model or, with a reference, the first face model."""
        if not mask and not prompts:
            raise HTTPException(422, "mask: Field required, unless point or box is given")
        if prompts and (mask or hole):
            raise HTTPException(422, "point, box and exclude replace mask and hole: send only one of the two groups")

        selection = b""
        if prompts:
            selection = await selection_workers.run_job(
                request, lambda _: select_as_png(models, limits, image, prompts)
            )

        def fill_photo(job: Job) -> Response:
            inpainter = models.get_inpainter(model, "face" if reference else "scene")
            image.file.seek(0)
            photo = limits.decode_upload(image.file.read(), "image")
            mask_pixels = limits.decode_upload(mask.file.read() if mask else selection, "mask").pixels
            reference_pixels = limits.decode_upload(reference.file.read(), "reference").pixels if reference else None
            job.raise_if_cancelled()
            pixels = inpainter(photo.pixels, mask_pixels, reference_pixels, hole=hole, grow=grow, texture=texture)
            job.raise_if_cancelled()
            result = replace(photo, pixels=pixels, encoder_options={})  # `format` alone selects the compression
            return create_image_response(result, format.upper(), inpainter)

        return await workers.run_job(request, fill_photo)
