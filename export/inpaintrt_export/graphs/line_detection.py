"""Finding straight edges that enter a hole and leave it again. Points and gradients are (x, y) on the last axis."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from inpaintrt_export.graphs.operators import box_blur, compute_gradients, dilate, get_size, sample_points

LINE_COUNT = 16
_ENDPOINT_COUNT = 48
_MIN_GRADIENT = 5.0  # grey levels per pixel
_MIN_LENGTH = 16  # pixels; the network bridges less by itself
_MAX_TILT = 0.3  # the tangent of the angle between a line and the edge at its endpoint
_MIN_RUN, _RUN_FRACTION = 8.0, 0.15  # how far an edge must continue beyond each endpoint: in pixels, and of its length
_MIN_STRAIGHTNESS = 0.94  # the fraction of the gradient along that run that must be normal to the line
_MIN_UNIFORMITY = 0.5  # that run's weakest gradient over its strongest
_MAX_SHARPNESS = 0.9  # of the run's gradient; a fill with more needs no line


class Lines(NamedTuple):
    start: Tensor  # [N,LINE_COUNT,2]
    direction: Tensor  # of unit length
    length: Tensor  # [N,LINE_COUNT,1]
    valid: Tensor  # [N,LINE_COUNT,1], 0 or 1


def get_normal(direction: Tensor) -> Tensor:
    return torch.cat([-direction[..., 1:], direction[..., :1]], -1)


def dot(first: Tensor, second: Tensor) -> Tensor:
    return first[..., :1] * second[..., :1] + first[..., 1:] * second[..., 1:]


def _get_length(vector: Tensor) -> Tensor:
    return dot(vector, vector).clamp(min=1e-4).sqrt()


def _select(items: Tensor, indices: Tensor) -> Tensor:
    return items.gather(1, indices[..., None].expand(-1, -1, items.shape[2]))


class LineDetector(nn.Module):
    neighbours: Tensor
    run_steps: Tensor
    gap_steps: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("neighbours", torch.tensor([[-1.0], [0.0], [1.0]]), persistent=False)
        self.register_buffer("run_steps", torch.linspace(0, 1, 8)[:, None], persistent=False)
        self.register_buffer("gap_steps", torch.linspace(0.1, 0.9, 9)[:, None], persistent=False)

    def forward(self, luma: Tensor, hole: Tensor) -> Lines:
        """Return the edges that the fill in `luma` draws more softly than the known pixels do."""
        x, y = (0.5 * gradient for gradient in compute_gradients(box_blur(box_blur(luma))))
        inner = dilate(hole, 1)
        near = dilate(inner, 1)
        planes = torch.cat([x, y, near], 1)
        points, gradients = self._find_endpoints(planes, (x * x + y * y) * (near - inner))

        # Two edges match if they point at each other with the bright side on the right.
        spans = points[:, None] - points[:, :, None]
        lengths = _get_length(spans)
        ends = torch.stack(torch.broadcast_tensors(gradients[:, :, None], gradients[:, None]))
        along, across = dot(ends, spans), dot(ends, get_normal(spans))
        scores = ((across - along.abs() / _MAX_TILT).amin(0) / lengths * (lengths >= _MIN_LENGTH).float()).flatten(1)
        scores, pairs = scores.topk(LINE_COUNT)
        first = ((pairs.float() + 0.5) / _ENDPOINT_COUNT).floor()
        start, span = _select(points, first.long()), _select(spans.flatten(1, 2), pairs)
        length = _get_length(span)
        direction = span / length
        return Lines(start, direction, length, self._validate(planes, start, direction, length, scores))

    def _find_endpoints(self, planes: Tensor, energy: Tensor) -> tuple[Tensor, Tensor]:
        """Return where the strongest edges meet the boundary, to a fraction of a pixel, and their gradients."""
        energy, indices = (energy * (energy >= dilate(energy, 1)).float()).flatten(1).topk(_ENDPOINT_COUNT)
        width, position = get_size(planes)[0], indices.float()
        row = ((position + 0.5) / width).floor()
        points = torch.stack([position - row * width, row], 2)[:, :, None]

        gradients = sample_points(planes, points)[..., :2]
        normal = gradients / _get_length(gradients)
        before, centre, after = _get_length(sample_points(planes, points + normal * self.neighbours)[..., :2]).chunk(
            3, 2
        )
        points = points + normal * ((after - before) / (4 * centre - 2 * (before + after)).clamp(min=1e-3)).clamp(-1, 1)
        return points[:, :, 0], gradients[:, :, 0] * (energy > _MIN_GRADIENT**2).float()[..., None]

    def _validate(self, planes: Tensor, start: Tensor, direction: Tensor, length: Tensor, scores: Tensor) -> Tensor:
        """1 for each pair that is one straight edge, which continues beyond both endpoints and fades between them."""
        start, direction, length = start[:, :, None], direction[:, :, None], length[:, :, None]
        run = self.run_steps * (length * _RUN_FRACTION).clamp(min=_MIN_RUN)
        samples = sample_points(planes, start + direction * torch.cat([-run, length + run, length * self.gap_steps], 2))
        gradients, step_count = samples[..., :2], len(self.run_steps)
        across = dot(gradients, get_normal(direction))[..., 0]
        runs, magnitudes = (
            x[:, :, : 2 * step_count].unflatten(2, (2, -1)) for x in (across, _get_length(gradients)[..., 0])
        )

        # Each margin is positive where its condition holds.
        margins = [
            runs.sum(3) - _MIN_STRAIGHTNESS * magnitudes.sum(3),
            runs.amin(3) - _MIN_UNIFORMITY * runs.amax(3),
            _MAX_SHARPNESS * runs.mean(3) - across[:, :, 2 * step_count :].mean(2, keepdim=True),
            samples[:, :, 2 * step_count :, 2] - 0.01,
            scores[..., None] - 0.01,
        ]
        return (torch.cat(margins, 2).amin(2, keepdim=True) > 0).float()
