"""Drawing straight edges across a hole. A small network draws them soft, most of all where they are long or cross."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from inpaintrt_export.graphs.line_detection import LINE_COUNT, LineDetector, Lines, dot, get_normal
from inpaintrt_export.graphs.operators import (
    ALIGNMENT,
    box_blur,
    gather_pixels,
    make_range,
    move_last_axis,
    sample_points,
    to_luma,
    upsample,
)

_HALF_WIDTH = 12  # pixels, of the strip that a line redraws
_SUBDIVISIONS = 4  # profile samples per pixel
_OVERHANG = 12  # pixels of the strip beyond each endpoint
_TOLERANCE = 0.3  # of an edge's contrast: how much a strip's two ends may differ
_FOREGROUND = (0.2, 0.5)  # of an edge's squared contrast: how far the network's shape stands out as it takes over
_CELL_SIZE = 4  # pixels that share their choice of lines
_EXCLUDED = 1000.0


def _sum_squares(colors: Tensor, axis: int) -> Tensor:
    return colors.square().sum(axis, keepdim=True)


class LineDrawer(nn.Module):
    rows: Tensor
    distances: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.detector = LineDetector()
        self.register_buffer("rows", torch.arange(-_HALF_WIDTH, _HALF_WIDTH + 1.0)[:, None], persistent=False)
        self.register_buffer("distances", torch.tensor([-4.0, -2, 0, 2, 4, 7, 11, 16])[:, None], persistent=False)

    def forward(self, image: Tensor, hole: Tensor) -> Tensor:
        luma = to_luma(image)
        lines = self.detector(luma, hole)
        profiles, contrast = self._measure_profiles(torch.cat([image, 1 - hole], 1), lines)
        background = upsample(box_blur(F.avg_pool2d(luma, ALIGNMENT), 13), ALIGNMENT)
        own_salience = 3 * (luma - background).square()
        x, y = make_range(image.shape[3], image), make_range(image.shape[2], image)[:, None]

        # What stands out from the background goes in front: another line's bar, or a shape that the network drew.
        colors, weights, confidences = [], [], []
        for selected in self._select_lines(lines, contrast, x, y):
            planes = F.interpolate(selected, scale_factor=float(_CELL_SIZE)).chunk(selected.shape[1], 1)
            row, fraction = (a * x + b * y + c for a, b, c in (planes[:3], planes[3:6]))
            profile = move_last_axis(gather_pixels(profiles, row[:, 0].floor(), planes[6][:, 0]), 1)
            colors.append(profile[:, :3] + profile[:, 3:6] * fraction.clamp(0, 1))
            salience = 3 * (to_luma(colors[-1]) - background).square()
            visible = (_FOREGROUND[1] - (own_salience - salience) * planes[7]) / (_FOREGROUND[1] - _FOREGROUND[0])
            confidences.append(profile[:, 6:] * visible.clamp(0, 1) * planes[8])
            weights.append(confidences[-1] * (salience + 25).square())
        color = colors[0] + (colors[1] - colors[0]) * (weights[1] / (weights[0] + weights[1]).clamp(min=1e-3))
        return image + (color - image) * (torch.maximum(*confidences) * hole)

    def _measure_profiles(self, planes: Tensor, lines: Lines) -> tuple[Tensor, Tensor]:
        """Return each line's cross section, [N,7,LINE_COUNT,samples], and its squared contrast, [N,LINE_COUNT,1].

        The channels are the colour at the start, its change to the end, and the trust in both. The last plane of
        `planes` marks the known pixels.
        """
        start, direction, length = (x[:, :, None, None] for x in lines[:3])
        along = torch.cat([-self.distances + 0 * length, length + self.distances], 3)
        points = start + direction * along + get_normal(direction) * self.rows[..., None]
        samples = sample_points(planes, points.flatten(1, 2)).unflatten(2, (2, -1))
        weights = (samples[..., 3:] > 0.999).float() * (self.distances + 6) ** -3
        totals = weights.sum(3)
        ends = ((samples[..., :3] * weights).sum(3) / totals.clamp(min=1e-6)).unflatten(1, (LINE_COUNT, -1))
        first, change = ends[:, :, :, 0], ends[:, :, :, 1] - ends[:, :, :, 0]

        contrast = _sum_squares(ends[:, :, _HALF_WIDTH + 2] - ends[:, :, _HALF_WIDTH - 2], 3).mean(2) + 10
        mismatch = _sum_squares(change, 3) / (4 * _TOLERANCE**2 * contrast[:, :, None])
        # A row without known pixels at both ends has no colour, and is interpolated into its neighbours.
        anchored = 1 - F.max_pool2d((totals.amin(2) <= 0).float().unflatten(1, (LINE_COUNT, -1)), (3, 1), 1, (1, 0))
        trust = (2 - 2 * self.rows.abs() / _HALF_WIDTH).clamp(0, 1) * anchored * (-mismatch.square()).exp()
        profiles = move_last_axis(torch.cat([first, change, trust], 3), 1)
        return F.interpolate(profiles, scale_factor=(1.0, float(_SUBDIVISIONS)), mode="bilinear"), contrast

    def _select_lines(self, lines: Lines, contrast: Tensor, x: Tensor, y: Tensor) -> list[Tensor]:
        """For each cell, return the nearest line and the nearest that crosses it, each as [N,9,rows,columns].

        The channels are the coefficients of x, y and 1 in the profile's sample index, those in the fraction of the
        length, the line's index, its inverse contrast, and 1 if there is such a line.
        """
        start, direction, length, valid = lines
        normal = get_normal(direction)
        across, along = (torch.cat([axis, -dot(axis, start)], 2) for axis in (normal, direction))
        x, y = (F.avg_pool1d(steps.reshape(1, 1, -1), _CELL_SIZE) for steps in (x, y))
        offset, position = (
            (k[..., :1] * x)[:, :, None] + (k[..., 1:2] * y + k[..., 2:])[..., None] for k in (across, along)
        )
        outside = (position - length[..., None] / 2).abs() > length[..., None] / 2 + _OVERHANG
        costs = offset.abs() + (outside.float() + (1 - valid[..., None])) * _EXCLUDED

        sample_index = torch.cat([normal, across[..., 2:] + (_HALF_WIDTH + 0.5)], 2) * _SUBDIVISIONS
        line_index = make_range(LINE_COUNT, valid)[:, None] + 0 * valid
        table = torch.cat([sample_index, along / length, line_index, 1 / contrast], 2).transpose(1, 2)
        selections: list[Tensor] = []
        for _ in range(2):
            if selections:
                cosine = sum(normal[..., n, None, None] * selections[0][:, n, None] for n in (0, 1)) / _SUBDIVISIONS
                costs = costs + (torch.as_tensor(cosine).abs() > 0.9).float() * _EXCLUDED
            indices = costs.flatten(2).argmin(1, keepdim=True).expand(-1, table.shape[1], -1)
            found = (costs.amin(1, keepdim=True) < 2 * _HALF_WIDTH).float()
            selections.append(torch.cat([table.gather(2, indices).unflatten(2, costs.shape[2:]), found], 1))
        return selections
