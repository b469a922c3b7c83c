"""Rejecting a tracker's false matches. Where its object is absent, SAM may select anything, up to the whole frame."""

from typing import NamedTuple

import cv2
import numpy as np

from inpaintrt.arrays import Array
from inpaintrt.io.masks import is_mostly_hole
from inpaintrt.pipelines.video.cuts import is_scene_cut, make_thumbnail

_QUANTILES = np.linspace(0.05, 0.95, 10)
_MAX_COLOR_DISTANCE = 24  # levels between the quantiles of a channel, on average
_MAX_AREA_RATIO = 4  # to the largest area that the object has had


class _Appearance(NamedTuple):
    area: int
    color_quantiles: Array


class TrackVerifier:
    """After a cut or an absence, accepts only a match that resembles its object in color and size."""

    def __init__(self) -> None:
        self._thumbnail: Array | None = None
        self._references: dict[int, list[_Appearance]] = {}  # by object: the first, the largest and the latest
        self._was_found: list[bool] = []

    def verify_matches(self, image: Array, logits: Array) -> list[bool]:
        """Return whether each object's `logits` are a true match in `image`, the network's input for the next frame."""
        image = cv2.resize(image, logits.shape[:0:-1], interpolation=cv2.INTER_AREA)
        thumbnail = make_thumbnail(image, np.zeros(image.shape[:2], np.uint8))
        is_continuous = self._thumbnail is not None and not is_scene_cut(self._thumbnail, thumbnail)
        self._thumbnail, self._was_found = (
            thumbnail,
            [
                self._verify_match(index, image, mask, is_continuous and self._was_found[index])
                for index, mask in enumerate(logits > 0)
            ],
        )
        return self._was_found

    def _verify_match(self, object_index: int, image: Array, mask: Array, is_continuous: bool) -> bool:
        if not mask.any() or is_mostly_hole(mask.view(np.uint8)):
            return False
        match = _Appearance(int(mask.sum()), np.quantile(image[mask], _QUANTILES, 0))
        first, largest, _ = references = self._references.setdefault(object_index, [match] * 3)
        distance = min(np.abs(match.color_quantiles - x.color_quantiles).mean(0).max() for x in references)
        is_similar, is_oversized = distance <= _MAX_COLOR_DISTANCE, match.area > _MAX_AREA_RATIO * largest.area
        # Within a shot, the lighting may change or the object may come into view, but not both at once.
        if is_true := bool((is_similar or not is_oversized) if is_continuous else (is_similar and not is_oversized)):
            references[:] = first, match if match.area > largest.area else largest, match
        return is_true
