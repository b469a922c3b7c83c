"""The compact face network: 4x4 cells, and the reference warped onto the face."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from inpaintrt.pipelines.face.geometry import MIRRORED
from inpaintrt_train.architectures.face.config import CELL, CompactFaceConfig
from inpaintrt_train.architectures.face.network import FaceNetwork, IdentityTransfer
from inpaintrt_train.layers.blocks import (
    Residual,
    SubpixelConv,
    fill_push_pull,
    make_conv,
    upsample_bilinear,
    zero_initialize,
)
from inpaintrt_train.layers.topology import LandmarkWarp, Resample
from inpaintrt_train.network import Reference, cast_to_weight_dtype


class CompactGenerator(nn.Module):
    """Corrects a pre-filled face, and adds detail from the reference and its mirror image, warped onto it."""

    mirrored: Tensor

    def __init__(self, config: CompactFaceConfig) -> None:
        super().__init__()
        shallow, deep = config.widths
        self.register_buffer("mirrored", torch.tensor(MIRRORED), persistent=False)
        self.warp, self.resample = LandmarkWarp(), Resample(config.size)
        self.encoder = nn.Sequential(make_conv(11, shallow, CELL, CELL), Residual(shallow))
        self.down = make_conv(shallow, deep, 3, 2)
        self.transfer = IdentityTransfer(deep, config.identity)
        self.up = SubpixelConv(deep, shallow)
        self.decoder = nn.Sequential(Residual(shallow), Residual(shallow))
        self.rgb = nn.Sequential(zero_initialize(make_conv(shallow, 3 * CELL**2)), nn.PixelShuffle(CELL))
        self.trust = zero_initialize(make_conv(shallow, 2))

    def forward(
        self, image: Tensor, known: Tensor, topology: Tensor, landmarks: Tensor, reference: Reference
    ) -> tuple[Tensor, ...]:
        # Sampling at the other side's landmarks mirrors the reference.
        offsets = [
            self.warp(landmarks, source)
            for source in (reference.landmarks, reference.landmarks.index_select(1, self.mirrored))
        ]
        views = [self.resample(reference.image, offset) for offset in offsets]
        filled = fill_push_pull(torch.cat([image, *views], 1), known)
        image = filled[:, :3]
        # What each view holds in the hole beyond a smooth fill: detail without the reference's lighting.
        details = torch.cat(views, 1) - filled[:, 3:]

        inputs = torch.cat([image, known, topology, *views], 1)
        skip = self.encoder(cast_to_weight_dtype(self, inputs))
        x = self.transfer(self.down(skip), reference.identity, F.avg_pool2d(known, 2 * CELL))
        x = self.decoder(self.up(x) + skip)
        coarse = (self.trust(x).float() - 1).sigmoid()
        confidence, coarse = (
            upsample_bilinear(coarse, CELL),
            F.interpolate(coarse, offsets[0].shape[2:], mode="bilinear"),
        )
        fill = image + self.rgb(x).float() + confidence[:, :1] * details[:, :3] + confidence[:, 1:] * details[:, 3:]
        return fill, torch.cat([offsets[0], coarse[:, :1], offsets[1], coarse[:, 1:]], 1)


class CompactFaceNetwork(FaceNetwork):
    def __init__(self, config: CompactFaceConfig) -> None:
        super().__init__(config, CompactGenerator)
