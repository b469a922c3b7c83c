"""A small face detector for masked images: one prediction per 8 px cell, over one range of sizes."""

import torch
from torch import Tensor, nn

from inpaintrt_train.architectures.detector.config import ANCHOR_SIDE, CELL, DetectorConfig
from inpaintrt_train.layers.blocks import Residual, SubpixelConv, make_conv, zero_initialize
from inpaintrt_train.layers.mobile import InvertedResidual, make_mobile_trunk
from inpaintrt_train.network import Network, cast_to_weight_dtype


class DetectorNetwork(Network):
    config: DetectorConfig

    def __init__(self, config: DetectorConfig) -> None:
        super().__init__(config)
        width = config.stages[-1][1]
        self.trunk = make_mobile_trunk(config.stem, config.cell, config.stages, config.fused_stages)
        self.context = nn.Sequential(
            InvertedResidual(width, 2 * width, 2, 3, fused=True),
            InvertedResidual(2 * width, 2 * width, 1, 2, fused=True),
            InvertedResidual(2 * width, 2 * width, 1, 2, fused=True),
            SubpixelConv(2 * width, width),
        )
        self.head = nn.Sequential(Residual(width), nn.ReLU(), zero_initialize(make_conv(width, 5)))

    def forward(self, image: Tensor, known: Tensor) -> Tensor:
        """[N,5,H/8,W/8]: a face's logit, its center's offset in cells, log(side / ANCHOR_SIDE), and its roll."""
        x = self.trunk(cast_to_weight_dtype(self, torch.cat([image * known, known], 1)))
        cells = self.head(x + self.context(x)).float()
        return torch.cat([cells[:, :1] - 4, cells[:, 1:]], 1)  # faces are rare

    @staticmethod
    def decode(cells: Tensor) -> Tensor:
        """Probability, the center's offset from the cell's center and the frame's side in pixels, and roll."""
        side = cells[:, 3:4].clamp(-2, 2).exp() * ANCHOR_SIDE
        return torch.cat([cells[:, :1].sigmoid(), cells[:, 1:3] * CELL, side, cells[:, 4:]], 1)
