"""Propagating the background of earlier video frames into the hole."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from inpaintrt.pipelines.video.state import MOTION_GRID_SIZE, OBSERVED, PLANE_COUNT
from inpaintrt_export.graphs.exportable import InputSpecs
from inpaintrt_export.graphs.margin import detect_fringe
from inpaintrt_export.graphs.operators import (
    ALIGNMENT,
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
from inpaintrt_export.graphs.warp import BLACK_LEVEL, estimate_gain, interpolate_cells, shift_subpixel

PROPAGATE_INPUTS: InputSpecs = {
    "frame": ("float32", ["N", 3, "image_height", "image_width"]),
    "region": ("float32", ["N", 1, "image_height", "image_width"]),
    "state": ("float32", ["N", PLANE_COUNT, "image_height", "image_width"]),
    "motion": ("float32", ["N", 3, MOTION_GRID_SIZE, MOTION_GRID_SIZE]),
    "phase": ("float32", ["N", 2, 1, 1]),
}
_FRINGE_WIDTH = 3  # pixels around the hole that may hold the object's colour, and are never propagated
_RING_WIDTH = 2  # pixels beyond the fringe, where the state is compared with the frame instead of being replaced
_CELL_SIZE = 4
_UNCOVERED_WEIGHT = 4.0  # of a synthesised sample in the interpolation of the ring, against an observed one
_NOISE_LEVEL, _CONTRAST_FRACTION = 4.0, 0.5  # the tolerated mismatch: grey levels, plus a fraction of local contrast
_MAX_DRIFT = 6.0  # pixels of accumulated motion uncertainty
_MISMATCH_DRIFT = 50.0  # added to it by a frame in which the whole hole mismatches
_MAX_REJECTED_FRACTION = 0.03  # of the hole; beyond this, all synthesised pixels are synthesised again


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


def _pool_cells(planes: Tensor) -> Tensor:
    return F.avg_pool2d(planes, _CELL_SIZE)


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
    fringe = F.interpolate(detect_fringe(pad_to_alignment(frame), rings), scale_factor=float(ALIGNMENT))
    hidden = torch.maximum(padded, fringed * fringe)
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
        prediction = shift_subpixel(colours, offsets)

        evidence, is_synthesised = reliable * is_observed, is_valid - is_observed
        gain = estimate_gain(_pool_cells(frame * evidence), _pool_cells(prediction * evidence), _pool_cells(evidence))
        colours, prediction = (planes * gain + (gain - 1) * BLACK_LEVEL for planes in (colours, prediction))
        residual = frame - prediction

        # The residual around the hole is blended into it. That of observed samples serves this frame only. That of
        # synthesised ones, which motion has uncovered, corrects the other synthesised samples for good.
        ring = clean * retained
        weights = ring * is_observed, ring * is_synthesised * _UNCOVERED_WEIGHT
        sums = torch.cat([_pool_cells(residual * weight) for weight in weights], 1)
        corrections = interpolate_cells(sums, _pool_cells(weights[0] + weights[1]))
        transient, permanent = resize(corrections, frame.shape[2:]).chunk(2, 1)
        permanent = permanent * is_synthesised
        colours, prediction = colours + permanent, prediction + permanent + transient

        # A pixel is trusted if the same motion predicts the known pixels near it better than a fill could.
        error = _pool_cells(residual.abs().mean(1, keepdim=True) * evidence)
        coverage = _pool_cells(evidence)
        tolerance = coverage * _NOISE_LEVEL + _measure_contrast(to_luma(frame), evidence) * _CONTRAST_FRACTION
        excess = interpolate_cells(box_blur(error - tolerance, 5), box_blur(coverage, 5))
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
            colours * stored + shift_subpixel(frame, -phase * reliable) * (1 - stored),
            offsets * kept + phase * (1 - kept),
            origin * kept + clean * (1 - kept) * OBSERVED,
            drift * kept,
        ]
        return composite, hole - filled, torch.cat(next_state, 1)
