"""Propagating the background of earlier video frames into the hole."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from inpaintrt.pipelines.video.state import MOTION_GRID_SIZE, OBSERVED, PLANE_COUNT
from inpaintrt_export.graphs.exportable import InputSpecs
from inpaintrt_export.graphs.margin import detect_fringe
from inpaintrt_export.graphs.operators import (
    box_blur,
    crop_like,
    dilate,
    gather_pixels,
    make_range,
    move_last_axis,
    pad_to_alignment,
    resize,
    to_luma,
)

PROPAGATE_INPUTS: InputSpecs = {
    "frame": ("float32", ["N", 3, "image_height", "image_width"]),
    "region": ("float32", ["N", 1, "image_height", "image_width"]),
    "state": ("float32", ["N", PLANE_COUNT, "image_height", "image_width"]),
    "motion": ("float32", ["N", 3, MOTION_GRID_SIZE, MOTION_GRID_SIZE]),
    "phase": ("float32", ["N", 2, 1, 1]),
}
_FRINGE_WIDTH = 3  # pixels around the hole that may hold the object's colour, and are never propagated
_RING_WIDTH = 2  # pixels beyond the fringe, where the state is compared with the frame instead of being replaced
_CELL_SIZE, _LEVEL_COUNT, _LEVEL_WEIGHT = 4, 6, 0.1  # of the pyramid that interpolates the ring across the hole
_UNCOVERED_WEIGHT = 4.0  # of a synthesised sample in that interpolation, against an observed one
_BLACK_LEVEL, _MAX_GAIN = 16.0, 1.5  # exposure is a gain on grey levels above -_BLACK_LEVEL
_NOISE_LEVEL, _CONTRAST_FRACTION = 4.0, 0.5  # the tolerated mismatch: grey levels, plus a fraction of local contrast
_MAX_DRIFT = 6.0  # pixels of accumulated motion uncertainty
_MISMATCH_DRIFT = 50.0  # added to it by a frame in which the whole hole mismatches
_MAX_REJECTED_FRACTION = 0.03  # of the hole; beyond this, all synthesised pixels are synthesised again


def _shift_subpixel(planes: Tensor, offsets: Tensor) -> Tensor:
    """Sample each pixel at its (x, y) `offsets`, of at most one pixel, by quadratic interpolation."""
    for axis, offset in zip((3, 2), offsets.chunk(2, 1), strict=True):
        padded = F.pad(planes, (1, 1, 0, 0) if axis == 3 else (0, 0, 1, 1), "replicate")
        before, after = (padded[..., :-2], padded[..., 2:]) if axis == 3 else (padded[:, :, :-2], padded[:, :, 2:])
        half, square = offset * 0.5, offset * offset
        planes = planes * (1 - square) + after * (square * 0.5 + half) + before * (square * 0.5 - half)
    return planes


def _gather_planes(planes: Tensor, index: Tensor) -> Tensor:
    return move_last_axis(gather_pixels(planes, index[:, 0], index[:, 1]), 1)


def _warp_state(state: Tensor, flow: Tensor) -> tuple[Tensor, ...]:
    """Move each sample by whole pixels, and keep the remainder as its offset, so that no blur accumulates."""
    height, width = state.shape[2:]
    columns, rows = make_range(width, state), make_range(height, state)[:, None]
    position = torch.stack([flow[:, 0] + columns, flow[:, 1] + rows], 1)

    # The sample at the nearest index, or the one that its offset points to if that lies closer.
    nearest = position.round()
    first = position - nearest + _gather_planes(state[:, 3:5], nearest)
    step = first.round()
    second = position - nearest - step + _gather_planes(state[:, 3:5], nearest + step)
    index = nearest + step * (second.abs() < first.abs()).float()
    colours, offsets, origin, drift = _gather_planes(state, index).split([3, 2, 1, 1], 1)
    return colours, (offsets + position - index).clamp(-1, 1), origin, drift


def _interpolate_cells(sums: Tensor, weights: Tensor) -> Tensor:
    """Weighted means of `sums`, spread to the cells that have no weight by push-pull interpolation."""
    levels = [torch.cat([sums, weights], 1)]
    for _ in range(_LEVEL_COUNT):
        levels.append(F.avg_pool2d(levels[-1], 3, 2, 1))
    total = levels.pop()
    while levels:
        level = levels.pop()
        total = level + resize(total, level.shape[2:]) * _LEVEL_WEIGHT
    return total[:, :-1] / total[:, -1:].clamp(min=1e-12)


def _pool_cells(planes: Tensor) -> Tensor:
    return F.avg_pool2d(planes, _CELL_SIZE)


def _estimate_gain(image: Tensor, prediction: Tensor, weights: Tensor) -> Tensor:
    """The exposure change per channel. Cells that disagree with it, such as a passing object's, lose their weight."""
    coverage = _pool_cells(weights)
    current, previous = (_pool_cells(planes * weights) + coverage * _BLACK_LEVEL for planes in (image, prediction))
    inliers = torch.ones_like(coverage)
    for _ in range(3):
        numerator, denominator = ((x * inliers).mean((2, 3), keepdim=True).clamp(min=1e-6) for x in (current, previous))
        gain = numerator / denominator
        inliers = 1 / (1 + (current - previous * gain).square().mean(1, keepdim=True) * 0.25)
    return gain.clamp(1 / _MAX_GAIN, _MAX_GAIN)


