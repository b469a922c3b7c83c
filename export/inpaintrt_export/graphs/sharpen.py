"""Sharpening the soft edges of a smooth fill."""

import torch
from torch import Tensor

from inpaintrt_export.graphs.operators import box_blur, dilate, to_luma

_RADIUS = 3  # pixels
_STRENGTH = 0.8
_SOFT_ENERGY = 0.52  # of the known pixels' high-frequency energy; a fill with more is not sharpened


def apply_shock_filter(image: Tensor, hole: Tensor) -> Tensor:
    """Move each pixel of the hole towards the nearer of its neighbourhood's extremes.

    A fill that has about as much high-frequency energy as the known pixels, as LaMa's has, is left as it is.
    """
    luma = to_luma(image)
    smooth = box_blur(luma)
    interior = (box_blur(hole, 5) * 2 - 1).clamp(min=0) * hole
    regions = torch.cat([interior.square(), 1 - hole], 1)
    energy = ((luma - smooth).abs() * regions).mean((2, 3), keepdim=True) / (regions.mean((2, 3), keepdim=True) + 1e-6)
    softness = ((_SOFT_ENERGY - energy[:, :1] / (energy[:, 1:] + 0.05)) * 8).clamp(0, 1)

    extremes = dilate(torch.cat([smooth, -smooth], 1), _RADIUS)
    high, low = extremes[:, :1], -extremes[:, 1:]
    side = (4 * (2 * smooth - high - low) / (high - low + 1)).tanh()
    edge = ((high - low - 6) / 20).clamp(0, 1)
    shock = ((high + low + side.sign() * (high - low)) * 0.5 - luma) * side.abs() * _STRENGTH
    flattening = smooth - luma  # away from edges, this removes the network's faint ripples
    return image + (flattening + (shock - flattening) * edge) * (interior * softness)
