"""The metadata that an exported graph carries."""

import json
import mmap
from collections.abc import Mapping
from dataclasses import MISSING, asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from inpaintrt.artifacts.migrations import StoredFormat
from inpaintrt.artifacts.protobuf import Message, iterate_fields
from inpaintrt.errors import DamagedArtifactError, InputError
from inpaintrt.io.file_types import FileType, check_file_type

GRAPH_FORMAT = StoredFormat("graph metadata")
FACE_ROLES = ("detector", "landmarks", "identity", "generator")
IMAGE_AXES = ("N", "H", "W")
_METADATA_FIELD = 14  # ModelProto.metadata_props

GraphSource = Path | bytes  # a file, or a serialized ONNX model


class InputShape(NamedTuple):
    """Values for the axes N, H and W."""

    batch: int
    height: int
    width: int

    @classmethod
    def parse(cls, text: str) -> "InputShape":
        """Parse `NxHxW`. Raises InputError unless `text` is three positive integers."""
        parts = text.lower().split("x")
        if len(parts) != 3 or not all(part.isdecimal() and int(part) > 0 for part in parts):
            raise InputError(f"{text!r} is not a shape: write NxHxW, such as 1x256x256")
        return cls(*map(int, parts))

    def __str__(self) -> str:
        return "x".join(map(str, self))

    def clamp(self, min_shape: "InputShape | None", max_shape: "InputShape | None") -> "InputShape":
        """Clamp each axis. None leaves that side unbounded, and `max_shape` wins a conflict."""
        raised = InputShape(*map(max, self, min_shape or self))
        return InputShape(*map(min, raised, max_shape or raised))

    def is_within(self, min_shape: "InputShape", max_shape: "InputShape") -> bool:
        return all(low <= value <= high for low, value, high in zip(min_shape, self, max_shape, strict=True))

    def replace_axes(self, axes: Mapping[str, int]) -> "InputShape":
        """Return this shape with those of N, H and W that `axes` names replaced."""
        return InputShape(*(axes.get(name, size) for name, size in zip(IMAGE_AXES, self, strict=True)))


@dataclass(frozen=True)
class GraphInfo:
    """A graph's contract. Each field is stored under its own name in the ONNX file's metadata."""

    task: str  # "scene", one of FACE_ROLES, or the name of a post-processing stage
    inputs: dict[str, tuple[str, list[int | str]]]  # name: dtype and shape, in which a string is a dynamic axis
    working_size: int
    largest_size: int  # the limit of H and W
    precision: str
    checkpoint_sha256: str
    stride: int = 1  # the graph pads to a multiple of this
    least_context: int = 0  # the smallest crop that the network works well on
    largest_batch: int = 64  # the limit of N
    format_version: int = GRAPH_FORMAT.version
    stages: tuple[str, ...] = ()  # the post-processing stages that are composed with the network
    frame_size: tuple[int, int] | None = None  # width and height of a frame graph

    @property
    def dynamic_axes(self) -> set[str]:
        return {size for _, shape in self.inputs.values() for size in shape if isinstance(size, str)}

    @property
    def fixed_size(self) -> bool:
        """Whether neither H nor W is dynamic."""
        return not self.dynamic_axes & {"H", "W"}

    @property
    def is_crop_graph(self) -> bool:
        """Whether this is a network with its post-processing, from which the network alone can be extracted."""
        return bool(self.stages) and self.frame_size is None

    def get_fixed_axes(self) -> dict[str, int]:
        """Return those of N, H and W that are not dynamic: the sizes of the `image` input, or 1 without one."""
        _, image_shape = self.inputs.get("image", ("", []))
        sizes = dict(zip(IMAGE_AXES, image_shape, strict=False))
        return {
            name: size if isinstance(size := sizes.get(name), int) else 1
            for name in IMAGE_AXES
            if name not in self.dynamic_axes
        }

    def get_input_shapes(self, shape: InputShape, axes: Mapping[str, int] | None = None) -> dict[str, tuple[int, ...]]:
        """Return each input's shape, with N, H and W from `shape` and other dynamic axes from `axes`.

        Raises:
            InputError: A dynamic axis has no value.
        """
        sizes = dict(zip(IMAGE_AXES, shape, strict=True)) | dict(axes or {})
        if missing := self.dynamic_axes - sizes.keys():
            raise InputError(f"axes must give a size for {', '.join(sorted(missing))} of the {self.task} graph")
        return {
            name: tuple(sizes[size] if isinstance(size, str) else size for size in declared)
            for name, (_, declared) in self.inputs.items()
        }

    def with_frame_shape(self, shape: InputShape) -> "GraphInfo":
        """Return the contract of this scene network's frame graph."""
        inputs: dict[str, tuple[str, list[int | str]]] = {
            "image": ("uint8", [*shape, 3]),
            "mask": ("uint8", [*shape, 1]),
        }
        return replace(self, inputs=inputs, frame_size=(shape.width, shape.height))

    def to_metadata(self) -> dict[str, str]:
        return {key: value if isinstance(value, str) else json.dumps(value) for key, value in asdict(self).items()}

    @classmethod
    def from_metadata(cls, metadata: dict[str, str], source: object) -> "GraphInfo":
        """Parse `metadata`, ignoring unknown keys. `source` names the graph in errors.

        Raises:
            InputError: The graph is another program's, or a later release's.
            DamagedArtifactError: A required key is missing, or a value is malformed.
        """
        if not {"format_version", "task", "inputs"} <= metadata.keys():
            raise InputError(f"{source} was not written by inpaintrt: wrap a LaMa or MI-GAN file with inpaintrt adopt")
        try:
            document = GRAPH_FORMAT.upgrade_document(metadata, source)
            values: dict[str, Any] = {
                field.name: document[field.name] if field.type is str else json.loads(str(document[field.name]))
                for field in fields(cls)
                if field.name in document or field.default is MISSING
            }
            values["inputs"] = {
                name: (np.dtype(dtype).name, list(shape)) for name, (dtype, shape) in values["inputs"].items()
            }
            values |= {key: tuple(values[key]) for key in ("stages", "frame_size") if values.get(key) is not None}
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise DamagedArtifactError(f"{source} has damaged metadata ({error}): export it again") from error
        return cls(**values)


def describe_graph(graph: GraphSource) -> str:
    """Return the name by which messages refer to `graph`."""
    return "the in-memory graph" if isinstance(graph, bytes) else str(graph)


def read_graph_bytes(graph: GraphSource) -> bytes:
    return graph if isinstance(graph, bytes) else graph.read_bytes()


def read_info(graph: GraphSource) -> GraphInfo:
    """Read an ONNX model's metadata without the onnx package, and without reading its weights.

    Raises:
        DamagedArtifactError: `graph` is truncated, is not ONNX, or has malformed metadata.
        InputError: The graph is another program's, or a later release's.
    """
    check_file_type(graph, FileType.ONNX, describe_graph(graph))
    try:
        if isinstance(graph, bytes):
            metadata = parse_metadata(graph)
        else:
            with graph.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as model:
                metadata = parse_metadata(model)
    except ValueError as error:
        raise DamagedArtifactError(f"{describe_graph(graph)} is not an ONNX file, or is truncated") from error
    return GraphInfo.from_metadata(metadata, describe_graph(graph))


def parse_metadata(model: Message) -> dict[str, str]:
    entries = [bytes(model[span]) for number, span in iterate_fields(model) if number == _METADATA_FIELD]
    pairs = [{number: entry[span].decode() for number, span in iterate_fields(entry)} for entry in entries]
    return {pair.get(1, ""): pair.get(2, "") for pair in pairs}
