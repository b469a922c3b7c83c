"""The interface between an architecture's losses and the trainer."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from torch import Tensor, nn

from inpaintrt_train.config import TrainingConfig
from inpaintrt_train.data.dataset import Batch
from inpaintrt_train.network import from_uint8, known_from_mask


class Losses(NamedTuple):
    """Unweighted scalar losses, by name. Each one's gradient reaches only the parameters of its own side."""

    generator: dict[str, Tensor]  # every name needs an entry in `loss_weights`
    discriminator: dict[str, Tensor]  # summed without weights


class Task(nn.Module):
    """A network with its training-only modules.

    One forward pass returns both sides' losses, so one backward pass and one optimizer train a GAN or a regression.
    """

    def __init__(self, network: Any, config: TrainingConfig) -> None:
        super().__init__()
        self.network = network
        self.config = config
        self.discriminators = nn.ModuleDict()

    def train(self, mode: bool = True) -> "Task":
        super().train(mode)
        for module in self.network.modules() if self.config.freeze_batch_norm else ():
            if isinstance(module, nn.BatchNorm2d):
                module.eval()
        return self

    def forward(self, batch: Batch, with_feature_losses: bool) -> Losses:
        """Compute the losses. `with_feature_losses` is true from `feature_loss_start` onwards."""
        raise NotImplementedError

    def render_previews(self, network: Any, batch: Batch) -> list[Tensor]:
        """Return the rows of a sample sheet for `network`, each [N,3,H,W] in [-1, 1]."""
        raise NotImplementedError

    def get_loss_weights(self, progress: float) -> dict[str, float]:
        """Return the generator's loss weights after the fraction `progress` of the run."""
        warmup = self.config.adversarial_warmup
        ramp = min(progress / warmup, 1.0) ** 2 if warmup else 1.0
        return {name: x * ramp if name.endswith("adversarial") else x for name, x in self.config.loss_weights.items()}

    def uses_loss(self, *names: str) -> bool:
        return any(self.config.loss_weights[name] > 0 for name in names)

    def slice_feature_batch(self, *tensors: Tensor) -> list[Tensor]:
        """Return the part of a batch on which the feature losses are computed."""
        return [x[: max(1, round(len(x) * self.config.feature_loss_batch_fraction))] for x in tensors]

    @contextmanager
    def freeze_discriminators(self) -> Iterator[None]:
        self.discriminators.requires_grad_(False)
        try:
            yield
        finally:
            self.discriminators.requires_grad_(True)


def unpack_batch(batch: Batch) -> tuple[Tensor, Tensor]:
    """Return the batch's image and mask as a network takes them."""
    return from_uint8(batch["image"]), known_from_mask(batch["mask"])
