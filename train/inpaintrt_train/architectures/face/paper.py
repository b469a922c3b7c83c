"""The face network as published."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from inpaintrt_train.architectures.face.blocks import InstanceNorm
from inpaintrt_train.architectures.face.config import PaperFaceConfig
from inpaintrt_train.architectures.face.network import FaceNetwork, IdentityTransfer
from inpaintrt_train.layers.blocks import make_conv
from inpaintrt_train.network import Reference, cast_to_weight_dtype


def _append_norm_relu(layer: nn.Module) -> nn.Sequential:
    return nn.Sequential(layer, InstanceNorm(), nn.ReLU())


class PaperGenerator(nn.Module):
    def __init__(self, config: PaperFaceConfig) -> None:
        super().__init__()
        first, second, third = config.widths
        self.encoder = nn.Sequential(
            _append_norm_relu(make_conv(4, first, 7)),
            _append_norm_relu(make_conv(first, second, 4, 2)),
            _append_norm_relu(make_conv(second, third, 4, 2)),
        )
        self.transfer = IdentityTransfer(third, config.identity)
        self.decoder = nn.Sequential(
            _append_norm_relu(nn.ConvTranspose2d(third, second, 4, 2, 1)),
            _append_norm_relu(nn.ConvTranspose2d(second, first, 4, 2, 1)),
            make_conv(first, 3, 7),
        )

    def forward(
        self, image: Tensor, known: Tensor, topology: Tensor, landmarks: Tensor, reference: Reference
    ) -> tuple[Tensor, ...]:
        encoded = self.encoder(cast_to_weight_dtype(self, torch.cat([image * known, topology], 1)))
        return (self.decoder(self.transfer(encoded, reference.identity, F.avg_pool2d(known, 4))).float().tanh(),)


class PaperFaceNetwork(FaceNetwork):
    def __init__(self, config: PaperFaceConfig) -> None:
        super().__init__(config, PaperGenerator)

    def get_supervised_image(self, output: Tensor, target: Tensor, known: Tensor) -> Tensor:
        return output
