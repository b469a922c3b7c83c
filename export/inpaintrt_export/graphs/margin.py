"""The margin around a hole that the network and texture transfer do not see."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from inpaintrt_export.graphs.operators import (
    ALIGNMENT,
    box_blur,
    crop_like,
    dilate,
    get_size,
    pad_to_alignment,
    to_hole,
    to_planes,
    to_tints,
)

_MIN_MARGIN, _MAX_MARGIN = 3, 6  # photo pixels
_PHOTO_SIZE_PER_PIXEL = 800  # of the longer side, for each pixel of margin
# A fringe is a squared colour step across the margin that exceeds the step beyond it, over a window of cells.
_MIN_STEP, _MIN_STEP_RATIO, _WINDOW_SIZE = 9.0, 7.0, 21


def detect_fringe(tints: Tensor, rings: tuple[Tensor, Tensor, Tensor]) -> Tensor:
    """1 where colour changes much more from the first ring to the second than from the second to the third."""
    weights = [box_blur(F.avg_pool2d(ring, ALIGNMENT)) for ring in rings]
    first, second, third = (
        box_blur(F.avg_pool2d(tints * ring, ALIGNMENT)) / (weight + 1e-6)
        for ring, weight in zip(rings, weights, strict=True)
    )
    inner_weight, outer_weight = torch.minimum(*weights[:2]), torch.minimum(*weights[1:])
    steps = [(first - second).square() * inner_weight, (second - third).square() * outer_weight]
    sums = box_blur(torch.cat([*steps, inner_weight, outer_weight], 1), _WINDOW_SIZE)
    excess = sums[:, :3] / sums[:, 6:7].clamp(min=1e-9) - _MIN_STEP_RATIO * sums[:, 3:6] / sums[:, 7:].clamp(min=1e-9)
    return F.interpolate((excess.amax(1, keepdim=True) > _MIN_STEP).float(), scale_factor=float(ALIGNMENT))


class MarginStage(nn.Module):
    """A tight mask leaves the object's anti-aliased or JPEG fringe outside it, which would tint the fill.

    The margin is hidden wherever it shows a fringe. Elsewhere it is the network's best context, and stays visible.
    """

    outputs = ("hidden",)

    def forward(self, image: Tensor, mask: Tensor, geometry: Tensor) -> tuple[Tensor, ...]:
        """`geometry` is [N,2]: the photo's longer side, or 0 if `image` is all of it, and photo pixels per pixel."""
        original = to_hole(mask)
        photo_size = torch.maximum(geometry[:, :1, None, None], get_size(original).amax(0, keepdim=True))
        radius = (photo_size / _PHOTO_SIZE_PER_PIXEL).clamp(_MIN_MARGIN, _MAX_MARGIN) / geometry[:, 1:, None, None]
        hole = pad_to_alignment(original)
        grown = first = dilate(hole, 1)
        for step in range(1, _MAX_MARGIN):
            grown = torch.maximum(grown, dilate(grown, 1) * (radius > step + 0.4).float())

        tints = to_tints(pad_to_alignment(to_planes(image)))
        second = dilate(grown, 1)
        beyond = dilate(second, 2)
        fringe = detect_fringe(tints, (first - hole, second - grown, dilate(beyond, 1) - beyond))
        has_context = 1 - grown.amin((2, 3), keepdim=True)  # a margin never hides the last known pixel
        hidden = crop_like(torch.maximum(hole, grown * fringe * has_context), original)
        return (hidden.squeeze(1).unsqueeze(3).to(torch.uint8),)
