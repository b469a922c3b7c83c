"""Image and error responses."""

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from inpaintrt import Inpainter
from inpaintrt.io.decode import Photo
from inpaintrt.io.encode import encode_photo
from inpaintrt.io.files import FORMAT_BY_SUFFIX

CLIENT_CLOSED_REQUEST = 499  # nginx's status code, which only the metrics see
OPENAPI_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"description": "The resulting image.", "content": {"image/*": {}}},
    400: {"description": "A photo or mask that cannot be used. `detail` names the cause."},
    413: {"description": "Too many bytes or pixels."},
    422: {"description": "A missing or malformed field. `detail` names it."},
    501: {"description": "Selection is not installed, or its model cannot be downloaded."},
    503: {"description": "The queue is full. Retry-After says when to try again."},
}


def create_image_response(photo: Photo, file_format: str, inpainter: Inpainter) -> Response:
    """Encode `photo` as `file_format`, or as PNG if that format is read-only. The headers describe `inpainter`.

    Raises:
        InputError: The format cannot hold the photo.
    """
    file_format = file_format if file_format in FORMAT_BY_SUFFIX.values() else "PNG"
    headers = {"X-Backend": inpainter.backend, "X-Precision": inpainter.precision, "Cache-Control": "no-store"}
    return Response(encode_photo(photo, file_format), headers=headers, media_type=f"image/{file_format.lower()}")


def create_error_response(status_code: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    """Return JSON with `message` as `detail`, and again as `errors`, which IOPaint's clients read."""
    return JSONResponse({"detail": message, "errors": message}, status_code, headers)


def add_error_handlers(app: FastAPI) -> None:
    """Make `app` answer HTTP and validation errors with `create_error_response`."""

    @app.exception_handler(HTTPException)
    async def handle_http_error(request: Request, error: HTTPException) -> Response:
        return create_error_response(error.status_code, error.detail, error.headers)

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(request: Request, error: RequestValidationError) -> Response:
        # FastAPI's default response repeats the input, which here is a photo.
        return create_error_response(422, "; ".join(f"{item['loc'][-1]}: {item['msg']}" for item in error.errors()))
