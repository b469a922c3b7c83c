"""MobileNetV2's blocks."""

import math
from collections.abc import Sequence

from pydantic import PositiveInt
from torch import Tensor, nn

from inpaintrt_train.network import Settings


def make_conv_bn(in_channels: int, out_channels: int, kernel: int, stride: int = 1, groups: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(
        in_channels, out_channels, kernel, stride, (kernel - stride + 1) // 2, groups=groups, bias=False
    )
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels))


class InvertedResidual(nn.Module):
    """When `fused`, one full convolution both widens and filters, which is faster on narrow, large maps."""

    def __init__(self, in_channels: int, out_channels: int, stride: int, expansion: int, fused: bool) -> None:
        super().__init__()
        wide = in_channels * expansion
        widen = (
            [make_conv_bn(in_channels, wide, 3, stride)]
            if fused
            else [make_conv_bn(in_channels, wide, 1), nn.ReLU(), make_conv_bn(wide, wide, 3, stride, wide)]
        )
        self.layers = nn.Sequential(*widen, nn.ReLU(), make_conv_bn(wide, out_channels, 1))
        self.has_skip = stride == 1 and in_channels == out_channels

    def forward(self, x: Tensor) -> Tensor:
        return x + self.layers(x) if self.has_skip else self.layers(x)


def make_mobile_trunk(
    stem: int, cell: int, stages: Sequence[tuple[int, int, int, int]], fused_stages: int
) -> nn.Sequential:
    """A trunk on a blanked image and its mask. A stage is (expansion, channels, blocks, stride)."""
    layers: list[nn.Module] = [make_conv_bn(4, stem, 4, cell), nn.ReLU()]
    in_channels = stem
    for stage, (expansion, width, blocks, stride) in enumerate(stages):
        for block in range(blocks):
            layers.append(InvertedResidual(in_channels, width, 1 if block else stride, expansion, stage < fused_stages))
            in_channels = width
    return nn.Sequential(*layers)


class TrunkConfig(Settings):
    stem: PositiveInt
    cell: PositiveInt  # the stem's stride
    stages: tuple[tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt], ...]
    fused_stages: int

    @property
    def stride(self) -> int:
        return self.cell * math.prod(stage[3] for stage in self.stages)
