"""The margin around a hole that the network and texture transfer do not see."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from inpaintrt.artifacts.stages import FRINGE_WIDTH
from inpaintrt_export.graphs.operators import (
    ALIGNMENT,
    box_blur,
    crop_like,
    dilate,
    pad_to_alignment,
    to_hole,
    to_planes,
    to_tints,
)

# A fringe is a squared colour step across the margin that exceeds the step beyond it, over a window of cells.
_MIN_STEP, _MIN_STEP_RATIO, _WINDOW_SIZE = 9.0, 7.0, 21


def detect_fringe(planes: Tensor, rings: tuple[Tensor, Tensor, Tensor]) -> Tensor:
    """1 in each cell where colour changes much more from the first ring to the second than from there to the third."""
    pooled = [F.avg_pool2d(x, ALIGNMENT) for x in (*(planes * ring for ring in rings), *rings)]
    blurred = box_blur(torch.cat(pooled, 1)).split([3, 3, 3, 1, 1, 1], 1)
    weights = blurred[3:]
    first, second, third = (total / (weight + 1e-6) for total, weight in zip(blurred[:3], weights, strict=True))
    inner_weight, outer_weight = torch.minimum(*weights[:2]), torch.minimum(*weights[1:])
    steps = [to_tints(first - second).square() * inner_weight, to_tints(second - third).square() * outer_weight]
    sums = box_blur(torch.cat([*steps, inner_weight, outer_weight], 1), _WINDOW_SIZE)
    inner_step, outer_step, inner_weight, outer_weight = sums.split([3, 3, 1, 1], 1)
    excess = inner_step / inner_weight.clamp(min=1e-9) - _MIN_STEP_RATIO * outer_step / outer_weight.clamp(min=1e-9)
    return (excess.amax(1, keepdim=True) > _MIN_STEP).float()


def add_fringe(planes: Tensor, original: Tensor) -> tuple[Tensor, Tensor]:
    """Return the hole `original` with the parts of its margin that show a fringe, and with all of its margin."""
    hole = pad_to_alignment(original)
    first = dilate(hole, 1)
    grown = dilate(first, FRINGE_WIDTH - 1)
    second = dilate(grown, 1)
    beyond = dilate(second, 2)
    rings = first - hole, second - grown, dilate(beyond, 1) - beyond
    cropped = crop_like(grown, original)
    # A margin that takes every known pixel would leave the network no context.
    cells = detect_fringe(pad_to_alignment(planes), rings) - cropped.amin((2, 3), keepdim=True)
    fringe = F.interpolate(cells, scale_factor=float(ALIGNMENT))
    return crop_like(torch.maximum(hole, grown * fringe), original), cropped


class MarginStage(nn.Module):
    """A tight mask leaves the object's anti-aliased or JPEG fringe outside it, which would tint the fill.

    The margin joins the hole wherever it shows a fringe. Elsewhere it is the network's best context, and stays known.
    """

    outputs = ("dilated_mask",)

    def forward(self, image: Tensor, mask: Tensor) -> tuple[Tensor, ...]:
        dilated, _ = add_fringe(to_planes(image), to_hole(mask))
        return (dilated.reshape(mask.shape).to(torch.uint8),)
