"""Giving a fill the high-frequency energy that it lacks, from the known pixels.

Each band of a Laplacian pyramid is copied at its own resolution, so the seams between regions blend by themselves.
A copy is added where the fill lacks detail, and replaces the fill where both show the same edge.
"""

from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional as F

from inpaintrt_export.graphs.blend import BlendStage
from inpaintrt_export.graphs.guide import CELL_SIZE, Guide, GuideBuilder, pool_to_cells
from inpaintrt_export.graphs.line_drawing import LineDrawer
from inpaintrt_export.graphs.matching import OffsetMatcher
from inpaintrt_export.graphs.operators import (
    box_blur,
    from_tints,
    gather_pixels,
    make_range,
    move_last_axis,
    restore_known_pixels,
    to_luma,
    to_tints,
    upsample,
)
from inpaintrt_export.graphs.sharpen import apply_shock_filter

_BAND_GAINS = (1.0, 0.9, 0.5)  # finest first; coarser structure stays the network's
# A copy is scaled to this multiple of the expected amplitude, but is left as it is up to the tolerated multiple.
_TARGET_AMPLITUDE, _TOLERATED_AMPLITUDE, _MAX_GAIN = 1.25, 1.65, 1.45
_NEAR_GAIN = 0.72  # near the boundary, more of the network's own detail is right
_PEAK_PER_AMPLITUDE = 4.0  # a copy's peaks are clipped, which mutes stray edges
_FAINT_ENERGY = 10.0


def _shift_planes(planes: Tensor, offsets: Tensor, pixel_size: int) -> Tensor:
    """Read `planes`, which has `pixel_size` image pixels per pixel, along the offset field."""
    offsets = F.interpolate((offsets / pixel_size + 0.5).floor(), planes.shape[2:], mode="nearest")
    x, y = make_range(planes.shape[3], planes), make_range(planes.shape[2], planes)[:, None]
    return move_last_axis(gather_pixels(planes, offsets[:, 0] + x, offsets[:, 1] + y), 1)


def _build_laplacian_pyramid(image: Tensor) -> tuple[list[Tensor], Tensor]:
    """Return the bands, finest first, and the image at one pixel per cell."""
    levels = [image]
    for _ in _BAND_GAINS:
        levels.append(F.avg_pool2d(levels[-1], 4, 2, 1, count_include_pad=False))
    return [fine - upsample(coarse) for fine, coarse in pairwise(levels)], levels[-2]


def _compute_gain(guide: Guide, colors: Tensor, offsets: Tensor) -> Tensor:
    """For each cell, the gain that brings its copy to the expected amplitude, or 0 if the source is unsuitable."""
    source = _shift_planes(torch.cat([guide.amplitude, guide.contrast, colors], 1), offsets, CELL_SIZE)
    ratio = (guide.expected_amplitude + 0.1) / (box_blur(source[:, :1]) + 0.1)
    gain = torch.maximum(_TARGET_AMPLITUDE * ratio, (_TOLERATED_AMPLITUDE * ratio).clamp(0, 1)).clamp(0.0, _MAX_GAIN)
    gain = gain * (1 - 3 * (1 - _NEAR_GAIN) * guide.nearness).clamp(_NEAR_GAIN, 1.0)
    color_error = (source[:, 2:] - colors).square().mean(1, keepdim=True).sqrt()
    gain = gain * (2 - color_error / (15 + 3 * guide.expected_amplitude)).clamp(0, 1)
    return gain * (3 - 2 * source[:, 1:2] / guide.max_contrast).clamp(0, 1)


def _transfer_bands(
    bands: list[Tensor], lumas: list[Tensor], offsets: Tensor, gain: Tensor, limit: Tensor, hole: Tensor
) -> Tensor:
    """Return what to add to the image."""
    copies = [_shift_planes(band, offsets, 2**level) for level, band in enumerate(bands)]
    moments = [
        box_blur(pool_to_cells(torch.cat([own * own, copy * copy, own * copy], 1), level))
        for level, (own, copy) in enumerate(zip(lumas, map(to_luma, copies), strict=True))
    ]
    own_energy, copy_energy, covariance = box_blur(moments[1] + moments[2]).chunk(3, 1)
    correlation = covariance / ((own_energy + _FAINT_ENERGY) * (copy_energy + _FAINT_ENERGY)).sqrt()
    agreement = (correlation * 5 - 4).clamp(0, 1)

    changes: list[Tensor] = []
    for level, band_gain in reversed(list(enumerate(_BAND_GAINS))):
        energy_deficit = (gain.square() - moments[level][:, :1] / (moments[level][:, 1:2] + 1e-3)).clamp(min=0).sqrt()
        weights = torch.cat([energy_deficit * band_gain * (1 - agreement), agreement, limit], 1)
        added, replaced, bound = (upsample(weights, factor) if (factor := CELL_SIZE >> level) > 1 else weights).chunk(
            3, 1
        )
        change = torch.minimum(torch.maximum(added * copies[level], -bound), bound)
        change = change + replaced * (copies[level] - bands[level])
        if level:  # what reaches past the boundary is cut off, which would leave a step
            change = change * F.avg_pool2d(hole, 2**level).square()
        changes.append(change + upsample(changes[-1]) if changes else change)
    return changes[-1]


class TextureStage(BlendStage):
    """`BlendStage`, whose `fill` is `smooth` here, and then sharpened edges, straight lines and texture.

    It is for a network that is too small to draw those itself.
    """

    outputs = ("output", "fill", "smooth")

    def __init__(self) -> None:
        super().__init__()
        self.line_drawer, self.guide_builder, self.matcher = LineDrawer(), GuideBuilder(), OffsetMatcher()

    def forward(self, image: Tensor, mask: Tensor, dilated_mask: Tensor, prediction: Tensor) -> tuple[Tensor, ...]:
        smooth, hole, boundary = self.blend(dilated_mask, prediction)
        planes = self.line_drawer(apply_shock_filter(smooth, hole), hole)

        bands, colors = _build_laplacian_pyramid(planes)
        lumas = [to_luma(band) for band in bands]
        guide = self.guide_builder(colors, lumas, hole, boundary.measure_excess(to_tints(smooth), CELL_SIZE))
        offsets = self.matcher(guide, upsample(lumas[1] + upsample(lumas[2])))
        gain, limit = _compute_gain(guide, colors, offsets), _PEAK_PER_AMPLITUDE * guide.expected_amplitude + 2
        textured = boundary.clip(to_tints(planes + _transfer_bands(bands, lumas, offsets, gain, limit, hole)))
        outputs = restore_known_pixels(image, mask, torch.where(hole > 0, from_tints(textured), smooth))
        return *outputs, restore_known_pixels(image, mask, smooth)[1]
