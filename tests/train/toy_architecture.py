"""A plug-in architecture: importing this module registers it."""

from typing import NamedTuple

import torch
from torch import nn

from inpaintrt_train.architectures.scene.dataset import create_datasets
from inpaintrt_train.architectures.scene.task import SceneTask
from inpaintrt_train.config import TrainingConfig
from inpaintrt_train.network import Network, Settings, composite
from inpaintrt_train.registry import ArchitectureSpec, Preset, register_architecture
from inpaintrt_train.task import Losses, unpack_batch


class ToyConfig(Settings):
    width: int = 8
    stride: int = 1
    working_size: int = 256
    largest_size: int = 512


class ToyOutput(NamedTuple):
    image: torch.Tensor


class ToyNetwork(Network):
    def __init__(self, config):
        super().__init__(config)
        self.layers = nn.Sequential(nn.Conv2d(4, config.width, 3, padding=1), nn.ReLU(), nn.Conv2d(config.width, 3, 1))

    def forward(self, image, known):
        return ToyOutput(self.layers(torch.cat([image * known, known], 1)))


class ToyTask(SceneTask):
    def forward(self, batch, with_feature_losses):
        target, known = unpack_batch(batch)
        prediction = composite(target, self.network(target, known).image, known)
        return Losses({"l2": (prediction - target).square().mean()}, {})


TRAINING_CONFIG = TrainingConfig(size=32, batch_size=4, steps=60, learning_rate=0.02, loss_weights={"l2": 1.0})
register_architecture(
    ArchitectureSpec(
        name="toy",
        kind="scene",
        config_type=ToyConfig,
        network_type=ToyNetwork,
        presets={"toy": Preset(ToyConfig(), TRAINING_CONFIG, ToyTask)},
        create_datasets=create_datasets,
    )
)
