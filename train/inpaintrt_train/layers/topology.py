"""What the 68 landmarks give: a topology map, and a warp between two faces. Always FP32.

Inside the networks, landmarks are [N,68,2] (x, y), from -1 at one border of the crop to 1 at the other.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# fmt: off
_LINES = (
    [*range(17)], [*range(17, 22)], [*range(22, 27)], [*range(27, 31)], [*range(31, 36)],
    [*range(36, 42), 36], [*range(42, 48), 42], [*range(48, 60), 48], [*range(60, 68), 60],
)
# fmt: on
_DOTS_PER_SEGMENT = 6
_FLOW_SIZE = 32


def normalize_landmarks(landmarks: Tensor, size: int) -> Tensor:
    return (landmarks + 0.5) * (2 / size) - 1


def denormalize_landmarks(landmarks: Tensor, size: int) -> Tensor:
    return (landmarks + 1) * (size / 2) - 0.5


def _get_pixel_centers(size: int) -> Tensor:
    return normalize_landmarks(torch.arange(size), size)


class TopologyMap(nn.Module):
    """The landmarks joined by lines, drawn as a row of soft dots so that one matrix product renders them."""

    dots: Tensor
    centers: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        ends = torch.eye(68)
        along = (torch.arange(_DOTS_PER_SEGMENT)[:, None] + 0.5) / _DOTS_PER_SEGMENT
        dots = [ends[a].lerp(ends[b], along) for line in _LINES for a, b in zip(line, line[1:], strict=False)]  # noqa: RUF007
        self.register_buffer("dots", torch.cat(dots), persistent=False)
        self.register_buffer("centers", _get_pixel_centers(size), persistent=False)

    def forward(self, landmarks: Tensor) -> Tensor:
        with torch.autocast(landmarks.device.type, enabled=False):
            dots = self.dots @ landmarks
            across, down = (
                (-2000 * (dots[..., axis, None] - self.centers).square()).clamp(min=-30).exp() for axis in (0, 1)
            )
            return (0.5 * down.transpose(1, 2) @ across).tanh()[:, None]


class LandmarkWarp(nn.Module):
    """Where each pixel of a face lies in another: an affine fit, plus its residuals spread by inverse distance."""

    grid: Tensor

    def __init__(self) -> None:
        super().__init__()
        centers = _get_pixel_centers(_FLOW_SIZE)
        self.register_buffer("grid", torch.cartesian_prod(centers, centers).flip(1), persistent=False)

    def forward(self, landmarks: Tensor, source: Tensor) -> Tensor:
        """Offsets [N,2,32,32] from each position to its match among the `source` landmarks."""
        with torch.autocast(landmarks.device.type, enabled=False):
            center, shift = landmarks.mean(1, keepdim=True), (source - landmarks).mean(1, keepdim=True)
            points, displacements = landmarks - center, source - landmarks - shift
            x, y = points[..., :1], points[..., 1:]
            xx, xy, yy = ((a * b).sum(1, keepdim=True) for a, b in ((x, x), (x, y), (y, y)))
            solver = torch.cat([x * yy - y * xy, y * xx - x * xy], 2) / (xx * yy - xy * xy).clamp(min=1e-3)
            linear = solver.transpose(1, 2) @ displacements

            positions = self.grid - center
            distance = (positions[..., :1] - x.transpose(1, 2)).square() + (
                positions[..., 1:] - y.transpose(1, 2)
            ).square()
            inverse_distance = 1 / (distance + 4e-3).square()
            residuals = inverse_distance @ (displacements - points @ linear) / inverse_distance.sum(2, keepdim=True)
            return (shift + positions @ linear + residuals).transpose(1, 2).unflatten(2, (_FLOW_SIZE, _FLOW_SIZE))


class Resample(nn.Module):
    """Read an image at offsets of any resolution."""

    grid: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer(
            "grid",
            torch.stack(torch.meshgrid(_get_pixel_centers(size), _get_pixel_centers(size), indexing="xy")),
            False,
        )

    def forward(self, image: Tensor, offsets: Tensor) -> Tensor:
        positions = self.grid + F.interpolate(offsets.float(), self.grid.shape[1:], mode="bilinear")
        return F.grid_sample(image, positions.permute(0, 2, 3, 1), padding_mode="border", align_corners=False)
