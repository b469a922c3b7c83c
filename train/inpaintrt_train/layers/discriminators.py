"""The discriminators of both papers."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import spectral_norm

from inpaintrt_train.layers.blocks import Residual, make_conv
from inpaintrt_train.layers.canny import to_gray


class PatchDiscriminator(nn.Module):
    """Five spectral-norm 4x4 convolutions: 30x30 scores at 256 px."""

    def __init__(self, in_channels: int, width: int) -> None:
        super().__init__()
        widths = (in_channels, width, 2 * width, 4 * width, 8 * width, 1)
        self.layers = nn.ModuleList(
            spectral_norm(nn.Conv2d(*step, 4, stride, 1))
            for step, stride in zip(pairwise(widths), (2, 2, 2, 1, 1), strict=True)
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        """Each layer's features; the last are the logits."""
        features = []
        for layer in self.layers[:-1]:
            x = F.leaky_relu(layer(x), 0.2)
            features.append(x)
        return [*features, self.layers[-1](x).float()]


class StructureDiscriminator(nn.Module):
    """A patch discriminator of an image's gray levels and of the edges that a residual block finds in it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        narrow = max(width // 4, 1)
        self.edges = nn.Sequential(make_conv(3, narrow), Residual(narrow), make_conv(narrow, 1, 1))
        self.discriminator = PatchDiscriminator(2, width)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """The discriminator's logits and the edges' logits."""
        edges = self.edges(image).float()
        return self.discriminator(torch.cat([edges.sigmoid(), to_gray(image)], 1))[-1], edges
