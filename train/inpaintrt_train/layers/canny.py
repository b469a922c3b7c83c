"""Canny edges from known pixels only, in operators that every runner has. Always FP32."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

SIGMA = 2.0
RADIUS = 8
LOW, HIGH = 0.1, 0.2
LINK_STEPS = 16  # how far hysteresis follows a weak edge from a strong one
_LANES = 16  # FP32 values in an AVX-512 vector


def to_gray(image: Tensor) -> Tensor:
    return 0.2125 * image[:, 0:1] + 0.7154 * image[:, 1:2] + 0.0721 * image[:, 2:3]


def _dilate(x: Tensor) -> Tensor:
    return F.max_pool2d(x, 3, 1, 1)


def _convolve_axis(x: Tensor, kernel: Tensor, is_vertical: bool) -> Tensor:
    planes, (height, width) = x.shape[1], (len(kernel), 1) if is_vertical else (1, len(kernel))
    filters = kernel.view(1, 1, height, width).expand(planes, 1, -1, -1)
    return F.conv2d(x, filters, padding=(height // 2, width // 2), groups=planes)


def _convolve_separable(x: Tensor, kernel: Tensor) -> Tensor:
    if not torch.compiler.is_exporting():
        return _convolve_axis(_convolve_axis(x, kernel, True), kernel, False)
    # Columns, and then rows, become channels, since CPU runners would pad the one channel to a whole vector.
    below, right = ((size + _LANES - 1) // _LANES * _LANES - size for size in x.shape[2:])
    x = F.pad(x, (0, right, 0, below))
    batch, _, height, width = x.shape
    columns = _convolve_axis(x.reshape(batch, height, -1, _LANES).permute(0, 3, 1, 2), kernel, True)
    rows = _convolve_axis(columns.permute(0, 2, 3, 1).reshape(batch, _LANES, -1, width), kernel, False)
    return F.pad(rows.reshape(batch, 1, height, width), (0, -right, 0, -below))


def _compute_sobel(x: Tensor) -> tuple[Tensor, Tensor]:
    """The vertical and horizontal gradients, from slices: CPU runners pad a one-channel convolution to 16."""
    padded = F.pad(x, (1, 1, 1, 1))
    above, below = padded[:, :, :-2], padded[:, :, 2:]
    slope, smooth = below - above, above + below + 2 * padded[:, :, 1:-1]
    return slope[..., :-2] + slope[..., 2:] + 2 * slope[..., 1:-1], smooth[..., 2:] - smooth[..., :-2]


def _suppress_non_maxima(magnitude: Tensor, vertical: Tensor, horizontal: Tensor) -> Tensor:
    """Pixels at least as strong as both interpolated neighbours along the gradient."""
    padded = F.pad(magnitude, (1, 1, 1, 1))
    spans = {-1: slice(0, -2), 0: slice(1, -1), 1: slice(2, None)}

    def get_neighbor(row: int, column: int) -> Tensor:
        return padded[:, :, spans[row], spans[column]]

    rise, run = vertical.abs(), horizontal.abs()
    slant = torch.minimum(rise, run) / torch.maximum(rise, run).clamp(min=1e-12)
    # Products with 0 or 1 select exactly, and on a CPU several times faster than `where`.
    steep, falling = (rise > run).float(), (vertical * horizontal > 0).float()
    flat, rising = 1 - steep, 1 - falling
    steep_rising, flat_rising = steep * rising, flat * rising

    def interpolate_neighbors(sign: int) -> Tensor:
        axial = steep * get_neighbor(sign, 0) + flat * get_neighbor(0, sign)
        diagonal = steep_rising * get_neighbor(sign, -sign) + flat_rising * get_neighbor(-sign, sign)
        return axial + slant * (diagonal + falling * get_neighbor(sign, sign) - axial)

    max_neighbor = torch.maximum(interpolate_neighbors(1), interpolate_neighbors(-1))
    # The margin keeps both pixels of a symmetric edge, which rounding would otherwise choose between.
    return (magnitude + 1e-5 >= max_neighbor).float()


class Canny(nn.Module):
    """`skimage.feature.canny(gray, sigma=2, mask=known)`, with bounded hysteresis."""

    gaussian: Tensor

    def __init__(self) -> None:
        super().__init__()
        gaussian = torch.exp(-0.5 * (torch.arange(-RADIUS, RADIUS + 1) / SIGMA) ** 2)
        self.register_buffer("gaussian", gaussian / gaussian.sum(), persistent=False)

    @torch.no_grad()
    def forward(self, gray: Tensor, known: Tensor) -> Tensor:
        """Gray in -1 to 1 gives edges of 0 or 1."""
        if torch.compiler.is_exporting():
            return self._detect_edges(gray, known)
        # Planes are independent, and PyTorch filters many channels far faster than many images.
        planes = [x.float().transpose(0, 1).contiguous(memory_format=torch.channels_last) for x in (gray, known)]
        with torch.autocast(gray.device.type, enabled=False):
            return self._detect_edges(*planes).transpose(0, 1).contiguous()

    def _detect_edges(self, gray: Tensor, known: Tensor) -> Tensor:
        weight = _convolve_separable(known, self.gaussian).clamp(min=1e-8)
        blurred = _convolve_separable(gray * known * 0.5, self.gaussian) / weight
        vertical, horizontal = _compute_sobel(blurred)
        magnitude = (vertical * vertical + horizontal * horizontal).sqrt()

        inside = (F.avg_pool2d(known, 3, 1, 1) > 0.95).float()  # all nine pixels known
        weak = _suppress_non_maxima(magnitude, vertical, horizontal) * inside * (magnitude >= LOW).float()
        edges = weak * (magnitude >= HIGH).float()
        for _ in range(LINK_STEPS):
            edges = _dilate(edges) * weak
        return edges
