"""The face architectures and their presets."""

from inpaintrt_train.architectures.face.compact import CompactFaceNetwork
from inpaintrt_train.architectures.face.config import CompactFaceConfig, PaperFaceConfig
from inpaintrt_train.architectures.face.dataset import FaceDataset
from inpaintrt_train.architectures.face.paper import PaperFaceNetwork
from inpaintrt_train.architectures.face.task import DoublePipelineTask, ProjectedFaceTask
from inpaintrt_train.config import TrainingConfig
from inpaintrt_train.data.face_cache import FACE_DATA_OPTIONS
from inpaintrt_train.registry import ArchitectureSpec, Preset

_PAPER_LOSS_WEIGHTS = {"discounted": 1.0, "reconstruction": 1.0, "perceptual": 0.1, "adversarial": 0.1, "matching": 0.1}

PAPER = Preset(
    PaperFaceConfig(size=256, widths=(64, 128, 256), identity_widths=(32, 64, 128, 256, 512, 512), identity=512),
    TrainingConfig(
        size=256,
        batch_size=4,
        steps=260_000,
        learning_rate=1e-4,
        discriminator_learning_rate=1e-4,
        betas=(0.0, 0.9),
        loss_weights=_PAPER_LOSS_WEIGHTS | {"log_error": 0.0, "lpips": 0.0, "eyes": 0.0},
    ),
    DoublePipelineTask,
)
EDGE = Preset(
    CompactFaceConfig(size=128, widths=(64, 96), identity_widths=(16, 32, 48, 64), identity=64),
    TrainingConfig(
        size=128,
        batch_size=16,
        steps=20_000,
        optimizer="muon",
        learning_rate=2e-3,
        weight_decay=0.1,
        decay_learning_rate=True,
        max_gradient_norm=2.0,
        feature_loss_start=0.55,
        feature_loss_batch_fraction=0.125,
        discriminator_width=16,
        min_discount=0.7,
        reconstruction_fraction=0.0625,
        mismatched_reference_fraction=0.45,
        channel_reset_interval=20,
        loss_weights=_PAPER_LOSS_WEIGHTS
        | {"discounted": 10.0, "log_error": 0.3, "lpips": 4.0, "perceptual": 0.02, "eyes": 1.5},
    ),
    DoublePipelineTask,
    scale_for_gpu=True,
)
BASE = Preset(
    CompactFaceConfig(size=128, widths=(128, 192), identity_widths=(32, 64, 96, 128), identity=128),
    TrainingConfig(
        size=128,
        batch_size=64,
        sample_reuse=3,
        steps=8_000,
        optimizer="muon",
        learning_rate=1.5e-3,
        betas=(0.9, 0.99),
        weight_decay=0.1,
        decay_learning_rate=True,
        max_gradient_norm=2.0,
        ema_decay=0.998,
        discriminator_learning_rate=3e-4,
        discriminator_betas=(0.5, 0.99),
        adversarial_warmup=0.2,
        mismatched_reference_fraction=0.45,
        paired_fraction=0.35,
        strong_augmentation=True,
        loss_weights={
            "reconstruction": 1.5,
            "log_error": 0.05,
            "lpips": 1.0,
            "adversarial": 0.06,
            "feature_adversarial": 0.08,
            "eyes": 0.1,
        },
    ),
    ProjectedFaceTask,
)

ARCHITECTURES = (
    ArchitectureSpec(
        name="face-compact",
        kind="face",
        config_type=CompactFaceConfig,
        network_type=CompactFaceNetwork,
        presets={"edge": EDGE, "base": BASE},
        create_datasets=FaceDataset.create_datasets,
        data_options=FACE_DATA_OPTIONS,
        uses_reference_image=True,
    ),
    ArchitectureSpec(
        name="face-paper",
        kind="face",
        config_type=PaperFaceConfig,
        network_type=PaperFaceNetwork,
        presets={"paper": PAPER},
        create_datasets=FaceDataset.create_datasets,
        data_options=FACE_DATA_OPTIONS,
        rewrite_for_cpu=True,
    ),
)
