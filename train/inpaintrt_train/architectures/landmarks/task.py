"""Landmark regression."""

from torch import Tensor

from inpaintrt_train.architectures.landmarks.network import LandmarkNetwork
from inpaintrt_train.data.dataset import Batch
from inpaintrt_train.layers.topology import TopologyMap, normalize_landmarks
from inpaintrt_train.task import Losses, Task, unpack_batch


class LandmarksTask(Task):
    def forward(self, batch: Batch, with_feature_losses: bool) -> Losses:
        residuals = self.network(*unpack_batch(batch)) - normalize_landmarks(batch["landmarks"], self.config.size)
        return Losses({"distance": (residuals.square().sum(2) + 1e-6).sqrt().mean()}, {})

    def render_previews(self, network: LandmarkNetwork, batch: Batch) -> list[Tensor]:
        image, known = unpack_batch(batch)
        lines = TopologyMap(self.config.size).to(image.device)(network(image, known))
        return [image * known, image * (1 - lines) + lines]
