"""The compact scene network: the paper's parts on 4x4 cells of a pre-filled image."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional as F

from inpaintrt_train.architectures.scene.config import CELL, CompactSceneConfig
from inpaintrt_train.architectures.scene.network import DualBranchNetwork, SceneOutput
from inpaintrt_train.layers.blocks import Residual, SubpixelConv, fill_push_pull, make_conv, zero_initialize
from inpaintrt_train.layers.partial import (
    MaskCoverage,
    PartialDown,
    compute_encoder_coverages,
)
from inpaintrt_train.layers.patch_attention import PatchAttention


class CompactBranch(nn.Module):
    """A U-Net on cells: partial convolutions down, residual blocks, added skips, features at quarter size."""

    def __init__(self, in_channels: int, widths: Sequence[int], kernels: Sequence[int], features: int) -> None:
        super().__init__()
        steps = list(pairwise(widths))
        self.stem = make_conv(in_channels, widths[0], CELL, CELL)
        self.before = nn.ModuleList(Residual(width) for width in widths[:-1])
        self.encoder = nn.ModuleList(
            PartialDown(*step, kernel, False) for step, kernel in zip(steps, kernels, strict=True)
        )
        self.middle = nn.Sequential(Residual(widths[-1]), Residual(widths[-1]))
        self.decoder = nn.ModuleList(SubpixelConv(deep, shallow) for shallow, deep in steps)
        self.after = nn.ModuleList(Residual(width) for width in widths[:-1])
        self.project = nn.Identity() if widths[0] == features else make_conv(widths[0], features, 1)

    def forward(self, x: Tensor, down: list[MaskCoverage]) -> Tensor:
        x, skips = self.stem(x), []
        for block, layer, coverage in zip(self.before, self.encoder, down, strict=True):
            skips.append(block(x))
            x = layer(skips[-1], coverage)
        x = self.middle(x)
        for layer, block in zip(reversed(self.decoder), reversed(self.after), strict=True):
            x = block(layer(x) + skips.pop())
        return self.project(x)


class CompactHead(nn.Module):
    """Attention at one eighth size as a residual, then each cell's correction to the pre-filled image."""

    def __init__(self, in_channels: int, config: CompactSceneConfig) -> None:
        super().__init__()
        width, narrow = config.features * 4 // 3, config.features // 3
        self.mix = make_conv(in_channels, width, 1)
        self.attention = PatchAttention(config.key_grid) if config.attention else None
        if self.attention:
            self.down, self.up = make_conv(width, narrow, 2, 2), SubpixelConv(narrow, width)
        self.refine = Residual(width)
        self.rgb = nn.Sequential(zero_initialize(make_conv(width, 3 * CELL**2)), nn.PixelShuffle(CELL))

    def forward(self, fused: Tensor, known: Tensor) -> Tensor:
        x = self.mix(fused)
        if self.attention:
            x = x + self.up(self.attention(self.down(x), F.avg_pool2d(known, 2 * CELL)))
        return self.rgb(self.refine(x))


class CompactSceneNetwork(DualBranchNetwork):
    feature_stride = CELL

    def __init__(self, config: CompactSceneConfig) -> None:
        super().__init__(config, CompactBranch, CompactHead, mask_channels=1, fusion_kernel=1)

    def forward(self, image: Tensor, known: Tensor) -> SceneOutput:
        """Sides are multiples of the stride. The values of `image` in the hole are never used."""
        prefill = fill_push_pull(image, known)
        coverages = compute_encoder_coverages(F.max_pool2d(known, CELL), self.config.kernels)
        correction, texture, structure = self.run_branches(prefill, known, [known], coverages)
        return SceneOutput(prefill + correction, texture, structure)
