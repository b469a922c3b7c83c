"""Optical flow around a hole, from tensor operators: a correlation search, then robust Lucas-Kanade steps.

Both frames are resampled to a square of fixed size around the hole, so the cost does not depend on theirs. The square
is divided into cells, which are the last axis of most tensors, and distances are in its pixels. No step is a matrix
product, since TensorRT-RTX has none in FP32 for SM 75.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from inpaintrt.artifacts.streams import MOTION_CONTEXT, MOTION_GRID_SIZE, OBSERVED
from inpaintrt_export.graphs.operators import (
    box_blur,
    compute_gradients,
    dilate,
    get_size,
    make_grid,
    make_range,
    to_hole,
    to_luma,
    to_planes,
)

_SIZE, _CELL_COUNT = 192, 12  # along a side of the square
_SEARCH_STRIDE, _SEARCH_RADIUS = 8, 4  # pixels, and strides
_STEP_COUNTS = {2: 2, 1: 1}  # of Lucas-Kanade, by the level's downscale factor
_INLIER_DISTANCES = (0.5, 0.3, 0.15)  # for each iteration of the global fit
_NOISE_VARIANCE = 0.3  # of a blurred sample, in squared gray levels
_RIDGE = (1e-3, 1e-3, 0.05, 0.2)  # of the global fit, on translation, zoom and roll
_NEIGHBOR_WEIGHT, _DAMPING = 0.02, 1e-3  # that pull a cell to the flow around it, and to its previous flow
_LAYER_DISTANCE, _GLOBAL_PREFERENCE = 0.3, 1.2  # a smaller deviation from the global flow is mostly noise
_MIN_DEVIATION, _DEVIATION_WEIGHT = 0.15, 0.5  # of the flows that a point is interpolated from
_KERNEL_SCALE = 64  # keeps the kernel's tail within the range of FP16, in which it is stored
_UNKNOWN = -1e20  # the luma of an unknown pixel, which makes any mean that includes it negative
_FAR = 1e4  # pixels, which is more than any frame has


def _make_points(x: Tensor, y: Tensor) -> Tensor:
    """[N,A] columns and [N,B] rows to the [N,2,B,A] grid."""
    return torch.stack(torch.broadcast_tensors(x[:, None], y[:, :, None]), 1)


def _sample_luma(planes: Tensor, points: Tensor) -> Tensor:
    """A point beyond the outermost pixels' centers is unknown."""
    limit = 1 - 0.99 / get_size(planes)
    x, y = (points.abs() > limit[:, None, None]).float().chunk(2, 1)
    return F.grid_sample(planes, points.permute(0, 2, 3, 1), align_corners=False) + (x + y) * _UNKNOWN


def _make_steps(count: int) -> Tensor:
    """The centers of `count` intervals from -1 to 1."""
    return (torch.arange(count) + 0.5) * (2 / count) - 1


def _to_grid(cells: Tensor) -> Tensor:
    return cells.unflatten(2, (_CELL_COUNT, _CELL_COUNT))


def _locate_square(hole: Tensor) -> tuple[Tensor, Tensor]:
    """Return the square's center and half its extent, each [N,2,1] in pixels. It never enlarges the frame."""
    starts, stops = [], []
    for profile in (hole.amax(2), hole.amax(3)):
        indices = make_range(profile.shape[2], hole)
        starts.append(((indices - _FAR) * profile).amin(2) + _FAR)
        stops.append(((indices + 1) * profile).amax(2))
    size = get_size(hole)[:, None]
    start = (torch.stack(starts, 1) - MOTION_CONTEXT).clamp(min=0)
    stop = torch.minimum(torch.stack(stops, 1) + MOTION_CONTEXT, size)
    radius = ((stop - start) / 2).clamp(min=_SIZE / 2)
    return torch.minimum(torch.maximum((start + stop) / 2, radius), size - radius).floor(), radius


