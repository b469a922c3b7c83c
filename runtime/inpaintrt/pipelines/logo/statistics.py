"""What stays the same over a video's frames, for each pixel."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from inpaintrt.arrays import Array

_EDGE_LEVELS = 12  # the difference across two pixels that counts as a full edge
_FULL_CHANGE_LEVELS, _MIN_WEIGHT = 4, 0.1
_MIN_PRESENCE = 0.65  # the fraction of the frames that must show a logo


@dataclass(frozen=True)
class FrameStatistics:
    """Float32 maps over the frames."""

    mean: Array  # [H,W,3]
    deviation: Array  # [H,W]: the standard deviation, averaged over the channels
    gradients: Array  # [H,W,2], along x and y: 1 or -1 where every frame has a full edge of that sign

    @property
    def radius(self) -> int:
        """The unit of distance in pixels, which follows the frame's size."""
        return max(min(self.deviation.shape) // 180, 2)

    @cached_property
    def sharpness(self) -> Array:
        """The nearby fine detail of `mean`, in levels. Motion averages the scene's away."""
        detail = cv2.absdiff(self.mean, cv2.blur(self.mean, (2 * self.radius + 1,) * 2))
        return cv2.dilate(detail.max(2), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))

    @cached_property
    def persistence(self) -> Array:
        """The larger of `gradients`, but 0 on lines across half of the frame, such as letterbox bars or a horizon."""
        along_x, along_y = cv2.split(abs(self.gradients))
        height, width = along_x.shape
        for plane, size in ((along_x, (1, height // 2 | 1)), (along_y, (width // 2 | 1, 1))):
            line_centers = cv2.blur((plane > 0.5).astype(np.float32), size) > 0.8
            plane[cv2.dilate(line_centers.view(np.uint8), np.ones(size[::-1], np.uint8)) > 0] = 0
        persistence = cv2.max(along_x, along_y)
        # Where the scene's edges average out, a logo stands out even if part of the video lacks it.
        scene_level, logo_level = np.percentile(persistence, (97, 99.9))
        return persistence / np.float32(np.clip(max(logo_level, 2 * scene_level), _MIN_PRESENCE, 1))


def measure_frames(frames: Iterable[Array]) -> FrameStatistics:
    """Accumulate at least one RGB uint8 frame. Memory does not grow with their number.

    A frame that repeats the one before it weighs little, so that a long still shot does not pass for an overlay.
    A blank frame, as in a fade, weighs almost nothing.
    """
    sums: list[Array] = []
    previous, total_weight = None, 0.0
    for frame in frames:
        thumbnail = frame[::8, ::8].copy()
        change = np.inf if previous is None else float(np.median(cv2.absdiff(thumbnail, previous)))
        weight = np.clip(change / _FULL_CHANGE_LEVELS, _MIN_WEIGHT, 1) if np.ptp(thumbnail) > _EDGE_LEVELS else 1e-3
        # Clipping lets many faint edges outweigh a few strong ones, as a median would.
        edges = (
            cv2.Sobel(frame, cv2.CV_32F, *order, ksize=1).clip(-_EDGE_LEVELS, _EDGE_LEVELS)
            for order in ((1, 0), (0, 1))
        )
        sums = sums or [np.zeros(frame.shape, np.float32) for _ in range(4)]
        for total, term in zip(sums, (pixels := frame.astype(np.float32), pixels**2, *edges), strict=True):
            cv2.scaleAdd(term, weight, total, total)
        previous, total_weight = thumbnail, total_weight + float(weight)
    mean, mean_square, along_x, along_y = (total / total_weight for total in sums)
    strongest_channel = (along_x**2 + along_y**2).argmax(2)[..., None]
    gradients = np.dstack([np.take_along_axis(x, strongest_channel, 2) for x in (along_x, along_y)]) / _EDGE_LEVELS
    return FrameStatistics(mean, np.sqrt(np.maximum(mean_square - mean**2, 0)).mean(2), gradients)
