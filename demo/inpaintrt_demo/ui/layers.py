"""The editor's mask layers, rasterised at the photo's resolution. static/layers.js draws the same on screen."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Literal, TypeVar

import cv2
import numpy as np
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from inpaintrt import InputError
from inpaintrt.arrays import Array

T = TypeVar("T")
_Coordinate = Annotated[float, Field(ge=-1e6, le=1e6)]
_FRACTION_BITS = 4
_MAX_THICKNESS = 32767  # OpenCV's limit


class StrokeLayer(BaseModel):
    """A polyline with round ends, in the photo's pixels. (0, 0) is the top left corner of the first pixel."""

    type: Literal["brush", "eraser"]
    width: float = Field(gt=0, allow_inf_nan=False)
    points: list[tuple[_Coordinate, _Coordinate]] = Field(min_length=1)


class MaskLayer(BaseModel):
    """Stands for the request's next mask file."""

    type: Literal["mask", "subtraction"]


Layer = StrokeLayer | MaskLayer
_LAYERS_ADAPTER = TypeAdapter(list[Layer])


def parse_json(adapter: TypeAdapter[T], data: bytes | str, name: str) -> T:
    """Validate the JSON `data` with `adapter`. Raises InputError, whose message calls `data` by the plural `name`."""
    try:
        return adapter.validate_json(data)
    except ValidationError as error:
        raise InputError(f"the {name} are malformed: {error.errors()[0]['msg']}") from error


def parse_layers(data: bytes) -> list[Layer]:
    """Parse `data`, a JSON array of layers. Raises InputError if it is not one."""
    return parse_json(_LAYERS_ADAPTER, data, "layers")


def rasterize_layers(layers: Sequence[Layer], masks: Iterable[Array], shape: tuple[int, ...]) -> Array:
    """Apply `layers` in order, and return the hole as [H,W] uint8, 255 inside.

    Args:
        layers: Brush strokes and masks add to the hole. Eraser strokes and subtractions remove from earlier layers.
        masks: One [H,W] array per mask layer, non-zero inside its hole.
        shape: The photo's height and width.

    Raises:
        InputError: A mask is missing or has another shape.
    """
    hole_mask, remaining_masks = np.zeros(shape, np.uint8), iter(masks)
    for layer in layers:
        value = 0 if layer.type in ("eraser", "subtraction") else 255
        if isinstance(layer, StrokeLayer):
            # OpenCV's origin is a pixel's centre, and it draws nothing for a single point.
            points = np.rint((np.array([layer.points[0], *layer.points]) - 0.5) * 2**_FRACTION_BITS).astype(np.int32)
            thickness = min(max(round(layer.width) - 1, 1), _MAX_THICKNESS)  # its lines are one pixel wider
            cv2.polylines(hole_mask, [points], False, (value,), thickness, shift=_FRACTION_BITS)
        elif (mask := next(remaining_masks, None)) is not None and mask.shape == shape:
            hole_mask[mask != 0] = value
        else:
            raise InputError("each mask layer needs a greyscale mask of the photo's size")
    return hole_mask
