"""Training settings, and the overrides of `--set`."""

import json
from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from inpaintrt.errors import InputError
from inpaintrt_train.losses.vgg import Backbone
from inpaintrt_train.network import Settings

Fraction = Annotated[float, Field(ge=0, le=1)]
SettingsT = TypeVar("SettingsT", bound=Settings)


class TrainingConfig(Settings):
    """A stored run that predates a field takes its default, so a new field's default must disable it."""

    size: Annotated[int, Field(ge=32)]  # side of a training sample
    batch_size: PositiveInt  # per process
    sample_reuse: PositiveInt = 1  # above 1, samples stay on the device and are drawn this often on average
    steps: NonNegativeInt | None
    minutes: PositiveFloat | None = None
    seed: NonNegativeInt = 0

    optimizer: Literal["adam", "muon"] = "adam"
    learning_rate: PositiveFloat
    decay_learning_rate: bool = False  # warm up, then decay linearly to zero over the last 70% of the run
    betas: tuple[Fraction, Fraction] = (0.9, 0.999)
    weight_decay: NonNegativeFloat = 0.0
    max_gradient_norm: PositiveFloat | None = None
    channel_reset_interval: NonNegativeInt = 0  # steps between resets of dead channels; 0 disables them
    ema_decay: Fraction = 0.999
    freeze_batch_norm: bool = False  # normalize with the stored statistics, and do not update them

    loss_weights: dict[str, NonNegativeFloat]
    # The feature losses, which need VGG or a discriminator, cost ten times as much as the pixel losses.
    feature_loss_start: Fraction = 0.0  # the fraction of the run after which they are computed
    feature_loss_batch_fraction: Annotated[float, Field(gt=0, le=1)] = 1.0
    backbone: Backbone = "vgg16"
    adversarial_warmup: Fraction = 0.0  # the fraction of the run over which the adversarial weights rise from zero
    discriminator_width: PositiveInt = 64
    discriminator_learning_rate: PositiveFloat = 2e-4
    discriminator_betas: tuple[Fraction, Fraction] | None = None  # None: the same as betas

    strong_augmentation: bool = False
    procedural_fraction: Fraction = 0.0  # scene: of samples that are procedural patterns
    downscale_interval: NonNegativeInt = 0  # scene: steps between batches at a quarter of the size; 0 disables them
    min_discount: Fraction = 0.0  # face: the lower bound of eq. 18
    reconstruction_fraction: Fraction = 1.0  # face: of each batch that the reconstruction pipeline processes
    paired_fraction: Fraction = 0.5  # face: of samples drawn from people with several photos
    mismatched_reference_fraction: Fraction = 0.0  # face: of single photos whose reference is another person


def scale_for_gpu(config: TrainingConfig, memory_bytes: int) -> TrainingConfig:
    """Adapt settings that were chosen for a CPU to a GPU with `memory_bytes` of memory."""
    changes = {
        "batch_size": config.batch_size * min(max(memory_bytes // (4 << 30), 1), 8),
        "sample_reuse": 4,
        "feature_loss_batch_fraction": max(config.feature_loss_batch_fraction, 0.5),
    }
    return apply_overrides(config, changes)


def adapt_for_fine_tuning(config: TrainingConfig) -> TrainingConfig:
    """Adapt settings that were chosen for random initial weights to a converged checkpoint."""
    changes = {
        "learning_rate": config.learning_rate / 10,
        "decay_learning_rate": True,
        "channel_reset_interval": 0,
        "freeze_batch_norm": True,  # the statistics of a few photos would replace those of the whole training set
        "feature_loss_start": 0.0,  # the pixel losses alone would undo what these taught
        # A checkpoint holds neither the discriminators nor the branch loss's heads, so they start from random weights.
        "adversarial_warmup": 1.0,
    }
    return apply_overrides(config, changes | ({"loss_weights.branch": 0.0} if "branch" in config.loss_weights else {}))


def flatten_settings(values: dict[str, Any]) -> dict[str, Any]:
    """Return `values` under the names that `apply_overrides` takes."""
    weights = {f"loss_weights.{name}": weight for name, weight in values["loss_weights"].items()}
    return {name: value for name, value in values.items() if name != "loss_weights"} | weights


def apply_overrides(settings: SettingsT, changes: dict[str, Any]) -> SettingsT:
    """Apply the `changes` that name a field of `settings`. `loss_weights.style` names one entry of a dictionary.

    Raises:
        InputError: A value fails validation.
    """
    values = settings.model_dump()
    for name, value in changes.items():
        field, _, key = name.partition(".")
        if name in values:
            values[name] = value
        elif field in values:
            values[field][key] = value
    try:
        return type(settings)(**values)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"bad setting {'.'.join(map(str, first['loc']))}: {first['msg']}") from error


def parse_overrides(assignments: Sequence[str], *configs: Settings) -> dict[str, Any]:
    """Parse NAME=VALUE pairs, where a value is JSON or a bare word.

    Raises:
        InputError: A name is not a setting of any of `configs`.
    """
    names = flatten_settings({name: value for config in configs for name, value in config})
    changes = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals or name not in names:
            raise InputError(f"--set {assignment}: use NAME=VALUE with one of {', '.join(names)}")
        try:
            changes[name] = json.loads(text)
        except json.JSONDecodeError:
            changes[name] = text
    return changes