def _eliminate_column(matrices: Tensor, index: int) -> Tensor:
    """One Gauss-Jordan step on the positive semidefinite matrices in axes 1 and 2."""
    row, unit = matrices[:, index : index + 1], (make_range(matrices.shape[1], matrices) == index).float()
    pivot = row[:, :, index : index + 1].clamp(min=1e-6)
    return matrices - (matrices[:, :, index : index + 1] - unit[:, None, None]) * (row / pivot)


def _solve_equations(equations: Tensor) -> Tensor:
    """[N,6,cells], which is the rows of 2x2 systems, to their [N,2,cells] solutions."""
    xx, xy, x, _, yy, y = equations.chunk(6, 1)
    xx, yy = xx + _DAMPING, yy + _DAMPING
    return torch.cat([yy * x - xy * y, xx * y - xy * x], 1) / (xx * yy - xy * xy)


class _Linearization(NamedTuple):
    """Each cell's squared error as a quadratic function of its flow, about the value `flow`."""

    flow: Tensor  # [N,2,cells]
    structure: Tensor  # [N,2,2,cells]: the covariance of the gradients
    slope: Tensor  # [N,2,cells]: their covariance with the error
    error: Tensor  # [N,1,cells]: the error's variance
    coverage: Tensor  # [N,1,cells]: the fraction of samples that both frames show

    @property
    def energy(self) -> Tensor:
        return self.structure[:, :1, 0] + self.structure[:, 1:, 1]

    def compute_error(self, flows: Tensor) -> Tensor:
        """[N,2,K,cells] flows to [N,K,cells] errors."""
        x, y = (flows - self.flow[:, :, None]).unbind(1)
        (xx, xy, _, yy), (u, v) = self.structure.flatten(1, 2).chunk(4, 1), (self.slope * 2).chunk(2, 1)
        return (self.error + x * (xx * x + 2 * xy * y - u) + y * (yy * y - v)).clamp(min=0)

    def score_inliers(self, flows: Tensor, distance: float) -> Tensor:
        """[N,2,K,cells] flows to their [N,K,cells] Geman-McClure weights, which are 1 for an exact match."""
        tolerance = _NOISE_VARIANCE + self.energy * distance**2
        return (tolerance / (tolerance + self.compute_error(flows))).square()

    def make_equations(self, origin: Tensor, distance: float) -> Tensor:
        """Return [N,2,3,cells]: the normal equations of the offset from `origin`. Contrast adds little weight."""
        target = (self.structure * (self.flow - origin)[:, None]).sum(2) + self.slope
        weights = self.coverage / (_NOISE_VARIANCE / distance**2 + self.energy)
        return torch.cat([self.structure, target[:, :, None]], 2) * weights[:, None]


