"""The landmark predictor for masked faces, after LaFIn."""

import torch
from torch import Tensor, nn

from inpaintrt_train.architectures.landmarks.config import LandmarksConfig
from inpaintrt_train.layers.blocks import zero_initialize
from inpaintrt_train.layers.mobile import make_conv_bn, make_mobile_trunk
from inpaintrt_train.network import Network, cast_to_weight_dtype


class LandmarkNetwork(Network):
    config: LandmarksConfig

    def __init__(self, config: LandmarksConfig) -> None:
        super().__init__(config)
        self.trunk = make_mobile_trunk(config.stem, config.cell, config.stages, config.fused_stages)
        self.head = nn.Sequential(
            make_conv_bn(config.stages[-1][1], 64, 1),
            nn.Flatten(),
            nn.Linear(64 * (config.size // config.stride) ** 2, config.hidden),
            nn.ReLU(),
        )
        self.points = zero_initialize(nn.Linear(config.hidden, 2 * 68))

    def forward(self, image: Tensor, known: Tensor) -> Tensor:
        """[N,68,2], from -1 to 1 across the crop."""
        features = self.head(self.trunk(cast_to_weight_dtype(self, torch.cat([image * known, known], 1))))
        with torch.autocast(image.device.type, enabled=False):  # bfloat16 would round to half a pixel
            return self.points(cast_to_weight_dtype(self.points, features)).float().unflatten(1, (68, 2)) * 0.25
