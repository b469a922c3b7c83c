"""Carrying the background of earlier video frames into the hole, and merging it with the scene model's fill.

The state is [N,4,H,W]: the previous result in gray levels, and each pixel's confidence. Confidence is 0 for no content,
1 for a fill and 2 for an observed pixel, and falls wherever motion fails to explain the known pixels nearby. Below 1,
the current fill is mixed in.

The state lies up to half a pixel beside the frame, at the offset `phase`. So a translation moves it by whole pixels,
and no blur accumulates.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from inpaintrt.artifacts.streams import MERGE_INPUTS, OBSERVED
from inpaintrt_export.graphs.margin import add_fringe
from inpaintrt_export.graphs.operators import (
    box_blur,
    crop_like,
    dilate,
    get_size,
    make_range,
    pad_to_alignment,
    resize,
    to_hole,
    to_luma,
    to_pixels,
    to_planes,
    upsample,
)

_MARGIN_CONFIDENCE = 0.95 * OBSERVED
_BORDER_PENALTY = 0.15  # a pixel beside the hole is stored interpolated with the fill, so a later view replaces it
_CELL_SIZE, _LEVEL_COUNT, _LEVEL_WEIGHT = 4, 6, 0.1  # of the pyramid that interpolates cells across the hole
_BLACK_LEVEL, _MAX_GAIN = 16.0, 1.5  # exposure is a gain on gray levels above -_BLACK_LEVEL
_MIN_CORRELATION, _NOISE_VARIANCE = 0.6, 4.0  # less is a cut; the variance makes two flat frames correlate
_NOISE_LEVEL, _MIN_CONTRAST = 3.0, 2.0  # gray levels
_OBSERVED_TOLERANCE = 0.15  # the mismatch that costs an observed pixel nothing, since compression errs at any edge
_MISMATCH_RATE = 2.0  # confidence lost in a frame whose error equals the contrast
# Drift is the mean residual of many pixels, so it shows a slow change that noise hides in each of them.
_DRIFT_RATE, _DRIFT_PER_NOISE, _MIN_DRIFT_CONTRAST = 7.0, 0.18, 4.0
_OBSERVED_LOSS_FACTOR = 0.2  # a displaced observation is still better than a fill
_MIN_DISAGREEMENT = 0.03
# A frame takes no fill while the hole's mean deficit of confidence, and its fraction without any, are within these.
_MAX_MEAN_DEFICIT, _MAX_EMPTY_FRACTION, _EMPTY_CONFIDENCE = 0.35, 0.05, 0.1
_FILL_PER_DEFICIT = 1.7  # more than 1, or the average of the fills would lag a changing scene


def _shift_subpixel(planes: Tensor, offset: Tensor) -> Tensor:
    """Sample each pixel at the (x, y) `offset`, of at most one pixel, by quadratic interpolation."""
    for axis, part in zip((3, 2), offset.chunk(2, 1), strict=True):
        before, after = _get_neighbors(planes, axis)
        weight = (part + 1) * part * 0.5
        planes = planes * (1 - part * part) + after * weight + before * (weight - part)
    return planes


def _get_neighbors(planes: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    padded = F.pad(planes, (1, 1, 0, 0) if axis == 3 else (0, 0, 1, 1), "replicate")
    return (padded[..., :-2], padded[..., 2:]) if axis == 3 else (padded[:, :, :-2], padded[:, :, 2:])


def _warp_state(state: Tensor, flow: Tensor) -> tuple[Tensor, Tensor]:
    """Return the colors and the confidence. A second difference cancels the blur of bilinear interpolation."""
    size, (height, width) = get_size(state)[:, None, None], state.shape[2:]
    pixels = torch.stack(torch.broadcast_tensors(make_range(width, state), make_range(height, state)[:, None]))
    points, limit = (flow + (pixels + 0.5)) * (2 / size) - 1, 1 - 1 / size
    clamped = torch.minimum(torch.maximum(points, -limit), limit)  # ONNX Runtime's own border mode is 4 times slower
    colors, confidence = F.grid_sample(state, clamped.permute(0, 2, 3, 1), align_corners=False).split([3, 1], 1)
    fraction = flow - flow.floor()
    for axis, blur in zip((3, 2), (fraction * (1 - fraction)).chunk(2, 1), strict=True):
        colors = colors * (1 + blur) - torch.add(*_get_neighbors(colors, axis)) * (blur * 0.5)
    return colors, confidence * torch.mul(*(points.abs() < 1).float().chunk(2, 1))


def _pool_cells(planes: Tensor) -> Tensor:
    return F.avg_pool2d(pad_to_alignment(planes), _CELL_SIZE)


def _upsample_cells(cells: Tensor, reference: Tensor) -> Tensor:
    """The inverse of `_pool_cells`. Were the cells misaligned, corrections would feed back and grow."""
    return crop_like(upsample(cells, _CELL_SIZE), reference)


def _mix(first: Tensor | float, second: Tensor | float, weight: Tensor) -> Tensor:
    """Exact at weights of 0 and 1, and faster than `torch.where` on a CPU."""
    return first * (1 - weight) + second * weight


def _average(planes: Tensor) -> Tensor:
    return planes.mean((2, 3), keepdim=True)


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


def _estimate_gain(current: Tensor, previous: Tensor, coverage: Tensor) -> Tensor:
    """The exposure change per channel. Cells that disagree with it, such as a passing object's, lose their weight."""
    current, previous = (cells + coverage * _BLACK_LEVEL for cells in (current, previous))
    inliers = torch.ones_like(coverage)
    for _ in range(3):
        gain = _average(current * inliers).clamp(min=1e-6) / _average(previous * inliers).clamp(min=1e-6)
        inliers = 1 / (1 + (current - previous * gain).square().mean(1, keepdim=True) * 0.25)
    return gain.clamp(1 / _MAX_GAIN, _MAX_GAIN)


