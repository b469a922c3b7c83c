"""Finding a model's graphs on disk, and writing a model of one graph or of several."""

import json
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from inpaintrt.artifacts.metadata import FACE_ROLES, GraphSource
from inpaintrt.artifacts.migrations import StoredFormat
from inpaintrt.errors import DamagedArtifactError, InputError
from inpaintrt.io.file_types import FileType, describe_wrong_type

BUNDLE_FORMAT = StoredFormat("bundle")

# Each shipped model's graphs, in the order of FACE_ROLES. The file GRAPH.PRECISION is an ONNX model that lacks the
# initializers in GRAPH.weights, which both precisions share. Protobuf merges the two when they are concatenated.
SHIPPED_GRAPHS = {
    "scene": ("scene-base",),
    "face": ("detector", "landmarks", "face-base-identity", "face-base-generator"),
    "scene-edge": ("scene-edge",),
    "face-edge": ("detector", "landmarks", "face-edge-identity", "face-edge-generator"),
    "text": ("text",),
}
SHIPPED_DIRECTORY = Path(__file__).parents[1] / "models"
_INDEX = "model.json"


def is_shipped(model: str | Path) -> bool:
    return isinstance(model, str) and model in SHIPPED_GRAPHS


def list_graphs(model: str | Path, precision: str = "fp32") -> list[GraphSource]:
    """Return the graphs of the shipped model named `model` in `precision`, or else the files at the path `model`.

    Raises:
        InputError: `model` is neither a shipped name nor an existing path, or as `list_graph_files`.
    """
    if is_shipped(model):
        return [
            b"".join((SHIPPED_DIRECTORY / f"{name}.{part}").read_bytes() for part in (precision, "weights"))
            for name in SHIPPED_GRAPHS[str(model)]
        ]
    if not Path(model).exists():
        names = ", ".join(SHIPPED_GRAPHS)
        raise InputError(f"no model at {model}: name {names}, a bundle, or an .onnx, .engine or .safetensors file")
    return list(list_graph_files(Path(model)))


def is_checkpoint(model: str | Path) -> bool:
    return Path(model).suffix == ".safetensors"


def list_graph_files(path: Path) -> list[Path]:
    """Return a bundle's files in the order of FACE_ROLES, or `[path]` if `path` is not a directory.

    Raises:
        InputError: The directory is not a bundle, or a later release wrote it.
        DamagedArtifactError: Its index is malformed.
    """
    if not path.is_dir():
        return [path]
    index = path / _INDEX
    if not index.is_file():
        raise InputError(
            f"{path} has no {_INDEX}, and is {describe_wrong_type(path, FileType.BUNDLE)}: "
            "name a bundle that inpaintrt export wrote, or a model's file"
        )
    try:
        document = BUNDLE_FORMAT.upgrade_document(json.loads(index.read_bytes()), index)
        return [path / document["graphs"][role] for role in FACE_ROLES]
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedArtifactError(f"{index} is damaged ({error!r}): export the model again") from error


@contextmanager
def write_model_atomically(
    output_path: Path, roles: Sequence[str], suffix: str
) -> Iterator[tuple[Path, dict[str, Path]]]:
    """Yield a temporary model and its file for each of `roles`. It moves to `output_path` if the block succeeds.

    Raises:
        InputError: `output_path` cannot hold this model: a file ending in `suffix` for one role, a bundle for several.
    """
    is_bundle = len(roles) > 1
    if not is_bundle and (output_path.is_dir() or output_path.suffix != suffix):
        raise InputError(f"{output_path} must be a file whose name ends in {suffix}")
    if is_bundle and output_path.exists():
        if output_path.is_file() or (any(output_path.iterdir()) and not (output_path / _INDEX).exists()):
            raise InputError(
                f"this model is a directory of graphs, and {output_path} is something else: name a new directory"
            )
        if any(output_path.iterdir()) and list_graph_files(output_path)[0].suffix != suffix:
            raise InputError(f"{output_path} holds a bundle of other files than {suffix}: name a new directory")

    output_path.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=".", dir=output_path.parent))
    try:
        files = {role: staging / (role + suffix if is_bundle else output_path.name) for role in roles}
        if is_bundle:
            graphs = {role: file.name for role, file in files.items()}
            index = {"format_version": BUNDLE_FORMAT.version, "task": "face", "graphs": graphs}
            (staging / _INDEX).write_text(json.dumps(index, indent=2) + "\n")
        yield (staging if is_bundle else staging / output_path.name), files

        directory = output_path if is_bundle else output_path.parent
        directory.mkdir(exist_ok=True)
        for file in sorted(staging.iterdir(), key=lambda file: file.name == _INDEX):
            file.replace(directory / file.name)
    finally:
        shutil.rmtree(staging)