class MotionStage(nn.Module):
    """The flow is one translation, zoom and roll, except where the cells near a point agree on another depth layer."""

    outputs = ("motion",)
    basis: Tensor
    kernel: Tensor
    shift_filters: Tensor
    shifts: Tensor
    ridge: Tensor

    def __init__(self) -> None:
        super().__init__()
        cells, width = make_grid(_make_steps(_CELL_COUNT)), 2 * _SEARCH_RADIUS + 1
        distances = (cells[:, :, None] - cells[:, None]).square().sum(0) * (_CELL_COUNT / 2) ** 2
        (x, y), one = cells, torch.ones_like(cells[0])
        buffers = {
            "basis": torch.stack([one, one * 0, x, -y, one * 0, one, y, x]).unflatten(0, (2, 4)),
            "kernel": (_KERNEL_SCALE / (1 + distances / 2) ** 2).half().float()[..., None, None],
            "shift_filters": torch.eye(width**2).reshape(-1, 1, width, width),
            "shifts": make_grid(torch.arange(width) - float(_SEARCH_RADIUS)).T.contiguous() * _SEARCH_STRIDE,
            "ridge": F.pad(torch.tensor(_RIDGE).diag(), (0, 1))[..., None],
        }
        for name, value in buffers.items():
            self.register_buffer(name, value, persistent=False)

    def forward(self, image: Tensor, mask: Tensor, state: Tensor) -> tuple[Tensor, ...]:
        """Return a grid over the frame: the (x, y) flow into `state` in pixels, and the cells' disagreement with it."""
        hole, (colors, confidence) = to_hole(mask), state.split([3, 1], 1)
        is_stale = (confidence < OBSERVED - 0.01).float()
        planes = torch.cat([to_luma(to_planes(image)) + hole * _UNKNOWN, to_luma(colors) + is_stale * _UNKNOWN], 1)
        (center, radius), size = _locate_square(hole), get_size(hole)[:, None]
        steps = (make_range(_SIZE, hole) + 0.5) * (2 / _SIZE) - 1
        squares = _sample_luma(planes, _make_points(*((steps * radius + center) * (2 / size) - 1).unbind(1)))
        levels = {1: squares, 2: F.avg_pool2d(squares, 2)}

        flow = self._search_shifts(levels[2])
        for scale, step_count in _STEP_COUNTS.items():
            current, previous = box_blur(levels[scale]).chunk(2, 1)
            luma = F.avg_pool2d(current, 2)
            x, y = (F.avg_pool2d(gradient, 2) / (2 * scale) for gradient in compute_gradients(current))
            weight = 1 - dilate((luma < 0).float(), 2)  # beyond the gradients' reach, and the object's fringe
            features = torch.cat([x, y, luma], 1)
            for _ in range(step_count):
                cells = self._linearize(features, weight, previous, flow)
                flow = self._step_cells(cells)

        votes = cells.coverage * cells.energy / (cells.energy + 4 * _NOISE_VARIANCE)
        flow = self._select_layers(cells, flow, self._fit_global_flow(cells, flow, votes), votes)
        error = (cells.compute_error(flow[:, :, None]) - 2 * _NOISE_VARIANCE).clamp(min=0)
        against = cells.coverage * error / (cells.energy + error + 4 * _NOISE_VARIANCE)
        against, total = self._spread_cells(torch.cat([against, votes], 1)).chunk(2, 1)
        field = _to_grid(torch.cat([flow, flow.square().sum(1, keepdim=True), against / (total + 1e-2)], 1))
        nodes = (make_range(MOTION_GRID_SIZE, hole) + 0.5) * (size / MOTION_GRID_SIZE)
        points = ((nodes - center) / radius).clamp(1 / _CELL_COUNT - 1, 1 - 1 / _CELL_COUNT)
        grid = F.grid_sample(field, _make_points(*points.unbind(1)).permute(0, 2, 3, 1), align_corners=False)
        flow, square, disagreement = grid.split([2, 1, 1], 1)
        # Between two layers, the interpolated flow is that of neither.
        deviation = (square - flow.square().sum(1, keepdim=True)).clamp(min=_MIN_DEVIATION**2).sqrt() - _MIN_DEVIATION
        return (torch.cat([flow * (radius[..., None] * (2 / _SIZE)), disagreement + deviation * _DEVIATION_WEIGHT], 1),)

    def _spread_cells(self, values: Tensor) -> Tensor:
        """Sum `values` at each cell, with weights that fall with the fourth power of the distance."""
        return F.conv2d(values.transpose(1, 2)[..., None], self.kernel).flatten(2).transpose(1, 2) / _KERNEL_SCALE

    def _search_shifts(self, squares: Tensor) -> Tensor:
        """Return each cell's flow to the nearest stride. The high-pass filter removes any change of exposure."""
        luma, weight = (F.avg_pool2d(x, _SEARCH_STRIDE // 2) for x in (squares.clamp(min=0), (squares >= 0).float()))
        detail = luma / weight.clamp(min=1e-3) - box_blur(luma, 7) / box_blur(weight, 7).clamp(min=1e-3)
        (current, previous), weights = (detail * weight / (detail.abs() + 8)).chunk(2, 1), weight.chunk(2, 1)
        shifted, overlap = (F.conv2d(x, self.shift_filters, padding=_SEARCH_RADIUS) for x in (previous, weights[1]))
        terms = torch.cat([(current * overlap - shifted * weights[0]).abs(), overlap * weights[0]], 1)
        sums = self._spread_cells(F.avg_pool2d(terms, 2).flatten(2))
        errors, overlap = (sums + sums.mean(2, keepdim=True) + 1e-3).chunk(2, 1)
        costs = errors / overlap + self.shifts.abs().sum(1, keepdim=True) * 1e-3
        return F.embedding(costs.argmin(1), self.shifts).transpose(1, 2)

    def _linearize(self, features: Tensor, weight: Tensor, previous: Tensor, flow: Tensor) -> _Linearization:
        """`features` are gradients and luma at every second pixel. `previous` has all, which interpolates better."""
        count = features.shape[2]
        points = make_grid((make_range(count, flow) + 0.5) * (2 / count) - 1).reshape(2, count, count)
        points = points + F.interpolate(_to_grid(flow * (2 / _SIZE)), scale_factor=float(count // _CELL_COUNT))
        luma = _sample_luma(previous, points)
        weight = weight * (luma >= 0).float()
        terms = torch.cat([weight, (features - F.pad(luma, (0, 0, 0, 0, 2, 0))) * weight], 1)
        products = (terms[:, :, None] * terms[:, None]).flatten(1, 2)
        moments = F.avg_pool2d(products, count // _CELL_COUNT).reshape(-1, 4, 4, _CELL_COUNT**2)
        centered = _eliminate_column(moments, 0)  # a cell's change of brightness is no motion
        return _Linearization(flow, centered[:, 1:3, 1:3], centered[:, 1:3, 3], centered[:, 3, 3:], moments[:, 0, :1])

    def _step_cells(self, cells: _Linearization) -> Tensor:
        """Return each cell's own flow. Its neighbors decide only what its texture leaves open."""
        equations = cells.make_equations(torch.zeros_like(cells.flow), 0.4).flatten(1, 2)
        rows = (equations + self._spread_cells(equations) * _NEIGHBOR_WEIGHT).unflatten(1, (2, 3))
        return _solve_equations((rows + F.pad(cells.flow[:, :, None] * _DAMPING, (0, 0, 2, 0))).flatten(1, 2))

    def _fit_global_flow(self, cells: _Linearization, flow: Tensor, votes: Tensor) -> Tensor:
        """Starts from the `flow` that most cells share, since a fit to all would turn two layers into a shear."""
        support = (cells.score_inliers(flow[..., None], _INLIER_DISTANCES[1]) * votes).sum(2, keepdim=True)
        global_flow = flow.gather(2, support.argmax(1, keepdim=True).expand(-1, 2, -1))
        for distance in _INLIER_DISTANCES:
            weights = cells.score_inliers(global_flow[:, :, None], distance)[:, None]
            equations = cells.make_equations(torch.zeros_like(flow), distance) * weights
            structure, target = equations.split([2, 1], 2)
            columns = torch.cat([(structure[:, :, :, None] * self.basis).sum(2), target], 2)
            matrix = (columns[:, :, None] * self.basis[:, :, None]).sum((1, 4))[..., None] + self.ridge
            for index in range(4):
                matrix = _eliminate_column(matrix, index)
            global_flow = (matrix[:, None, :, 4] * self.basis).sum(2)
        return global_flow

    def _select_layers(self, cells: _Linearization, flow: Tensor, global_flow: Tensor, votes: Tensor) -> Tensor:
        """Add to `global_flow` the offset that most cells nearby agree on: zero, or that of one cell's `flow`."""
        candidates = F.pad(flow - global_flow, (1, 0))[..., None] + global_flow[:, :, None]
        inliers = cells.score_inliers(candidates, _LAYER_DISTANCE)
        support = self._spread_cells(inliers * votes)
        choices = torch.cat([support[:, :1] * _GLOBAL_PREFERENCE + 1e-3, support[:, 1:]], 1).argmax(1)[..., None]
        weights = inliers.gather(1, choices.expand(-1, -1, _CELL_COUNT**2)) * self.kernel[..., 0, 0]
        equations = cells.make_equations(global_flow, _LAYER_DISTANCE).flatten(1, 2)
        offset = _solve_equations((equations[:, :, None] * weights[:, None]).sum(3))
        return global_flow + offset * (choices > 0).float().transpose(1, 2)
