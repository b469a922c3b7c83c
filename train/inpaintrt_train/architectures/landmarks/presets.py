"""The landmark architecture and its presets."""

from inpaintrt_train.architectures.landmarks.config import LandmarksConfig
from inpaintrt_train.architectures.landmarks.dataset import LandmarkDataset
from inpaintrt_train.architectures.landmarks.network import LandmarkNetwork
from inpaintrt_train.architectures.landmarks.task import LandmarksTask
from inpaintrt_train.config import TrainingConfig
from inpaintrt_train.data.face_cache import FACE_DATA_OPTIONS
from inpaintrt_train.registry import ArchitectureSpec, Preset

_MOBILENET_V2 = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)

PAPER = Preset(
    LandmarksConfig(size=256, stem=32, cell=2, stages=_MOBILENET_V2, fused_stages=0, hidden=512),
    TrainingConfig(
        size=256, batch_size=16, steps=200_000, learning_rate=1e-4, betas=(0.0, 0.9), loss_weights={"distance": 10.0}
    ),
    LandmarksTask,
)
EDGE = Preset(
    LandmarksConfig(
        size=96, stem=24, cell=4, stages=((2, 48, 2, 2), (2, 80, 2, 2), (3, 128, 3, 2)), fused_stages=2, hidden=256
    ),
    TrainingConfig(
        size=96,
        batch_size=64,
        steps=10_000,
        optimizer="muon",
        learning_rate=3e-3,
        weight_decay=0.1,
        decay_learning_rate=True,
        ema_decay=0.99,
        loss_weights={"distance": 10.0},
    ),
    LandmarksTask,
    scale_for_gpu=True,
)

ARCHITECTURES = (
    ArchitectureSpec(
        name="landmarks",
        kind="landmarks",
        config_type=LandmarksConfig,
        network_type=LandmarkNetwork,
        presets={"edge": EDGE, "paper": PAPER},
        create_datasets=LandmarkDataset.create_datasets,
        data_options=FACE_DATA_OPTIONS,
    ),
)
