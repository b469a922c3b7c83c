"""The scene architectures and their presets."""

from inpaintrt_train.architectures.scene.attention import AttentionSceneNetwork
from inpaintrt_train.architectures.scene.compact import CompactSceneNetwork
from inpaintrt_train.architectures.scene.config import AttentionSceneConfig, CompactSceneConfig, PaperSceneConfig
from inpaintrt_train.architectures.scene.dataset import create_datasets
from inpaintrt_train.architectures.scene.paper import PaperSceneNetwork
from inpaintrt_train.architectures.scene.task import AttentionSceneTask, DualBranchTask
from inpaintrt_train.config import TrainingConfig
from inpaintrt_train.registry import ArchitectureSpec, Preset

_PAPER_WIDTHS = (64, 128, 256, 512, 512, 512, 512)
_PAPER_LOSS_WEIGHTS = {"reconstruction": 10.0, "adversarial": 0.1, "perceptual": 0.1, "style": 250.0, "branch": 1.0}
_ABLATIONS = {
    "single-branch": {"structure_branch": False},
    "no-fusion": {"fusion": False},
    "no-attention": {"attention": False},
}

PAPER = Preset(
    PaperSceneConfig(
        texture_widths=_PAPER_WIDTHS,
        structure_widths=_PAPER_WIDTHS,
        kernels=(7, 5, 5, 3, 3, 3, 3),
        features=64,
        key_grid=None,
        largest_size=384,
    ),
    TrainingConfig(
        size=256,
        batch_size=12,
        steps=350_000,
        learning_rate=2e-4,
        discriminator_learning_rate=2e-5,
        loss_weights=_PAPER_LOSS_WEIGHTS | {"log_error": 0.0, "lpips": 0.0, "grid": 0.0},
    ),
    DualBranchTask,
)
EDGE = Preset(
    CompactSceneConfig(
        texture_widths=(48, 80, 112, 128),
        structure_widths=(16, 32, 32, 48),
        kernels=(3, 3, 3),
        features=48,
        key_grid=12,
        largest_size=1024,
    ),
    TrainingConfig(
        size=160,
        batch_size=8,
        steps=30_000,
        optimizer="muon",
        learning_rate=2e-3,
        weight_decay=0.05,
        decay_learning_rate=True,
        max_gradient_norm=2.0,
        feature_loss_start=0.8,
        feature_loss_batch_fraction=0.125,
        discriminator_width=16,
        procedural_fraction=0.3,
        channel_reset_interval=20,
        loss_weights=_PAPER_LOSS_WEIGHTS | {"log_error": 1.0, "lpips": 1.0, "style": 5.0, "branch": 0.3, "grid": 100.0},
    ),
    DualBranchTask,
    scale_for_gpu=True,
)
BASE = Preset(
    AttentionSceneConfig(widths=(32, 64, 128, 256), structure_widths=(16, 32, 64), depth=4),
    TrainingConfig(
        size=256,
        batch_size=48,
        sample_reuse=2,
        steps=20_000,
        optimizer="muon",
        learning_rate=1.2e-3,
        betas=(0.9, 0.99),
        weight_decay=0.05,
        decay_learning_rate=True,
        max_gradient_norm=2.0,
        discriminator_learning_rate=3e-4,
        discriminator_betas=(0.5, 0.99),
        adversarial_warmup=0.1,
        procedural_fraction=0.15,
        strong_augmentation=True,
        downscale_interval=16,
        loss_weights={
            "reconstruction": 1.0,
            "log_error": 0.05,
            "lpips": 1.0,
            "adversarial": 0.08,
            "feature_adversarial": 0.12,
        },
    ),
    AttentionSceneTask,
)

ARCHITECTURES = (
    ArchitectureSpec(
        name="scene-compact",
        kind="scene",
        config_type=CompactSceneConfig,
        network_type=CompactSceneNetwork,
        presets={"edge": EDGE},
        create_datasets=create_datasets,
        data_options=("masks",),
        ablations=_ABLATIONS,
        needs_texture=True,
    ),
    ArchitectureSpec(
        name="scene-attention",
        kind="scene",
        config_type=AttentionSceneConfig,
        network_type=AttentionSceneNetwork,
        presets={"base": BASE},
        create_datasets=create_datasets,
        data_options=("masks",),
    ),
    ArchitectureSpec(
        name="scene-paper",
        kind="scene",
        config_type=PaperSceneConfig,
        network_type=PaperSceneNetwork,
        presets={"paper": PAPER},
        create_datasets=create_datasets,
        data_options=("masks",),
        ablations=_ABLATIONS,
        rewrite_for_cpu=True,
    ),
)
