"""The Subtract tool: the region that a click removes from the mask."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field, TypeAdapter

from inpaintrt.arrays import Array
from inpaintrt.io.masks import resize_hole
from inpaintrt.pipelines.selection.holes import create_hole
from inpaintrt.pipelines.selection.network import FOREGROUND_LABEL
from inpaintrt.pipelines.selection.objects import EncodedImage, select_objects, upsample_logits
from inpaintrt.pipelines.selection.prompts import parse_prompts


class Prompt(BaseModel):
    """A click or box, in the photo's pixels."""

    kind: Literal["point", "box", "exclude"]
    coordinates: list[int]


HISTORY_ADAPTER: TypeAdapter[list[Prompt]] = TypeAdapter(Annotated[list[Prompt], Field(min_length=1, max_length=1000)])


def find_subtracted_part(image: EncodedImage, history: Sequence[Prompt]) -> Array:
    """Return the boolean [H,W] region that the last prompt in `history`, an exclusion, removes.

    On a selected object, it is what the exclusion removes from the selection, margin included. Elsewhere, as on a
    stroke, it is the segment under the click, outside the selection.

    Raises:
        InputError: A prompt is malformed or outside the image.
    """
    point = history[-1].coordinates
    parse_prompts([point]).check_bounds(image.shape)
    selection = _select_in_order(image, history[:-1])
    if selection[point[1], point[0]]:
        return selection & ~_select_in_order(image, history)
    candidates, scores = image.decode_candidates(tuple(point), (FOREGROUND_LABEL,))
    return (resize_hole(upsample_logits(candidates[np.argmax(scores)], image.shape), *image.shape) != 0) & ~selection


def _select_in_order(image: EncodedImage, history: Sequence[Prompt]) -> Array:
    """Each exclusion applies only to the points and boxes before it."""
    segments = []
    for index, prompt in enumerate(history):
        if prompt.kind != "exclude":
            exclude = [later.coordinates for later in history[index:] if later.kind == "exclude"]
            prompts = parse_prompts(
                **{"boxes" if prompt.kind == "box" else "points": [prompt.coordinates]}, exclude=exclude
            )
            prompts.check_bounds(image.shape)
            segments += select_objects(image, prompts)
    return np.asarray(create_hole(segments, image.shape), bool)
