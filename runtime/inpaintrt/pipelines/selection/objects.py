"""From prompts to one mask per object: the choice among the network's candidates."""

from functools import lru_cache, partial
from typing import Any, NamedTuple

import cv2
import numpy as np

from inpaintrt.arrays import Array
from inpaintrt.pipelines.selection.network import (
    BOX_LABELS,
    FOREGROUND_LABEL,
    INPUT_SIZE,
    SelectionNetwork,
    get_working_size,
)
from inpaintrt.pipelines.selection.prompts import MAX_PROMPT_COUNT, Coordinates, Prompts

_MIN_PART_SCORE = 0.85  # the predicted IoU from which a part, such as a person's bag, counts as an object
_MIN_STABILITY = 0.5
_MAX_ENCLOSED_FRACTION = 0.5  # of the object's area
_MIN_REMAINING_FRACTION = 0.2  # of a box's object, after a part is excluded


class Segment(NamedTuple):
    """One object's logits, and those of the parts that were subtracted from it."""

    logits: Array
    excluded: Array | None = None


class EncodedImage:
    """A photo's embedding, from `Selector.encode_image`. `shape` is the photo's height and width."""

    def __init__(self, network: SelectionNetwork, embedding: Any, shape: tuple[int, ...]) -> None:
        self.shape = shape[:2]
        # A further click repeats the earlier prompts. The cache holds no reference to `self`, which would be a cycle.
        self.decode_candidates = lru_cache(MAX_PROMPT_COUNT)(partial(_decode_candidates, network, embedding, shape))


def upsample_logits(logits: Array, shape: tuple[int, ...]) -> Array:
    """Return the uint8 mask of `logits`, at the working size for a photo of `shape`."""
    return (cv2.resize(logits, get_working_size(shape)) > 0).view(np.uint8)


def select_objects(image: EncodedImage, prompts: Prompts) -> list[Segment]:
    """Return a segment for each point and box. Each is decoded by itself, so a further one only adds."""
    return [_select_object(image, prompt, prompts.exclude) for prompt in (*prompts.boxes, *prompts.points)]


def _decode_candidates(
    network: SelectionNetwork, embedding: Any, shape: tuple[int, ...], coordinates: Coordinates, labels: tuple[int, ...]
) -> tuple[Array, Array]:
    """Return the candidates' logits and scores, from the largest to the smallest."""
    points = np.reshape(coordinates, (-1, 2)) * INPUT_SIZE / shape[1::-1]
    logits, scores = network.decode_masks(embedding, points, labels)
    order = np.argsort(-(logits > 0).sum((1, 2)))
    return logits[order], scores[order]


def _select_object(image: EncodedImage, prompt: Coordinates, exclude: tuple[Coordinates, ...]) -> Segment:
    is_box = len(prompt) == 4
    candidates, scores = image.decode_candidates(prompt, BOX_LABELS if is_box else (FOREGROUND_LABEL,))
    # The best score often goes to a detail, such as the label on a can, so the largest candidate is preferred.
    is_part = not is_box and scores[1] > max(scores[0], _MIN_PART_SCORE)
    logits = _fill_enclosed_regions(candidates[int(is_part or not _is_stable(candidates[0]))])
    if not exclude:
        return Segment(logits)
    excluded = np.max([_select_excluded_part(image, point, prompt, logits) for point in exclude], 0)
    # The dilation by one cell leaves no sliver where the outlines of the two masks nearly coincide.
    return Segment(np.minimum(logits, -cv2.dilate(excluded, np.ones((3, 3), np.uint8))), excluded)


def _fill_enclosed_regions(logits: Array) -> Array:
    """Add what the object encloses, such as the coffee in a cup, which would otherwise float in the fill."""
    labels: Array = cv2.connectedComponents(np.pad(logits <= 0, 1, constant_values=True).view(np.uint8))[1]
    is_enclosed = np.bincount(labels.ravel()) < _MAX_ENCLOSED_FRACTION * (logits > 0).sum()
    is_enclosed[labels[0, 0]] = False
    return np.where(is_enclosed[labels[1:-1, 1:-1]], np.abs(logits), logits)


def _select_excluded_part(image: EncodedImage, point: Coordinates, prompt: Coordinates, logits: Array) -> Array:
    """Return the best candidate at `point` that leaves the object of `prompt` selected, or else the smallest."""
    candidates, scores = image.decode_candidates(point, (FOREGROUND_LABEL,))
    if len(prompt) == 4:
        is_distinct = (np.minimum(logits, -candidates) > 0).sum((1, 2)) > _MIN_REMAINING_FRACTION * (logits > 0).sum()
    else:
        is_distinct = _sample_logits(candidates, prompt, image.shape) < 0
    return candidates[np.argmax(scores * is_distinct) if is_distinct.any() else -1]


def _is_stable(logits: Array) -> bool:
    """SAM's stability score: a mask that changes much with the threshold is noise."""
    return bool((logits > 1).sum() > _MIN_STABILITY * (logits > -1).sum())


def _sample_logits(logits: Array, point: Coordinates, shape: tuple[int, ...]) -> Array:
    side = logits.shape[-1]
    return logits[..., int(point[1] * side / shape[0]), int(point[0] * side / shape[1])]