def _detect_continuity(current: Tensor, previous: Tensor, coverage: Tensor) -> Tensor:
    """1 if the cells correlate, and 0 at a cut or if there are none. A change of exposure is not a cut."""
    total = _average(coverage).clamp(min=1e-9)
    first, second = (cells - coverage * (_average(cells) / total) for cells in (current, previous))
    covariance, first_variance, second_variance = (
        _average(a * b).mean(1, keepdim=True) / total + _NOISE_VARIANCE
        for a, b in ((first, second), (first, first), (second, second))
    )
    return ((covariance > _MIN_CORRELATION * (first_variance * second_variance).sqrt()) & (total > 1e-9)).float()


def _measure_error(luma: Tensor, residual: Tensor, evidence: Tensor, is_near: Tensor) -> tuple[Tensor, ...]:
    """For each cell: the error of the known pixels in the cells `is_near`, and their contrast, which a fill misses."""
    weighted = luma * evidence
    terms = residual.abs().mean(1, keepdim=True) * evidence, weighted, weighted * luma, evidence
    error, total, squares, weight = box_blur(_pool_cells(torch.cat(terms, 1))).chunk(4, 1)
    contrast = (squares * weight - total * total).relu().sqrt()
    return _interpolate_cells(torch.cat([error, contrast], 1) * is_near, weight * is_near).chunk(2, 1)


def _compute_loss(error: Tensor, contrast: Tensor, drift: Tensor, disagreement: Tensor, is_observed: Tensor) -> Tensor:
    """The confidence that each cell loses. `disagreement` is on the motion grid."""
    mismatch = ((error - _NOISE_LEVEL).relu() / (contrast + _MIN_CONTRAST) - is_observed * _OBSERVED_TOLERANCE).relu()
    drift = (box_blur(drift).abs().mean(1, keepdim=True) - error.clamp(max=_NOISE_LEVEL) * _DRIFT_PER_NOISE).relu()
    loss = mismatch * _MISMATCH_RATE + drift * _DRIFT_RATE / (contrast + _MIN_DRIFT_CONTRAST)
    loss = loss + resize((disagreement - _MIN_DISAGREEMENT).relu(), loss.shape[2:])
    return loss * _mix(1.0, _OBSERVED_LOSS_FACTOR, is_observed)


