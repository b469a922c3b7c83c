"""Partial convolutions (Liu et al. 2018) with one-channel masks.

A window's sum over known inputs is divided by the fraction of the window that is known. Masks never differ
between the channels of one tensor, so that fraction is a pooled mask, computed once for both branches, in FP32.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from inpaintrt_train.layers.blocks import ChannelBias, upsample_nearest

# Below any fraction that a window with a known pixel can have, and with an inverse that FP16 holds.
_MIN_FRACTION = 1e-3


class MaskCoverage(NamedTuple):
    known: Tensor  # the mask of a layer's input
    fraction: Tensor  # the known fraction of each output pixel's window


def _compute_known_fraction(known: Tensor, kernel: int, stride: int) -> Tensor:
    return F.avg_pool2d(known, kernel, stride, kernel // 2)


def _update_mask(fraction: Tensor) -> Tensor:
    return (fraction > 0).float()


def _rescale(total: Tensor, fraction: Tensor) -> Tensor:
    return total * (1 / fraction.clamp(min=_MIN_FRACTION)).to(total.dtype)


def compute_encoder_coverages(known: Tensor, kernels: Sequence[int]) -> list[MaskCoverage]:
    coverages = []
    for kernel in kernels:
        coverages.append(MaskCoverage(known, _compute_known_fraction(known, kernel, 2)))
        known = _update_mask(coverages[-1].fraction)
    return coverages


def compute_decoder_coverages(encoder: Sequence[MaskCoverage]) -> list[tuple[MaskCoverage, MaskCoverage]]:
    """For each decoder layer, deepest first: the windows of its upsampled input and of its skip."""
    known, coverages = _update_mask(encoder[-1].fraction), []
    for skip in reversed(encoder):
        pair = (
            MaskCoverage(known, _compute_known_fraction(upsample_nearest(known), 3, 1)),
            MaskCoverage(skip.known, _compute_known_fraction(skip.known, 3, 1)),
        )
        known = _update_mask(pair[0].fraction + pair[1].fraction)
        coverages.append(pair)
    return coverages


class PartialDown(nn.Module):
    """Stride-2 partial convolution, norm, ReLU."""

    def __init__(self, in_channels: int, out_channels: int, kernel: int, batch_norm: bool) -> None:
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel, 2, kernel // 2, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(out_channels) if batch_norm else ChannelBias(out_channels)

    def compute_response(self, x: Tensor, coverage: MaskCoverage) -> Tensor:
        return self.norm(_rescale(self.conv(x * coverage.known.to(x.dtype)), coverage.fraction))

    def forward(self, x: Tensor, coverage: MaskCoverage) -> Tensor:
        return F.relu(self.compute_response(x, coverage))


class UpsampleJoinConv(nn.Module):
    """Nearest x2, join the skip, 3x3 convolution."""

    def __init__(self, in_channels: int, skip_channels: int, out_channels: int) -> None:
        super().__init__()
        self.in_channels = in_channels
        self.conv = nn.Conv2d(in_channels + skip_channels, out_channels, 3, 1, 1, bias=False)

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        return self.conv(torch.cat([upsample_nearest(x), skip.to(x.dtype)], 1))


class PartialUp(nn.Module):
    """Partial convolution over an upsampled input and its skip, norm, leaky ReLU."""

    def __init__(self, in_channels: int, skip_channels: int, out_channels: int) -> None:
        super().__init__()
        self.skip_weight = skip_channels / (in_channels + skip_channels)
        self.join: nn.Module = UpsampleJoinConv(in_channels, skip_channels, out_channels)
        self.norm: nn.Module = nn.BatchNorm2d(out_channels)

    def forward(self, x: Tensor, skip: Tensor, coverages: tuple[MaskCoverage, MaskCoverage]) -> Tensor:
        input_coverage, skip_coverage = coverages
        total = self.join(x * input_coverage.known.to(x.dtype), skip * skip_coverage.known.to(skip.dtype))
        fraction = input_coverage.fraction * (1 - self.skip_weight) + skip_coverage.fraction * self.skip_weight
        return F.leaky_relu(self.norm(_rescale(total, fraction)), 0.2)
