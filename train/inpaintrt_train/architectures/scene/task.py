"""The losses of the scene architectures."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from inpaintrt_train.architectures.scene.network import DualBranchNetwork, SceneOutput
from inpaintrt_train.config import TrainingConfig
from inpaintrt_train.data.dataset import Batch
from inpaintrt_train.layers.blocks import SubpixelConv
from inpaintrt_train.layers.canny import to_gray
from inpaintrt_train.layers.discriminators import PatchDiscriminator, StructureDiscriminator
from inpaintrt_train.losses.lpips import compute_lpips_from_stages
from inpaintrt_train.losses.pixel import compute_grid_error, compute_pixel_losses
from inpaintrt_train.losses.vgg import compute_feature_distance, compute_gram_matrix, load_vgg, pool_stages
from inpaintrt_train.network import composite
from inpaintrt_train.projected_gan_task import ProjectedGanTask
from inpaintrt_train.task import Losses, Task, unpack_batch


class SceneTask(Task):
    """Draws the sample sheet for any network whose `forward(image, known)` returns a value with an `image`."""

    def render_previews(self, network: Any, batch: Batch) -> list[Tensor]:
        target, known = unpack_batch(batch)
        return [target * known, composite(target, network(target, known).image, known), target]


class AttentionSceneTask(SceneTask, ProjectedGanTask):
    def prepare_inputs(self, batch: Batch, target: Tensor, known: Tensor) -> Any:
        return self.network.preprocess(target, known), self.network.get_noise(target)

    def generate(self, inputs: Any) -> Tensor:
        return self.network.generate(*inputs)


class DualBranchTask(SceneTask):
    """The paper's losses (eq. 9-14), with LPIPS, the log error and the grid error."""

    network: DualBranchNetwork

    def __init__(self, network: DualBranchNetwork, config: TrainingConfig) -> None:
        super().__init__(network, config)
        self.texture_head = SubpixelConv(network.config.features, 3, network.feature_stride)
        self.discriminators["texture"] = PatchDiscriminator(3, config.discriminator_width)
        if network.config.structure_branch:
            self.structure_head = SubpixelConv(network.config.features, 1, network.feature_stride)
            self.discriminators["structure"] = StructureDiscriminator(config.discriminator_width)

    def forward(self, batch: Batch, with_feature_losses: bool) -> Losses:
        target, known = unpack_batch(batch)
        output = self.network(target, known)
        prediction = self.network.get_supervised_image(output.image, target, known)

        losses = Losses(compute_pixel_losses(prediction, target), {})
        if self.uses_loss("branch"):
            losses.generator["branch"] = self._compute_branch_error(output, target)
        if not with_feature_losses:
            return losses
        if self.uses_loss("grid"):
            losses.generator["grid"] = compute_grid_error(prediction, target)
        feature_losses = self._compute_feature_losses(*self.slice_feature_batch(prediction, target))
        return Losses(losses.generator | feature_losses.generator, feature_losses.discriminator)

    def _detect_edges(self, image: Tensor) -> Tensor:
        return self.network.canny(to_gray(image), torch.ones_like(image[:, :1]))

    def _compute_branch_error(self, output: SceneOutput, target: Tensor) -> Tensor:
        """Eq. 13."""
        error = F.l1_loss(self.texture_head(output.texture).float(), target)
        if output.structure is None:
            return error
        edges = self.structure_head(output.structure).float()
        return error + F.binary_cross_entropy_with_logits(edges, self._detect_edges(target))

    @torch.compiler.disable
    def _compute_feature_losses(self, prediction: Tensor, target: Tensor) -> Losses:
        generator, discriminator = losses = Losses({}, {})
        if self.uses_loss("perceptual", "style", "lpips"):
            vgg = load_vgg(self.config.backbone, prediction.device)
            stages = [vgg(image, 5 if self.uses_loss("lpips") else 3) for image in (prediction, target)]
            if self.uses_loss("lpips"):
                generator["lpips"] = compute_lpips_from_stages(*stages).mean()
            pooled = [pool_stages(features) for features in stages]
            generator["perceptual"] = compute_feature_distance(*pooled)
            generator["style"] = compute_feature_distance(*([*map(compute_gram_matrix, x)] for x in pooled))
        if self.uses_loss("adversarial"):
            with self.freeze_discriminators():
                generator["adversarial"] = F.softplus(-self._discriminate(prediction)[0]).mean()
            real_logits, edge_logits = self._discriminate(target)
            fake_logits, _ = self._discriminate(prediction.detach())
            discriminator["discriminator"] = F.softplus(-real_logits).mean() + F.softplus(fake_logits).mean()
            if edge_logits is not None:
                edges = self._detect_edges(target)
                discriminator["discriminator_edges"] = F.binary_cross_entropy_with_logits(edge_logits, edges)
        return losses

    def _discriminate(self, image: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return both discriminators' logits, concatenated, and the structure discriminator's edge logits."""
        logits = self.discriminators["texture"](image)[-1]
        if "structure" not in self.discriminators:
            return logits, None
        structure_logits, edge_logits = self.discriminators["structure"](image)
        return torch.cat([logits, structure_logits], 1), edge_logits
