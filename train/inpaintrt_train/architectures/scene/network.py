"""What the paper and compact scene networks share: two branches and their fusion."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from inpaintrt_train.architectures.scene.config import DualBranchConfig
from inpaintrt_train.layers.blocks import make_conv
from inpaintrt_train.layers.canny import Canny, to_gray
from inpaintrt_train.network import Network, cast_to_weight_dtype


class FeatureFusion(nn.Module):
    """Eq. 1-4."""

    def __init__(self, features: int, kernel: int) -> None:
        super().__init__()
        self.gate = make_conv(2 * features, features, kernel)
        self.alpha = nn.Parameter(torch.zeros(2))

    def forward(self, texture: Tensor, structure: Tensor) -> Tensor:
        gate = self.gate(torch.cat([structure, texture], 1)).sigmoid()
        alpha = self.alpha.to(gate.dtype)
        return torch.cat([alpha[0] * gate * structure + texture, alpha[1] * gate * texture + structure], 1)


class SceneOutput(NamedTuple):
    image: Tensor
    texture: Tensor  # each branch's features, for eq. 13
    structure: Tensor | None


class DualBranchNetwork(Network):
    """A texture branch on the image, and a structure branch on its Canny edges and gray levels."""

    feature_stride: ClassVar[int]  # pixels per position of the branches' outputs
    config: DualBranchConfig

    def __init__(
        self,
        config: DualBranchConfig,
        branch_type: type[nn.Module],
        head_type: type[nn.Module],
        mask_channels: int,
        fusion_kernel: int,
    ) -> None:
        super().__init__(config)
        self.canny = Canny()
        self.texture = branch_type(3 + mask_channels, config.texture_widths, config.kernels, config.features)
        self.structure, self.fusion = None, None
        if config.structure_branch:
            self.structure = branch_type(2 + mask_channels, config.structure_widths, config.kernels, config.features)
            self.fusion = FeatureFusion(config.features, fusion_kernel) if config.fusion else None
        self.head = head_type(config.features * (1 + config.structure_branch), config)

    def run_branches(self, image: Tensor, known: Tensor, masks: Sequence[Tensor], *coverages: Any) -> SceneOutput:
        """Run both branches and the head. `masks` are extra input channels of both branches."""
        fused = texture = self.texture(cast_to_weight_dtype(self, torch.cat([image, *masks], 1)), *coverages)
        structure = None
        if self.structure:
            gray = to_gray(image)
            planes = torch.cat([self.canny(gray, known), gray, *masks], 1)
            structure = self.structure(cast_to_weight_dtype(self, planes), *coverages)
            fused = self.fusion(texture, structure) if self.fusion else torch.cat([texture, structure], 1)
        return SceneOutput(self.head(fused, known).float(), texture, structure)
