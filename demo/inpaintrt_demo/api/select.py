"""`POST /v1/select`, and the selection and region fields that other routes share."""

from typing import Annotated

from fastapi import Depends, FastAPI, File, Form, Request, Response, UploadFile

from inpaintrt.arrays import Array
from inpaintrt.io.encode import encode_photo
from inpaintrt.io.photo import Photo
from inpaintrt.io.regions import Region, parse_region
from inpaintrt.pipelines.selection.objects import EncodedImage
from inpaintrt.pipelines.selection.prompts import parse_prompts
from inpaintrt_demo.api.responses import OPENAPI_RESPONSES
from inpaintrt_demo.api.workers import WorkerPool
from inpaintrt_demo.limits import Limits
from inpaintrt_demo.models import ModelRegistry

SELECT_ROUTE = "/v1/select"


async def _read_selection_fields(
    point: Annotated[list[str] | None, Form(description="X,Y: select the object at this pixel.")] = None,
    box: Annotated[list[str] | None, Form(description="X0,Y0,X1,Y1: select the object in this box.")] = None,
    exclude: Annotated[list[str] | None, Form(description="X,Y: subtract the part at this pixel.")] = None,
) -> dict[str, list[str]]:
    """Return the fields that were sent, as keyword arguments for a `Selector`. A form may send empty ones."""
    fields = {"points": point, "boxes": box, "exclude": exclude}
    return {name: items for name, values in fields.items() if (items := list(filter(None, values or ())))}


SelectionFields = Annotated[dict[str, list[str]], Depends(_read_selection_fields)]
RegionField = Annotated[str | None, Form(description="X0,Y0,X1,Y1: search for overlays only in this rectangle.")]


def parse_region_field(region: str | None) -> Region | None:
    return parse_region(region) if region else None


def encode_upload(models: ModelRegistry, limits: Limits, image: UploadFile) -> EncodedImage:
    """Return the embedding of `image`, which the selector of `models` caches."""
    return models.get_selector().encode_file(image.file.read(), "image", int(limits.megapixels * 1e6))


def select_objects(models: ModelRegistry, limits: Limits, image: UploadFile, prompts: dict[str, list[str]]) -> Array:
    """Return the mask for `prompts` on `image`. Raises InputError as `Selector` does."""
    selector = models.get_selector()
    parse_prompts(**prompts)  # before the encoder runs
    return selector(encode_upload(models, limits, image), **prompts)


def select_as_png(models: ModelRegistry, limits: Limits, image: UploadFile, prompts: dict[str, list[str]]) -> bytes:
    """Return the mask of `select_objects` as a PNG file, which takes little memory while it waits for a worker."""
    return encode_photo(Photo(select_objects(models, limits, image, prompts)), "PNG")


def add_select_route(app: FastAPI, models: ModelRegistry, limits: Limits, workers: WorkerPool) -> None:
    """Add the route to `app`. It decodes within `limits`, and runs the selector of `models` on `workers`."""

    @app.post(SELECT_ROUTE, response_class=Response, responses=OPENAPI_RESPONSES)
    async def select(
        request: Request, image: Annotated[UploadFile, File(description="The photo.")], prompts: SelectionFields
    ) -> Response:
        """Return the PNG mask of the objects at the points and in the boxes. Each field may be repeated."""
        mask = await workers.run_job(request, lambda _: select_as_png(models, limits, image, prompts))
        return Response(mask, headers={"Cache-Control": "no-store"}, media_type="image/png")
