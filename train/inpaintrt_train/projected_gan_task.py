"""The training objective of the `base` presets: pixel losses, LPIPS and a projected GAN, on whole batches."""

from typing import Any

import torch
from torch import Tensor

from inpaintrt_train.config import TrainingConfig
from inpaintrt_train.data.dataset import Batch
from inpaintrt_train.losses.pixel import compute_pixel_losses
from inpaintrt_train.losses.projected_gan import (
    ProjectedDiscriminator,
    ProjectedGanState,
    compute_projected_gan_losses,
)
from inpaintrt_train.network import composite
from inpaintrt_train.task import Losses, Task, unpack_batch


class ProjectedGanTask(Task):
    """`compute_losses` is one static graph, and is the only part that `compile` compiles."""

    def __init__(self, network: Any, config: TrainingConfig) -> None:
        super().__init__(network, config)
        self.discriminators["projected"] = ProjectedDiscriminator(config.discriminator_width)

    def forward(self, batch: Batch, with_feature_losses: bool) -> Losses:
        target, known = unpack_batch(batch)
        state = self.discriminators["projected"].prepare_step(target.device)  # type: ignore[operator]
        return Losses(*self.compute_losses(state, target, known, self.prepare_inputs(batch, target, known)))

    def compile(self, **options: Any) -> None:
        self.compute_losses = torch.compile(self.compute_losses, **options)  # type: ignore[method-assign]

    def compute_losses(
        self, state: ProjectedGanState, target: Tensor, known: Tensor, inputs: Any
    ) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        prediction = composite(target, self.generate(inputs), known)
        generator_losses, discriminator_losses = compute_projected_gan_losses(state, prediction, target, known)
        return self.compute_pixel_losses(prediction, target, inputs) | generator_losses, discriminator_losses

    def prepare_inputs(self, batch: Batch, target: Tensor, known: Tensor) -> Any:
        """Return the argument of `generate`. This runs outside the compiled graph."""
        return batch

    def generate(self, inputs: Any) -> Tensor:
        raise NotImplementedError

    def compute_pixel_losses(self, prediction: Tensor, target: Tensor, inputs: Any) -> dict[str, Tensor]:
        return compute_pixel_losses(prediction, target)
