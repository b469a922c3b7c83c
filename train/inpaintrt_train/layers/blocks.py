"""Small layers that several networks use."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def make_conv(in_channels: int, out_channels: int, kernel: int = 3, stride: int = 1, dilation: int = 1) -> nn.Conv2d:
    """A convolution that divides the size by its stride."""
    return nn.Conv2d(in_channels, out_channels, kernel, stride, dilation * ((kernel - stride + 1) // 2), dilation)


def zero_initialize(layer: nn.Conv2d | nn.Linear) -> nn.Module:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def upsample_nearest(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=2.0, mode="nearest")


def upsample_bilinear(x: Tensor, factor: int) -> Tensor:
    return F.interpolate(x, scale_factor=float(factor), mode="bilinear")


class ChannelBias(nn.Module):
    """A learned bias per channel."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(channels))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.bias.to(x.dtype)[:, None, None]


class Residual(nn.Module):
    """Two convolutions that start as the identity, so that no norm is needed."""

    def __init__(self, channels: int, dilation: int = 1) -> None:
        super().__init__()
        self.first = make_conv(channels, channels, dilation=dilation)
        self.second = zero_initialize(make_conv(channels, channels))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(F.relu(self.first(x)))


class SubpixelConv(nn.Sequential):
    """Enlarge by giving each output pixel of a cell its own filters."""

    def __init__(self, in_channels: int, out_channels: int, factor: int = 2, kernel: int = 1) -> None:
        super().__init__(make_conv(in_channels, out_channels * factor**2, kernel), nn.PixelShuffle(factor))


def fill_push_pull(image: Tensor, known: Tensor, levels: int = 5) -> Tensor:
    """Fill the hole smoothly from ever coarser averages of the known pixels."""
    pyramid = [(image * known, known)]
    for _ in range(levels):
        pyramid.append((F.avg_pool2d(pyramid[-1][0], 2), F.avg_pool2d(pyramid[-1][1], 2)))

    total, weight = pyramid[-1]
    fill = total.mean((2, 3), keepdim=True) / weight.mean((2, 3), keepdim=True).clamp(min=1e-8)
    for total, weight in reversed(pyramid[1:]):
        gain = 1 / weight.clamp(min=0.25)  # a cell that is a quarter known is trusted fully
        fill = upsample_bilinear(total * gain + fill * (1 - weight * gain), 2)
    return pyramid[0][0] + fill * (1 - known)
