"""The scene network's paper preset as public implementations write it, on the same weights.

Masks have a channel for each feature and are updated by an all-ones convolution (Liu et al.'s reference layer).
Attention unfolds patches and folds them back.
"""

from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from inpaintrt_export.graphs.exportable import ExportableModel
from inpaintrt_export.graphs.networks import SceneGraph
from inpaintrt_train.architectures.scene.network import SceneOutput
from inpaintrt_train.architectures.scene.paper import PaperSceneNetwork
from inpaintrt_train.layers.canny import to_gray
from inpaintrt_train.network import cast_to_weight_dtype


class PartialConv(nn.Module):
    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv = conv
        self.ones = nn.Parameter(torch.ones_like(conv.weight), requires_grad=False)

    def forward(self, x: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        count = F.conv2d(mask, self.ones, None, self.conv.stride, self.conv.padding)
        updated = count.clamp(0, 1)
        return self.conv(x * mask) * (self.ones[0].numel() / count.clamp(min=1e-8) * updated), updated


class Branch(nn.Module):
    def __init__(self, branch: nn.Module) -> None:
        super().__init__()
        self.down = nn.ModuleList(nn.ModuleList([PartialConv(layer.conv), layer.norm]) for layer in branch.encoder)
        self.up = nn.ModuleList(nn.ModuleList([PartialConv(layer.join.conv), layer.norm]) for layer in branch.decoder)

    def forward(self, x: Tensor, known: Tensor) -> Tensor:
        mask, skips = known.to(x.dtype).expand_as(x), []
        for conv, norm in self.down:
            skips.append((x, mask))
            x, mask = conv(x, mask)
            x = F.relu(norm(x))
        for conv, norm in reversed(self.up):
            pairs = zip((x, mask), skips.pop(), strict=True)
            x, mask = conv(*(torch.cat([F.interpolate(low, scale_factor=2.0), skip], 1) for low, skip in pairs))
            x = F.leaky_relu(norm(x), 0.2)
        return x


class UnfoldAttention(nn.Module):
    def __init__(self, beta: nn.Parameter) -> None:
        super().__init__()
        self.beta = beta

    def forward(self, x: Tensor, known: Tensor) -> Tensor:
        patches = F.unfold(x, 3, padding=1)
        unit = patches * (patches.square().sum(1, keepdim=True) + 1e-4).rsqrt()
        weights = ((unit * self.beta).transpose(1, 2) @ unit).softmax(-1)
        return F.fold(patches @ weights.transpose(1, 2), x.shape[2:], 3, padding=1) / 9


class TextbookScene(nn.Module):
    """Takes over the layers of `network`."""

    def __init__(self, network: PaperSceneNetwork) -> None:
        super().__init__()
        self.config, self.canny, self.fusion, self.head = network.config, network.canny, network.fusion, network.head
        self.texture, self.structure = Branch(network.texture), Branch(network.structure)
        if self.head.attention:
            self.head.attention = UnfoldAttention(self.head.attention.beta)

    def forward(self, image: Tensor, known: Tensor) -> SceneOutput:
        gray = to_gray(image * known)
        texture = self.texture(cast_to_weight_dtype(self, image), known)
        structure = self.structure(cast_to_weight_dtype(self, torch.cat([self.canny(gray, known), gray], 1)), known)
        return SceneOutput(self.head(self.fusion(texture, structure), known).float(), texture, structure)


def to_textbook_model(source: ExportableModel) -> ExportableModel:
    """Return `source` in its textbook form. Only the scene paper architecture has one that differs from ours."""
    module = deepcopy(source.module)
    if isinstance(module.network, PaperSceneNetwork):
        module = SceneGraph(TextbookScene(module.network)).eval()
    return ExportableModel(module, source.info)
