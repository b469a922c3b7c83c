"""The detector architecture and its presets."""

from inpaintrt_train.architectures.detector.config import DetectorConfig
from inpaintrt_train.architectures.detector.dataset import create_datasets
from inpaintrt_train.architectures.detector.network import DetectorNetwork
from inpaintrt_train.architectures.detector.task import DetectorTask
from inpaintrt_train.config import TrainingConfig
from inpaintrt_train.data.face_cache import FACE_DATA_OPTIONS
from inpaintrt_train.registry import ArchitectureSpec, Preset

EDGE = Preset(
    DetectorConfig(stem=24, cell=4, stages=((2, 32, 2, 2),), fused_stages=1),
    TrainingConfig(
        size=128,
        batch_size=32,
        steps=10_000,
        optimizer="muon",
        learning_rate=3e-3,
        weight_decay=0.1,
        decay_learning_rate=True,
        ema_decay=0.99,
        loss_weights={"presence": 1.0, "frame": 1.0},
    ),
    DetectorTask,
    scale_for_gpu=True,
)
PAPER = Preset(
    DetectorConfig(stem=32, cell=4, stages=((2, 32, 1, 1), (3, 64, 3, 2)), fused_stages=2),
    EDGE.training_config.model_copy(update={"steps": 100_000}),
    DetectorTask,
)

ARCHITECTURES = (
    ArchitectureSpec(
        name="detector",
        kind="detector",
        config_type=DetectorConfig,
        network_type=DetectorNetwork,
        presets={"edge": EDGE, "paper": PAPER},
        create_datasets=create_datasets,
        data_options=(*FACE_DATA_OPTIONS, "backgrounds"),
    ),
)
