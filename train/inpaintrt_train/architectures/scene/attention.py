"""The scene `base` network: the paper's branches, fusion and feature attention around a self-attention trunk."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from inpaintrt_train.architectures.scene.config import HEAD_CHANNELS, AttentionSceneConfig
from inpaintrt_train.architectures.scene.network import FeatureFusion
from inpaintrt_train.layers.blocks import fill_push_pull, make_conv, upsample_bilinear, zero_initialize
from inpaintrt_train.layers.canny import Canny, to_gray
from inpaintrt_train.layers.partial import MaskCoverage, PartialDown, compute_encoder_coverages
from inpaintrt_train.network import Network, cast_to_weight_dtype

_NOISE_CHANNELS, _NOISE_TILE_SIZE = 8, 64
_HOLE_KEY_BIAS = -30.0  # added to the attention logit of a key that lies in the hole
_MIN_WEIGHT = 1e-12  # smaller attention weights give subnormal products, which a CPU computes many times slower


def normalize_rms(x: Tensor, dim: int = 1) -> Tensor:
    """Scale to unit root mean square along `dim`. The statistics are FP32, since squares overflow FP16."""
    values = x.float()
    return (values / ((values * values).mean(dim, keepdim=True) + 1e-4).sqrt()).to(x.dtype)


def _upsample(x: Tensor) -> Tensor:
    return upsample_bilinear(x, 2).to(x.dtype)


class SiluResidual(nn.Sequential):
    """Two convolutions that start as the identity."""

    def __init__(self, channels: int) -> None:
        super().__init__(make_conv(channels, channels), nn.SiLU(), zero_initialize(make_conv(channels, channels)))

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class SiluPartialDown(PartialDown):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, 3, batch_norm=False)

    def forward(self, x: Tensor, coverage: MaskCoverage) -> Tensor:
        return F.silu(self.compute_response(x, coverage))


class GatedResidual(nn.Module):
    """A pre-norm convolutional SwiGLU block (Shazeer 2020)."""

    def __init__(self, channels: int, output_kernel: int = 3) -> None:
        super().__init__()
        self.expand = make_conv(channels, 2 * channels)
        self.project = zero_initialize(make_conv(channels, channels, output_kernel))

    def forward(self, x: Tensor) -> Tensor:
        gate, value = self.expand(normalize_rms(x)).chunk(2, 1)
        return x + self.project(F.silu(gate) * value)


class MultiHeadAttention(nn.Module):
    """Pre-norm self-attention over all positions. Normalised queries and keys bound the logits for FP16."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.qkv = make_conv(channels, 3 * channels, 1)
        self.project = zero_initialize(make_conv(channels, channels, 1))

    def forward(self, x: Tensor) -> Tensor:
        tokens = (
            self.qkv(normalize_rms(x))
            .flatten(2)
            .unflatten(1, (self.qkv.out_channels // HEAD_CHANNELS, HEAD_CHANNELS))
            .transpose(2, 3)
        )
        query_key, value = tokens.contiguous().split(2 * tokens.shape[1] // 3, 1)  # [N,heads,positions,HEAD_CHANNELS]
        query, key = normalize_rms(query_key, 3).chunk(2, 1)
        heads = F.scaled_dot_product_attention(query, key, value, scale=0.2)
        return x + self.project(heads.transpose(2, 3).reshape(x.shape))


class MultiScalePatchAttention(nn.Module):
    """Eq. 5-7. One set of weights over 8x8 cells copies known features at 1/2, 1/4 and 1/8 size."""

    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.embed = make_conv(widths[-1], HEAD_CHANNELS)
        self.log_beta = nn.Parameter(torch.tensor(10.0).log())
        self.encoders, self.decoders = nn.ModuleList(), nn.ModuleList()
        self.cell_channels = []
        for width, channels, factor in zip(widths, (8, 32, 64), (4, 2, 1), strict=True):
            unshuffle, shuffle = ([nn.PixelUnshuffle(factor)], [nn.PixelShuffle(factor)]) if factor > 1 else ([], [])
            self.encoders.append(nn.Sequential(make_conv(width, channels, 1), *unshuffle))
            self.decoders.append(nn.Sequential(*shuffle, make_conv(channels, width)))
            self.cell_channels.append(channels * factor**2)

    def forward(self, features: list[Tensor], key_bias: Tensor) -> list[Tensor]:
        keys = normalize_rms(self.embed(normalize_rms(features[-1]))).flatten(2)  # [N,C,cells]
        scale = (self.log_beta.exp().clamp(max=50) / HEAD_CHANNELS).to(keys.dtype)
        logits = (keys * scale).transpose(1, 2) @ keys + key_bias.flatten(2).to(keys.dtype)

        values = torch.cat([encode(x) for encode, x in zip(self.encoders, features, strict=True)], 1).flatten(2)
        attended = values @ logits.softmax(-1).clamp(min=_MIN_WEIGHT).to(keys.dtype).transpose(1, 2)
        parts = attended.unflatten(2, features[-1].shape[2:]).split(self.cell_channels, 1)
        return [decode(part) for decode, part in zip(self.decoders, parts, strict=True)]


class NetworkInputs(NamedTuple):
    """What the FP32 section derives from an image and its mask."""

    prefill: Tensor
    texture: list[Tensor]  # the pre-filled image and the mask at 1, 1/4, 1/8 and 1/16 size
    structure: Tensor
    coverages: list[MaskCoverage]
    key_bias: Tensor


class AttentionSceneOutput(NamedTuple):
    image: Tensor


class AttentionSceneNetwork(Network):
    config: AttentionSceneConfig
    noise: Tensor

    def __init__(self, config: AttentionSceneConfig) -> None:
        super().__init__(config)
        half, quarter, eighth, trunk = widths = config.widths
        structure_widths = (*config.structure_widths, trunk)
        self.canny = Canny()

        self.texture_stem, self.structure_stem = make_conv(4, half, 4, 2), make_conv(3, structure_widths[0], 4, 2)
        self.texture_down = nn.ModuleList(SiluPartialDown(*pair) for pair in pairwise(widths))
        self.structure_down = nn.ModuleList(SiluPartialDown(*pair) for pair in pairwise(structure_widths))
        self.prefill_projections = nn.ModuleList(make_conv(4, width, 1) for width in widths[1:])
        self.encoder = nn.ModuleList([SiluResidual(quarter), SiluResidual(eighth), nn.Identity()])

        self.fusion = FeatureFusion(trunk, 1)
        blocks = (block for _ in range(config.depth) for block in (GatedResidual(trunk, 1), MultiHeadAttention(trunk)))
        self.trunk = nn.Sequential(make_conv(2 * trunk, trunk, 1), *blocks)

        self.up = nn.ModuleList(make_conv(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.query = nn.Sequential(GatedResidual(eighth), GatedResidual(eighth))
        self.attention = MultiScalePatchAttention(widths[:3])
        quarter_blocks = nn.Sequential(SiluResidual(quarter), SiluResidual(quarter))
        self.decoder = nn.ModuleList([SiluResidual(half), quarter_blocks, GatedResidual(eighth)])
        self.rgb = nn.Sequential(zero_initialize(make_conv(half, 12)), nn.PixelShuffle(2))

        self.noise_projections = nn.ModuleList(
            [make_conv(_NOISE_CHANNELS, quarter, 1), make_conv(_NOISE_CHANNELS, eighth, 2, 2)]
        )
        for parameter in self.noise_projections.parameters():
            parameter.data.mul_(0.1)
        self.register_buffer("noise", torch.randn(1, _NOISE_CHANNELS, _NOISE_TILE_SIZE, _NOISE_TILE_SIZE))

    def forward(self, image: Tensor, known: Tensor) -> AttentionSceneOutput:
        """Sides are multiples of the stride. The values of `image` in the hole are never used."""
        return AttentionSceneOutput(self.generate(self.preprocess(image, known), self.get_noise(image)))

    def get_noise(self, image: Tensor) -> Tensor:
        """Noise at 1/4 size: random in training, and the stored tile in evaluation, which is deterministic."""
        height, width = image.shape[2] // 4, image.shape[3] // 4
        if self.training:
            return torch.randn(len(image), _NOISE_CHANNELS, height, width, device=image.device)
        tile_count = -(-self.config.largest_size // (4 * _NOISE_TILE_SIZE))
        tiled = self.noise.repeat(1, 1, tile_count, tile_count)
        return F.pad(tiled, (0, width - tiled.shape[3], 0, height - tiled.shape[2]))

    def preprocess(self, image: Tensor, known: Tensor) -> NetworkInputs:
        """The FP32 section, which has no parameters."""
        prefill = fill_push_pull(image, known, 4)
        gray, texture = to_gray(prefill), torch.cat([prefill, known], 1)
        return NetworkInputs(
            prefill,
            [texture, *(F.avg_pool2d(texture, factor) for factor in (4, 8, 16))],
            torch.cat([self.canny(gray, known), gray, known], 1),
            compute_encoder_coverages(F.max_pool2d(known, 2), (3, 3, 3)),
            (1 - F.avg_pool2d(known, 8)) * _HOLE_KEY_BIAS,
        )

    def generate(self, inputs: NetworkInputs, noise: Tensor) -> Tensor:
        """The pre-filled image plus the learned correction."""
        texture, *pooled = (cast_to_weight_dtype(self, x) for x in inputs.texture)
        x, structure = (
            self.texture_stem(texture),
            F.silu(self.structure_stem(cast_to_weight_dtype(self, inputs.structure))),
        )
        skips = []
        for level, coverage in enumerate(inputs.coverages):
            skips.append(x)
            x = self.encoder[level](
                self.texture_down[level](x, coverage) + self.prefill_projections[level](pooled[level])
            )
            structure = self.structure_down[level](structure, coverage)

        x = normalize_rms(self.trunk(self.fusion(x, structure)))
        quarter_noise, eighth_noise = (project(cast_to_weight_dtype(self, noise)) for project in self.noise_projections)
        x = self.query(_upsample(self.up[2](x)) + skips[2] + eighth_noise)
        attended = self.attention([skips[0], skips[1], x], inputs.key_bias)

        x = self.decoder[2](x + attended[2])
        x = self.decoder[1](_upsample(self.up[1](x)) + skips[1] + attended[1] + quarter_noise)
        x = self.decoder[0](_upsample(self.up[0](x)) + skips[0] + attended[0])
        return inputs.prefill + 0.25 * self.rgb(x).float()