def _measure_contrast(luma: Tensor, weights: Tensor) -> Tensor:
    """Each cell's weighted deviation from the mean of its neighbourhood, which a network's fill would miss."""
    sums = box_blur(_pool_cells(torch.cat([luma * weights, weights], 1)), 7)
    mean = resize(sums[:, :1] / sums[:, 1:].clamp(min=1e-6), luma.shape[2:])
    return _pool_cells((luma - mean).abs() * weights)


def _find_margins(frame: Tensor, hole: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The hole with its fringe and ring, the pixels beyond the fringe, and the known pixels that show no fringe."""
    padded = pad_to_alignment(hole)
    first = dilate(padded, 1)
    fringed = dilate(first, _FRINGE_WIDTH - 1)
    second = dilate(fringed, 1)
    retained = dilate(second, _RING_WIDTH - 1)
    rings = first - padded, second - fringed, dilate(retained, 2) - dilate(retained, 1)
    hidden = torch.maximum(padded, fringed * detect_fringe(pad_to_alignment(frame), rings))
    return crop_like(retained, hole), 1 - crop_like(fringed, hole), 1 - crop_like(hidden, hole)


class PropagateStage(nn.Module):
    """One step of the recurrence on a window around the hole: warp, exposure match, trust and composite.

    `inpaintrt.pipelines.video.state` describes the state's planes. Height and width are multiples of 4.
    """

    outputs = ("composite", "pending", "next_state")

    def forward(
        self, frame: Tensor, region: Tensor, state: Tensor, motion: Tensor, phase: Tensor
    ) -> tuple[Tensor, ...]:
        """Return `frame` with the trusted background in its hole, the rest of the hole, and the next state.

        Args:
            frame: [N,3,H,W] in grey levels, zero in the hole.
            region: [N,1,H,W]: 1 in the hole, 0 on known pixels and -1 beyond the frame's border.
            state: [N,7,H,W], of the previous frame.
            motion: [N,3,G,G], from corner to corner: the (x, y) flow into `state`, and its uncertainty in pixels.
            phase: [N,2,1,1], the offset at which to store known pixels, so that they share one sampling grid.
        """
        hole, inside = region.clamp(0, 1), (region + 1).clamp(0, 1)
        retained, reliable, clean = _find_margins(frame, hole)
        reliable, clean = reliable * inside, clean * inside

        motion = F.interpolate(motion, frame.shape[2:], mode="bilinear", align_corners=True)
        colours, offsets, origin, drift = _warp_state(state, motion[:, :2])
        drift = drift + motion[:, 2:]
        is_observed, is_valid = (origin > OBSERVED - 0.5).float(), origin.clamp(0, 1)
        prediction = _shift_subpixel(colours, offsets)

        evidence, is_synthesised = reliable * is_observed, is_valid - is_observed
        gain = _estimate_gain(frame, prediction, evidence)
        colours, prediction = (planes * gain + (gain - 1) * _BLACK_LEVEL for planes in (colours, prediction))
        residual = frame - prediction

        # The residual around the hole is blended into it. That of observed samples serves this frame only. That of
        # synthesised ones, which motion has uncovered, corrects the other synthesised samples for good.
        ring = clean * retained
        weights = ring * is_observed, ring * is_synthesised * _UNCOVERED_WEIGHT
        sums = torch.cat([_pool_cells(residual * weight) for weight in weights], 1)
        corrections = _interpolate_cells(sums, _pool_cells(weights[0] + weights[1]))
        transient, permanent = resize(corrections, frame.shape[2:]).chunk(2, 1)
        permanent = permanent * is_synthesised
        colours, prediction = colours + permanent, prediction + permanent + transient

        # A pixel is trusted if the same motion predicts the known pixels near it better than a fill could.
        error = _pool_cells(residual.abs().mean(1, keepdim=True) * evidence)
        coverage = _pool_cells(evidence)
        tolerance = coverage * _NOISE_LEVEL + _measure_contrast(to_luma(frame), evidence) * _CONTRAST_FRACTION
        excess = _interpolate_cells(box_blur(error - tolerance, 5), box_blur(coverage, 5))
        matches = (resize(excess, frame.shape[2:]) < 0).float()

        # A mismatch shows that something else moves behind the hole, which casts doubt on all of it.
        hole_area = hole.mean((2, 3), keepdim=True).clamp(min=1e-9)
        drift = drift + (hole * (1 - matches)).mean((2, 3), keepdim=True) / hole_area * _MISMATCH_DRIFT
        trusted = matches * (drift < _MAX_DRIFT).float()
        rejected_fraction = (hole * (1 - trusted)).mean((2, 3), keepdim=True) / hole_area
        keeps_synthesised = (rejected_fraction <= _MAX_REJECTED_FRACTION).float()
        kept = retained * inside * trusted * torch.maximum(is_observed, is_valid * keeps_synthesised)
        kept = kept * (1 - clean * is_synthesised)
        filled = hole * kept
        composite = frame * (1 - hole) + prediction.clamp(0, 255) * filled
        stored = torch.maximum(kept, hole)  # a pending pixel keeps its colour, as a neighbour for interpolation
        next_state = [
            colours * stored + _shift_subpixel(frame, -phase * reliable) * (1 - stored),
            offsets * kept + phase * (1 - kept),
            origin * kept + clean * (1 - kept) * OBSERVED,
            drift * kept,
        ]
        return composite, hole - filled, torch.cat(next_state, 1)
