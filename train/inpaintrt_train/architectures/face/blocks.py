"""The face paper's blocks: identity encoder, style rendering and attention feature fusion."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from inpaintrt_train.layers.blocks import Residual, make_conv, zero_initialize


def instance_norm(x: Tensor) -> Tensor:
    """Statistics in FP32: a variance overflows FP16."""
    return F.instance_norm(x.float()).to(x.dtype)


class InstanceNorm(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return instance_norm(x)


class PixelAttention(nn.Module):
    """Eq. 10-12: each pixel's weights over all pixels, applied to one or more feature maps."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        narrow = max(channels // 8, 16)
        self.query, self.key, self.value = (
            make_conv(channels, narrow, 1),
            make_conv(channels, narrow, 1),
            make_conv(channels, channels, 1),
        )
        self.scale = narrow**-0.5

    def forward(self, guide: Tensor, *maps: Tensor) -> Sequence[Tensor]:
        query, key = (self.query(guide) * self.scale).flatten(2), self.key(guide).flatten(2)
        with torch.autocast(guide.device.type, enabled=False):  # unbounded logits overflow FP16
            weights = (query.float().transpose(1, 2) @ key.float()).softmax(-1).to(query.dtype)
        values = torch.cat([self.value(x) for x in maps], 1).flatten(2)
        return (values @ weights.transpose(1, 2)).unflatten(2, guide.shape[2:]).chunk(len(maps), 1)


class SelfAttention(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.attention = PixelAttention(channels)
        self.gamma = nn.Parameter(torch.zeros(()))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.gamma.to(x.dtype) * self.attention(x, x)[0]


class IdentityEncoder(nn.Module):
    """Residual blocks and self-attention down to 4x4, then one linear layer."""

    def __init__(self, widths: Sequence[int], cell: int, identity: int) -> None:
        super().__init__()
        layers: list[nn.Module] = [make_conv(3, widths[0], 4, cell)]
        for index, (in_channels, out_channels) in enumerate(pairwise(widths)):
            layers += [nn.LeakyReLU(0.2), make_conv(in_channels, out_channels, 3, 2), Residual(out_channels)]
            layers += [SelfAttention(out_channels)] if index == max(len(widths) - 4, 1) else []
        self.layers = nn.Sequential(*layers, nn.LeakyReLU(0.2), nn.Flatten(), nn.Linear(widths[-1] * 16, identity))

    def forward(self, reference: Tensor) -> Tensor:
        code = self.layers(reference).float()
        return code * (code.square().mean(1, keepdim=True) + 1e-6).rsqrt()


class AdaIn(nn.Module):
    """Eq. 9."""

    def __init__(self, channels: int, identity: int) -> None:
        super().__init__()
        self.affine = nn.Linear(identity, 2 * channels)

    def forward(self, x: Tensor, identity: Tensor) -> Tensor:
        scale, shift = (self.affine(identity)[..., None, None] * 0.25).chunk(2, 1)
        return instance_norm(x) * (1 + scale) + shift


class StyleBlock(nn.Module):
    """A dilated residual block with two AdaIN layers."""

    def __init__(self, channels: int, identity: int, dilation: int) -> None:
        super().__init__()
        self.first_norm, self.first = AdaIn(channels, identity), make_conv(channels, channels, dilation=dilation)
        self.second_norm, self.second = AdaIn(channels, identity), zero_initialize(make_conv(channels, channels))

    def forward(self, x: Tensor, identity: Tensor) -> Tensor:
        change = self.first(F.relu(self.first_norm(x, identity)))
        return x + self.second(F.relu(self.second_norm(change, identity)))


class AttentionFusion(nn.Module):
    """Eq. 10-15: bring the background that rendering lost back from the encoder's features."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.attention = PixelAttention(channels)
        self.gamma = nn.Parameter(torch.zeros(2))
        self.join = nn.Sequential(make_conv(2 * channels, channels, 1), Residual(channels))

    def forward(self, encoded: Tensor, rendered: Tensor, known: Tensor) -> Tensor:
        from_encoded, from_rendered = self.attention(rendered, encoded, rendered)
        gamma, known = self.gamma.to(rendered.dtype), known.to(rendered.dtype)
        background = gamma[0] * (1 - known) * from_encoded + known * encoded
        return self.join(torch.cat([background, gamma[1] * from_rendered + rendered], 1))
