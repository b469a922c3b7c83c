"""Builds a task and its datasets from the options of `inpaintrt train`, and runs the trainer."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from inpaintrt.errors import InputError
from inpaintrt_train.checkpoint import load_checkpoint
from inpaintrt_train.config import (
    TrainingConfig,
    adapt_for_fine_tuning,
    apply_overrides,
    parse_overrides,
    scale_for_gpu,
)
from inpaintrt_train.data.dataset import DataSources
from inpaintrt_train.network import Network
from inpaintrt_train.registry import ArchitectureSpec, get_network_architecture, list_architectures, list_presets
from inpaintrt_train.run_directory import RunDirectory
from inpaintrt_train.task import Task
from inpaintrt_train.trainer import Trainer, TrainerOptions

_DEFAULT_PRESET = "edge"


@dataclass(frozen=True)
class TrainingRequest:
    """The options of `inpaintrt train`."""

    kind: str
    sources: DataSources
    output_directory: Path
    preset: str | None = None
    steps: int | None = None
    minutes: float | None = None
    initial_checkpoint: str | None = None
    ablation: str | None = None
    assignments: list[str] = field(default_factory=list)
    options: TrainerOptions = field(default_factory=TrainerOptions)


def run_training(request: TrainingRequest) -> None:
    """Train a network, or resume the run in `request.output_directory`.

    Raises:
        InputError: An option is invalid, or conflicts with the stored run.
        TrainingDivergedError: A loss or a parameter became non-finite.
    """
    presets = list_presets(request.kind)
    stored_settings = RunDirectory(request.output_directory).read_settings()
    if stored_settings and stored_settings["kind"] != request.kind:
        raise InputError(
            f"{request.output_directory} holds a run of the {stored_settings['kind']} network: choose a new --out"
        )
    initial = load_checkpoint(request.initial_checkpoint, request.kind) if request.initial_checkpoint else None
    default_preset = _DEFAULT_PRESET if _DEFAULT_PRESET in presets else next(iter(presets))
    preset = request.preset or stored_settings.get("preset") or (_match_preset(initial) if initial else default_preset)
    if preset not in presets:
        raise InputError(f"--preset {preset}: the {request.kind} network has {', '.join(presets)}")
    if stored_settings.get("preset", preset) != preset:
        raise InputError(
            f"{request.output_directory} holds a run with preset={stored_settings['preset']}, not {preset}: "
            "leave --preset out to resume, or choose a new --out"
        )

    spec = presets[preset]
    _check_options(request, spec)
    task = _create_task(request, spec, preset, initial, stored_settings)
    datasets = spec.create_datasets(request.sources, task.config)
    labels = {"kind": spec.kind, "architecture": spec.name, "preset": preset}
    Trainer(task, *datasets, request.output_directory, request.options, labels).train()


def _match_preset(network: Network) -> str:
    """Return the preset of the network's architecture that has the most config values in common with it."""
    presets = get_network_architecture(network).presets
    return max(
        presets, key=lambda name: len(set(map(str, network.config)) & set(map(str, presets[name].network_config)))
    )


def _check_options(request: TrainingRequest, spec: ArchitectureSpec) -> None:
    for option in request.sources.list_given_options():
        if option not in spec.data_options:
            kinds = sorted({other.kind for other in list_architectures() if option in other.data_options})
            raise InputError(f"--{option} is for train {' or '.join(kinds)}: leave it out")
    if request.ablation and request.ablation not in spec.ablations:
        raise InputError(f"--ablation {request.ablation}: {spec.name} has {', '.join(spec.ablations) or 'none'}")


def _create_task(
    request: TrainingRequest,
    spec: ArchitectureSpec,
    preset_name: str,
    initial: Network | None,
    stored_settings: dict[str, Any],
) -> Task:
    preset = spec.presets[preset_name]
    network_config: Any = preset.network_config
    training_config = preset.training_config
    if stored_settings:  # a run keeps its own settings, whatever this release or this machine would choose
        network_config = apply_overrides(network_config, stored_settings)
        defaults = {name: x.default for name, x in TrainingConfig.model_fields.items() if not x.is_required()}
        defaults["loss_weights"] = dict.fromkeys(training_config.loss_weights, 0.0)
        training_config = apply_overrides(training_config, defaults | stored_settings)
    else:
        network_config = initial.config if initial and not request.preset else network_config
        if initial:
            training_config = adapt_for_fine_tuning(training_config)
        if preset.scale_for_gpu and torch.cuda.is_available():
            training_config = scale_for_gpu(training_config, torch.cuda.get_device_properties(0).total_memory)

    changes = parse_overrides(request.assignments, network_config, training_config)
    if request.steps is not None or request.minutes is not None:
        changes |= {"steps": request.steps, "minutes": request.minutes}
    if hasattr(network_config, "size"):  # a fixed-size network trains at that size
        changes.setdefault("size", network_config.size)
    if request.ablation:
        changes |= spec.ablations[request.ablation]
    network_config, training_config = (
        apply_overrides(network_config, changes),
        apply_overrides(training_config, changes),
    )
    if training_config.size % network_config.stride:
        raise InputError(
            f"size={training_config.size} is not a multiple of this network's stride, {network_config.stride}"
        )

    torch.manual_seed(training_config.seed)
    network = spec.network_type(network_config)
    if initial:
        try:
            network.load_state_dict(initial.state_dict())
        except RuntimeError as error:
            raise InputError(
                f"{request.initial_checkpoint} has other layers than these options ask for: leave them out"
            ) from error
    return preset.task_type(network, training_config)
