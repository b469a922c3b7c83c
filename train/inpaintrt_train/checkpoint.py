"""Checkpoints: safetensors files with the architecture's name and the network's config in the metadata."""

from pathlib import Path

from pydantic import ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from inpaintrt.errors import DamagedArtifactError, InputError
from inpaintrt.io.file_types import RUN_CHECKPOINT_NAME, FileType, check_file_type
from inpaintrt.io.files import write_atomically
from inpaintrt_train.migrations import CHECKPOINT_FORMAT
from inpaintrt_train.network import Network
from inpaintrt_train.registry import get_architecture, get_network_architecture

SHIPPED_DIRECTORY = Path(__file__).with_name("checkpoints")
DEFAULT_CHECKPOINTS = {"scene": "scene-base", "face": "face-base"}


def find_checkpoint(name: str | Path) -> Path:
    """Return the file for a shipped network's name, a run directory or a path. A `Path` is never a shipped name.

    Raises:
        InputError: There is no such file.
    """
    shipped = {path.stem: path for path in sorted(SHIPPED_DIRECTORY.glob("*.safetensors"))}
    if isinstance(name, str) and (shipped_path := shipped.get(DEFAULT_CHECKPOINTS.get(name, name))):
        return shipped_path
    path = Path(name) / RUN_CHECKPOINT_NAME if Path(name).is_dir() else Path(name)
    if not path.is_file():
        names = ", ".join([*DEFAULT_CHECKPOINTS, *shipped])
        cause = f", so the directory {name} is not a training run" if Path(name).is_dir() else ""
        raise InputError(f"no checkpoint at {path}{cause}: name a .safetensors file, a run, or one of {names}")
    return path


def save_checkpoint(network: Network, path: Path) -> None:
    """Write `network`, whose architecture must be registered, in the dtypes that its tensors have."""
    spec = get_network_architecture(network)
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in network.state_dict().items()}
    metadata = {
        "format_version": str(CHECKPOINT_FORMAT.version),
        "kind": spec.kind,
        "architecture": spec.name,
        "config": network.config.model_dump_json(),
    }
    write_atomically(path, save(tensors, metadata))


def load_checkpoint(name: str | Path, kind: str | None = None) -> Network:
    """Load a network in FP32 and in evaluation mode.

    Args:
        name: As for `find_checkpoint`.
        kind: The kind that the network must have, or None for any.

    Raises:
        InputError: The file is missing, is of another kind or a later format, or its architecture is not registered.
        DamagedArtifactError: The file is truncated, or its weights do not match its config.
    """
    path = find_checkpoint(name)
    check_file_type(path, FileType.CHECKPOINT)
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise DamagedArtifactError(f"{path} is not a safetensors checkpoint ({error})") from error
    if not {"format_version", "kind"} <= metadata.keys():
        raise InputError(f"{path} was not written by inpaintrt train")
    metadata = CHECKPOINT_FORMAT.upgrade_document(metadata, path)
    if kind and metadata["kind"] != kind:
        raise InputError(f"{path} holds a {metadata['kind']} network, but a {kind} network is needed")

    spec = get_architecture(metadata.get("architecture", ""))
    try:
        network = spec.network_type(spec.config_type.model_validate_json(metadata.get("config", "")))
        network.load_state_dict(tensors)
    except (ValidationError, RuntimeError) as error:
        raise DamagedArtifactError(f"{path} is damaged: its weights do not fit its config") from error
    return network.eval()
