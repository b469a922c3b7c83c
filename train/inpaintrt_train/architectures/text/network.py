"""A small U-Net that marks overlaid text with its outline, shadow and box."""

from itertools import pairwise

from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from inpaintrt_train.layers.blocks import SubpixelConv, upsample_nearest
from inpaintrt_train.layers.mobile import make_conv_bn
from inpaintrt_train.network import Network, Settings, cast_to_weight_dtype


class TextConfig(Settings):
    widths: tuple[PositiveInt, ...]  # channels at strides 2, 4, 8 and so on
    context_blocks: PositiveInt  # at the last stride, where the network decides whether text belongs to the scene

    @property
    def stride(self) -> int:
        return int(2 ** len(self.widths))


def _make_conv_relu(in_channels: int, out_channels: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(make_conv_bn(in_channels, out_channels, kernel, stride), nn.ReLU())


class TextNetwork(Network):
    config: TextConfig

    def __init__(self, config: TextConfig) -> None:
        super().__init__(config)
        first, last, levels = config.widths[0], config.widths[-1], list(pairwise(config.widths))
        self.stem = _make_conv_relu(3, first, 4, 2)
        self.encoder = nn.ModuleList(
            nn.Sequential(_make_conv_relu(fine, coarse, 3, 2), _make_conv_relu(coarse, coarse))
            for fine, coarse in levels
        )
        self.context = nn.ModuleList(
            nn.Sequential(_make_conv_relu(last, last), make_conv_bn(last, last, 3))
            for _ in range(config.context_blocks)
        )
        self.projections = nn.ModuleList(make_conv_bn(coarse, fine, 1) for fine, coarse in reversed(levels))
        self.decoder = nn.ModuleList(_make_conv_relu(fine, fine) for fine, _ in reversed(levels))
        self.head = SubpixelConv(first, 1)

    def forward(self, image: Tensor) -> Tensor:
        """[N,1,H,W]: the logit that a pixel belongs to an overlay."""
        x, skips = self.stem(cast_to_weight_dtype(self, image)), []
        for block in self.encoder:
            skips.append(x)
            x = block(x)
        for block in self.context:
            x = F.relu(x + block(x))
        for project, block in zip(self.projections, self.decoder, strict=True):
            x = block(F.relu(skips.pop() + upsample_nearest(project(x))))
        return self.head(x).float() - 2  # overlays are rare
