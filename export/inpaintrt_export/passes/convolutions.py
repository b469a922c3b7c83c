"""Convolutions to three channels, a 2x2 cell at a time."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def is_cell_suitable(layer: nn.Conv2d) -> bool:
    """Whether `layer` is a dense, zero-padded convolution to three channels that keeps the size of its input."""
    if (layer.out_channels, layer.groups, layer.padding_mode) != (3, 1, "zeros"):
        return False
    radius = layer.kernel_size[0] // 2
    keeps_size = layer.kernel_size == (2 * radius + 1,) * 2 and layer.padding == (radius, radius)
    return keeps_size and layer.stride == layer.dilation == (1, 1)


class CellConv(nn.Module):
    """A convolution to three channels that computes a 2x2 cell at a time, so that it fills the vector lanes."""

    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        kernels = [F.pad(layer.weight, (left, 1 - left, top, 1 - top)) for top in (0, 1) for left in (0, 1)]
        weight, side = torch.stack(kernels, 1).flatten(0, 1), layer.kernel_size[0]
        self.conv = nn.Conv2d(layer.in_channels, len(weight), side + 1, 2, side // 2 + 2, bias=False, device="meta")
        self.conv.weight = nn.Parameter(weight.contiguous(), False)
        self.conv.bias = None if layer.bias is None else nn.Parameter(layer.bias.repeat_interleave(4), False)

    def forward(self, x: Tensor) -> Tensor:
        pixels = F.pixel_shuffle(self.conv(x), 2)  # with a border of one cell, so that an odd side is covered
        return F.pad(pixels, (-2, x.shape[3] + 2 - pixels.shape[3], -2, x.shape[2] + 2 - pixels.shape[2]))
