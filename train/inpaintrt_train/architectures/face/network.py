"""What the face networks share: the topology map, the identity encoder and the identity transfer."""

from torch import Tensor, nn

from inpaintrt_train.architectures.face.blocks import AttentionFusion, IdentityEncoder, StyleBlock
from inpaintrt_train.architectures.face.config import FaceConfig
from inpaintrt_train.layers.topology import TopologyMap
from inpaintrt_train.network import Network, Reference, cast_to_weight_dtype

_DILATIONS = (1, 2, 4, 8)


class IdentityTransfer(nn.Module):
    """Four style rendering blocks, then attention feature fusion."""

    def __init__(self, channels: int, identity: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(StyleBlock(channels, identity, dilation) for dilation in _DILATIONS)
        self.fusion = AttentionFusion(channels)

    def forward(self, encoded: Tensor, identity: Tensor, known: Tensor) -> Tensor:
        x, identity = encoded, cast_to_weight_dtype(self, identity)
        for block in self.blocks:
            x = block(x, identity)
        return self.fusion(encoded, x, known)


class FaceNetwork(Network):
    config: FaceConfig

    def __init__(self, config: FaceConfig, generator_type: type[nn.Module]) -> None:
        super().__init__(config)
        self.topology = TopologyMap(config.size)
        self.identity_encoder = IdentityEncoder(config.identity_widths, config.identity_stem_stride, config.identity)
        self.generator = generator_type(config)

    def encode(self, image: Tensor, landmarks: Tensor) -> Reference:
        return Reference(self.identity_encoder(cast_to_weight_dtype(self, image)), image, landmarks)

    def forward(self, image: Tensor, known: Tensor, landmarks: Tensor, reference: Reference) -> tuple[Tensor, ...]:
        """Eq. 5 and 7: both pipelines are this call. The values of `image` in the hole are never used.

        Returns the face and, from the compact generator, each view's offsets and confidence.
        """
        return self.generator(image, known, self.topology(landmarks), landmarks, reference)
