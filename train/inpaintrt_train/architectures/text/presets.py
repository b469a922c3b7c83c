"""The text architecture and its preset."""

from inpaintrt_train.architectures.text.dataset import create_datasets
from inpaintrt_train.architectures.text.network import TextConfig, TextNetwork
from inpaintrt_train.architectures.text.task import TextTask
from inpaintrt_train.config import TrainingConfig
from inpaintrt_train.registry import ArchitectureSpec, Preset

EDGE = Preset(
    TextConfig(widths=(16, 24, 48, 64), context_blocks=2),
    TrainingConfig(
        size=96,
        batch_size=12,
        sample_reuse=2,
        steps=12_000,
        optimizer="muon",
        learning_rate=4e-3,
        weight_decay=0.05,
        decay_learning_rate=True,
        ema_decay=0.99,
        loss_weights={"cross_entropy": 2.0, "dice": 0.5},
    ),
    TextTask,
    scale_for_gpu=True,
)

ARCHITECTURES = (
    ArchitectureSpec(
        name="text",
        kind="text",
        config_type=TextConfig,
        network_type=TextNetwork,
        presets={"edge": EDGE},
        create_datasets=create_datasets,
        data_options=("fonts",),
    ),
)
