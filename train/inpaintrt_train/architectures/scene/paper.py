"""The scene network as published: partial-convolution U-Nets at full size."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from inpaintrt_train.architectures.scene.config import PaperSceneConfig
from inpaintrt_train.architectures.scene.network import DualBranchNetwork, SceneOutput
from inpaintrt_train.layers.blocks import make_conv
from inpaintrt_train.layers.partial import (
    MaskCoverage,
    PartialDown,
    PartialUp,
    compute_decoder_coverages,
    compute_encoder_coverages,
)
from inpaintrt_train.layers.patch_attention import PatchAttention


class PaperBranch(nn.Module):
    """The published U-Net: partial convolutions throughout, joined skips, features at full size."""

    def __init__(self, in_channels: int, widths: Sequence[int], kernels: Sequence[int], features: int) -> None:
        super().__init__()
        skips = [in_channels, *widths[:-1]]
        out_channels = [features, *widths[:-1]]
        self.encoder = nn.ModuleList(PartialDown(*layer, True) for layer in zip(skips, widths, kernels, strict=True))
        self.decoder = nn.ModuleList(PartialUp(*layer) for layer in zip(widths, skips, out_channels, strict=True))

    def forward(self, x: Tensor, down: list[MaskCoverage], up: list[tuple[MaskCoverage, MaskCoverage]]) -> Tensor:
        skips = []
        for layer, coverage in zip(self.encoder, down, strict=True):
            skips.append(x)
            x = layer(x, coverage)
        for layer, coverages in zip(reversed(self.decoder), up, strict=True):
            x = layer(x, skips.pop(), coverages)
        return x


class PaperHead(nn.Module):
    """Down to quarter size, attention as a residual, up again, join the fused features, RGB."""

    def __init__(self, in_channels: int, config: PaperSceneConfig) -> None:
        super().__init__()
        width = config.features
        self.down = nn.Sequential(
            make_conv(in_channels, width, 4, 2), nn.LeakyReLU(0.2), make_conv(width, width, 4, 2), nn.LeakyReLU(0.2)
        )
        self.attention = PatchAttention(config.key_grid) if config.attention else None
        self.up = nn.Sequential(
            nn.ConvTranspose2d(width, width, 4, 2, 1),
            nn.LeakyReLU(0.2),
            nn.ConvTranspose2d(width, width, 4, 2, 1),
            nn.LeakyReLU(0.2),
        )
        self.rgb: nn.Module = make_conv(width + in_channels, 3)

    def forward(self, fused: Tensor, known: Tensor) -> Tensor:
        x = self.down(fused)
        if self.attention:
            x = x + self.attention(x, known)
        return self.rgb(torch.cat([self.up(x), fused], 1)).tanh()


class PaperSceneNetwork(DualBranchNetwork):
    feature_stride = 1

    def __init__(self, config: PaperSceneConfig) -> None:
        super().__init__(config, PaperBranch, PaperHead, mask_channels=0, fusion_kernel=3)

    def forward(self, image: Tensor, known: Tensor) -> SceneOutput:
        """Sides are multiples of the stride. The values of `image` in the hole are never used."""
        coverages = compute_encoder_coverages(known, self.config.kernels)
        return self.run_branches(image * known, known, [], coverages, compute_decoder_coverages(coverages))

    def get_supervised_image(self, output: Tensor, target: Tensor, known: Tensor) -> Tensor:
        return output
