"""Fitting the network's fill to the pixels around the hole."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from inpaintrt_export.graphs.matching import FIELD_SIZE
from inpaintrt_export.graphs.operators import (
    ALIGNMENT,
    crop_like,
    dilate,
    from_tints,
    pad_to_alignment,
    resize,
    to_hole,
    to_pixels,
    to_planes,
    to_tints,
    upsample,
)

_BOUNDARY_WIDTH = 2  # cells of 2 px
_CLIP_RADIUS = 6  # cells of ALIGNMENT px
_EXCLUDED = 1024.0  # more than the range of any tint


class BoundaryRange:
    """The range of brightness and tints on the known pixels that touch the hole."""

    def __init__(self, image: Tensor, hidden: Tensor) -> None:
        self._hidden, self._tints = hidden, to_tints(image)
        near = F.interpolate(dilate(F.max_pool2d(hidden, 2), _BOUNDARY_WIDTH), scale_factor=2.0)
        penalty = (near - hidden - 1) * _EXCLUDED
        bounds = torch.cat([F.max_pool2d(x, ALIGNMENT) for x in (penalty + self._tints, penalty - self._tints)], 1)

        # The maxima, then the negated minima. Where no boundary is in reach, the whole boundary counts.
        local, overall = dilate(bounds, _CLIP_RADIUS), bounds.amax((2, 3), keepdim=True)
        self._overall = torch.where(overall > -_EXCLUDED / 2, overall, _EXCLUDED)
        bounds = upsample(torch.where(local > -_EXCLUDED / 2, local, self._overall), ALIGNMENT)
        self._high, self._low = bounds[:, :3], -bounds[:, 3:]

    def clip(self, fill: Tensor) -> Tensor:
        """Clip the hole to the range on the nearby boundary.

        A flat or grey background then stays exactly so, and a colour that does not touch the hole cannot tint it.
        """
        tints = to_tints(fill)
        return fill + from_tints(torch.minimum(torch.maximum(tints, self._low), self._high) - tints) * self._hidden

    def measure_excess(self, cell_size: int) -> Tensor:
        """For each cell of the image, the most grey levels by which a pixel leaves the whole boundary's range."""
        extremes = torch.cat([F.max_pool2d(x, cell_size) for x in (self._tints, -self._tints)], 1)
        return (extremes - self._overall).amax(1, keepdim=True)


def composite(image: Tensor, mask: Tensor, fill: Tensor) -> Tensor:
    """Pixels: the padded planes `fill` in the hole, and `image` exactly elsewhere."""
    hole = to_hole(mask)
    return to_pixels(to_planes(image) * (1 - hole) + crop_like(fill, hole) * hole)


class BlendStage(nn.Module):
    """The finished image without texture. Its `field` is zero, so that `UpscaleStage` copies nothing."""

    outputs = ("output", "field")

    def forward(self, image: Tensor, mask: Tensor, hidden: Tensor, fill: Tensor) -> tuple[Tensor, ...]:
        """`fill` is the network's output for the mask `hidden`, which covers `mask` and its margin."""
        planes = pad_to_alignment(to_planes(fill))
        clipped = BoundaryRange(planes, pad_to_alignment(to_hole(hidden))).clip(planes)
        return composite(image, mask, clipped), resize(clipped[:, :1] * 0, FIELD_SIZE).repeat(1, 4, 1, 1)