class WarpStage(nn.Module):
    """Moves the state to the current frame, matches its exposure, and lowers its confidence where it mismatches."""

    outputs = MERGE_INPUTS

    def forward(self, image: Tensor, mask: Tensor, state: Tensor, motion: Tensor) -> tuple[Tensor, ...]:
        """Return the inputs of `MergeStage`. `stale_mask` is 1 where the frame or the fill replaces the state."""
        frame, original = to_planes(image), to_hole(mask)
        hole, grown = add_fringe(frame, original)
        known, flow, disagreement = 1 - hole, resize(motion[:, :2], hole.shape[2:]), motion[:, 2:]
        area = _average(hole).clamp(min=1e-9)
        shift = _average(flow * hole) / area
        phase = shift - shift.round()
        colors, confidence = _warp_state(state, flow - phase)
        prediction = _shift_subpixel(colors, phase)

        observed = (confidence - 1).clamp(min=0)
        evidence = known * observed
        cells = _pool_cells(frame * evidence), _pool_cells(prediction * evidence), _pool_cells(evidence)
        gain, continuity = _estimate_gain(*cells), _detect_continuity(*cells)
        offset = (gain - 1) * _BLACK_LEVEL
        colors, prediction = colors * gain, prediction * gain
        residual = frame - offset - prediction

        # The residual beside the hole is blended into it. That of an uncovered fill corrects only the rest of the fill.
        is_adjacent, uncovered = dilate(_pool_cells(hole).ceil(), 1), (known - evidence) * confidence.clamp(max=1)
        sums = cells[0] - cells[1] * gain - cells[2] * offset, _pool_cells(residual * uncovered)
        means = _interpolate_cells(torch.cat(sums, 1) * is_adjacent, (cells[2] + _pool_cells(uncovered)) * is_adjacent)
        is_fill = (_pool_cells(observed * hole) < 0.05).float()
        correction = _upsample_cells(means[:, :3] + means[:, 3:] * is_fill + offset, hole)

        error, contrast = _measure_error(to_luma(frame), residual, evidence, is_adjacent)
        loss = _compute_loss(error, contrast, means[:, :3], disagreement, (_pool_cells(observed) * 4).clamp(max=1))
        confidence = (confidence - _upsample_cells(loss, hole)).relu() * continuity
        deficit = (1 - confidence).clamp(min=0) * hole
        empty_area = _average((deficit > 1 - _EMPTY_CONFIDENCE).float())
        needs_fill = (_average(deficit) > area * _MAX_MEAN_DEFICIT) | (empty_area > area * _MAX_EMPTY_FRACTION)
        deficit = deficit * needs_fill.float()
        fill_weight = (deficit * _FILL_PER_DEFICIT).clamp(max=1)

        # The rest of the margin may hold the object's color too, so it keeps what was observed earlier.
        is_retained = hole + (grown - hole) * (confidence > _MARGIN_CONFIDENCE).float()
        confidence = _mix(confidence + deficit, OBSERVED - dilate(hole, 1) * _BORDER_PENALTY, 1 - is_retained)
        warped_state = torch.cat([colors + correction, confidence], 1)
        stale_mask = 1 - is_retained + (fill_weight > 0.01).float()
        return prediction + correction, fill_weight, warped_state, stale_mask, hole - original, phase * continuity


class MergeStage(nn.Module):
    outputs = ("output", "next_state")

    def forward(
        self,
        fill: Tensor,
        mask: Tensor,
        prediction: Tensor,
        fill_weight: Tensor,
        warped_state: Tensor,
        stale_mask: Tensor,
        fringe_mask: Tensor,
        phase: Tensor,
    ) -> tuple[Tensor, ...]:
        """`fill` is the frame with its hole filled. Where `fill_weight` is zero, the hole may hold anything."""
        hole, planes = to_hole(mask), to_planes(fill)
        weight = 1 - hole + fill_weight * hole
        output = _mix(prediction, planes, weight)
        clean = output * (1 - fringe_mask)  # the fringe has the object's color, so it takes that of the cells around it
        sums, weights = (box_blur(_pool_cells(x)) for x in (clean, 1 - fringe_mask))
        clean = clean + _upsample_cells(sums / weights.clamp(min=1e-6), clean) * fringe_mask
        colors = _mix(warped_state[:, :3], _shift_subpixel(clean, -phase), stale_mask)
        return to_pixels(output), torch.cat([colors, warped_state[:, 3:]], 1)
