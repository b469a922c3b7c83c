"""The registry of architectures. The trainer, the checkpoints and the exporter reach networks only through it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pkgutil import iter_modules
from typing import Any

from inpaintrt.errors import InputError
from inpaintrt_train import architectures
from inpaintrt_train.config import TrainingConfig
from inpaintrt_train.data.dataset import DataSources, SeededDataset
from inpaintrt_train.network import Network, Settings
from inpaintrt_train.task import Task

_ENTRY_POINT_GROUP = "inpaintrt.architectures"


@dataclass(frozen=True)
class Preset:
    """A network config with the way it is trained.

    Attributes:
        network_config: An instance of the architecture's `config_type`.
        training_config: Its `loss_weights` name every generator loss of the task.
        task_type: Computes the losses.
        scale_for_gpu: The settings were chosen for a CPU, so a new run on a GPU enlarges the batch.
    """

    network_config: Settings
    training_config: TrainingConfig
    task_type: type[Task]
    scale_for_gpu: bool = False


@dataclass(frozen=True)
class ArchitectureSpec:
    """Describes an architecture to `register_architecture`.

    Attributes:
        name: Stored in checkpoints and runs.
        kind: The argument of `inpaintrt train`. It fixes the signature of `forward`, and so the exported graph.
        config_type: Has a `stride`, which divides the sides of every input.
        network_type: Takes a `config_type`.
        presets: By the value of `--preset`, which is unique within a kind.
        create_datasets: Returns the training samples, and those of the sample sheets.
        data_options: The optional fields of `DataSources` that `create_datasets` reads.
        ablations: Config overrides, by the value of `--ablation`.
        rewrite_for_cpu: The layers are wide enough that Winograd convolutions speed up an FP32 export.
        needs_texture: A scene network is too small to draw texture and straight lines, so its graph adds them.
        uses_reference_image: A face generator reads the reference's pixels and landmarks, besides its identity code.
    """

    name: str
    kind: str
    config_type: type[Settings]
    network_type: type[Network]
    presets: Mapping[str, Preset]
    create_datasets: Callable[[DataSources, TrainingConfig], tuple[SeededDataset, SeededDataset]]
    data_options: tuple[str, ...] = ()
    ablations: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    rewrite_for_cpu: bool = False
    uses_reference_image: bool = False
    needs_texture: bool = False


_architectures: dict[str, ArchitectureSpec] = {}


def register_architecture(spec: ArchitectureSpec) -> None:
    """Add an architecture. A package calls this from a module that it lists under `inpaintrt.architectures`.

    Raises:
        ValueError: Its name, its network type, or one of its presets within its kind is already registered.
    """
    for other in list_architectures():
        same_preset = other.kind == spec.kind and other.presets.keys() & spec.presets.keys()
        if other.name == spec.name or other.network_type is spec.network_type or same_preset:
            raise ValueError(f"{spec.name} has the name, network_type or a preset of the registered {other.name}")
    _architectures[spec.name] = spec


@cache
def _load_builtin_architectures() -> None:
    for package in iter_modules(architectures.__path__, f"{architectures.__name__}."):
        _architectures.update({spec.name: spec for spec in import_module(f"{package.name}.presets").ARCHITECTURES})


@cache
def _list_plugin_modules() -> list[str]:
    return [entry.module for entry in entry_points(group=_ENTRY_POINT_GROUP)]


def list_architectures() -> list[ArchitectureSpec]:
    """Return the built-in architectures, then those of installed plug-ins."""
    _load_builtin_architectures()
    for module in _list_plugin_modules():
        import_module(module)
    return list(_architectures.values())


def get_architecture(name: str) -> ArchitectureSpec:
    """Return the architecture called `name`, or raise InputError."""
    specs = {spec.name: spec for spec in list_architectures()}
    if name not in specs:
        raise InputError(f"architecture {name!r} is not one of {', '.join(specs)}: install the package that adds it")
    return specs[name]


def get_network_architecture(network: Network) -> ArchitectureSpec:
    """Return the architecture of `network`, or raise ValueError if its type is not registered."""
    for spec in list_architectures():
        if type(network) is spec.network_type:
            return spec
    raise ValueError(f"{type(network).__name__} is not registered: call register_architecture")


def list_presets(kind: str) -> dict[str, ArchitectureSpec]:
    """Return the architecture of each preset of `kind`, or raise InputError if the kind is unknown."""
    specs = list_architectures()
    if not (presets := {preset: spec for spec in specs if spec.kind == kind for preset in spec.presets}):
        raise InputError(f"network {kind!r} is not one of {', '.join(sorted({spec.kind for spec in specs}))}")
    return presets
