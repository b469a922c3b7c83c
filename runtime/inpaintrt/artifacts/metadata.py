"""The metadata that an exported graph carries."""

import base64
import io
import json
import mmap
from collections.abc import Mapping
from dataclasses import MISSING, asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from inpaintrt.arrays import Array
from inpaintrt.artifacts.migrations import Document, StoredFormat
from inpaintrt.artifacts.protobuf import Message, iterate_fields
from inpaintrt.errors import DamagedArtifactError, InputError
from inpaintrt.io.file_types import FileType, check_file_type


def _mark_first_stages(document: Document) -> Document:
    """Version 1 held earlier forms of the stages, and a description of its network."""
    return document | {"stage_version": "1"}


GRAPH_FORMAT = StoredFormat("graph metadata", (_mark_first_stages,))
MAX_FRAME_SIDE = 8192
DEFAULT_TILE_COUNT, MAX_TILE_COUNT = 4, 16
FACE_ROLES = ("detector", "landmarks", "identity", "generator")
STATE_PLANE_COUNT = 4  # of a stream graph: red, green, blue and confidence
IMAGE_AXES = ("N", "H", "W")
_STORED_KEYS = {"max_size": "largest_size", "min_context": "least_context", "max_batch": "largest_batch"}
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
    """A graph's contract. Each field is stored in the ONNX file's metadata."""

    task: str  # "scene", "text", one of FACE_ROLES, or the name of a post-processing stage
    inputs: dict[str, tuple[str, list[int | str]]]  # name: dtype and shape, in which a string is a dynamic axis
    working_size: int
    max_size: int  # the limit of H and W
    precision: str
    checkpoint_sha256: str
    stride: int = 1  # the graph pads to a multiple of this
    min_context: int = 0  # the smallest crop that the network works well on
    max_batch: int = 64  # the limit of N
    format_version: int = GRAPH_FORMAT.version
    stages: tuple[str, ...] = ()  # those that are composed with the network, and "detail" if upscaling adds any
    stage_version: int = 2
    frame_size: tuple[int, int] | None = None  # width and height of a frame graph
    tile_count: int = 0  # for each frame of a frame graph that places its tiles
    fixed_mask: str = ""  # the mask that a frame graph was compiled for, as a PNG file in base64
    pixel_format: str = "rgb"  # or "nv12", in which `image` and `output` are [N,H*3/2,W]

    @property
    def is_stream(self) -> bool:
        """Whether this is a scene graph that takes `state` and returns `next_state`."""
        return self.task == "scene" and "state" in self.inputs

    @property
    def dynamic_axes(self) -> set[str]:
        return {size for _, shape in self.inputs.values() for size in shape if isinstance(size, str)}

    @property
    def fixed_size(self) -> bool:
        """Whether neither H nor W is dynamic."""
        return not self.dynamic_axes & {"H", "W"}

    @property
    def has_detail(self) -> bool:
        """Whether an upscaled hole gets detail from the photo, as it does unless the export was without texture."""
        return "blend" not in self.stages or "detail" in self.stages

    def get_fixed_axes(self) -> dict[str, int]:
        """Return those of N, H and W that are not dynamic: the sizes of the `image` input, or 1 without one."""
        _, image_shape = self.inputs.get("image", ("", []))
        sizes = dict(zip(IMAGE_AXES, image_shape, strict=False))
        sizes |= {"H": self.frame_size[1]} if self.frame_size else {}  # NV12 has more rows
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

    def make_zero_inputs(self, shape: InputShape, axes: Mapping[str, int] | None = None) -> dict[str, Array]:
        """Return zeros for every input, with the shapes of `get_input_shapes`."""
        return {name: np.zeros(x, self.inputs[name][0]) for name, x in self.get_input_shapes(shape, axes).items()}

    def with_frame_shape(self, shape: InputShape, tile_count: int | None = None, texture: bool = True) -> "GraphInfo":
        """Return the contract of this crop graph's frame graph. By default it has up to DEFAULT_TILE_COUNT tiles.

        Raises:
            InputError: `shape` or `tile_count` is over its limit.
        """
        if not shape.is_within(InputShape(1, 1, 1), limit := InputShape(self.max_batch, *[MAX_FRAME_SIDE] * 2)):
            raise InputError(f"the frames are {shape}, but this model's frame graph takes up to {limit}")
        max_count = min(MAX_TILE_COUNT, self.max_batch // shape.batch)
        if tile_count is not None and not 1 <= tile_count <= max_count:
            raise InputError(f"`tile_count` is {tile_count}, but this model takes 1 to {max_count}")
        useful_count = -(-shape.height // self.working_size) * -(-shape.width // self.working_size)
        return replace(
            self,
            inputs={"image": ("uint8", [*shape, 3]), "mask": ("uint8", [*shape, 1])},
            frame_size=(shape.width, shape.height),
            tile_count=tile_count or min(DEFAULT_TILE_COUNT, max_count, useful_count),
            stages=self.stages if texture else ("margin", "blend"),
        )

    def get_fixed_mask(self) -> Array:
        """Return the mask of a graph that has one: uint8 [H,W], 255 in the hole."""
        return np.array(Image.open(io.BytesIO(base64.b64decode(self.fixed_mask))).convert("L"))

    def with_fixed_mask(self, mask: Array) -> "GraphInfo":
        """Return the contract of this crop graph's frame graph for `mask`, which is non-zero in the hole."""
        info, file = self.with_frame_shape(InputShape(1, *mask.shape)), io.BytesIO()
        Image.fromarray(mask != 0).save(file, "PNG")
        encoded = base64.b64encode(file.getvalue()).decode()
        return replace(info, inputs={"image": info.inputs["image"]}, tile_count=0, fixed_mask=encoded)

    def with_state(self, width: int, height: int) -> "GraphInfo":
        """Return the contract of this frame graph's stream graph, whose state covers a window of the given size."""
        if (batch := self.get_fixed_axes()["N"]) != 1:
            raise InputError(f"video takes one frame at a time, not a batch of {batch}")
        return replace(self, inputs=self.inputs | {"state": ("float32", [1, STATE_PLANE_COUNT, height, width])})

    def with_nv12(self) -> "GraphInfo":
        """Return the contract of this frame graph for NV12 frames."""
        batch, height, width = self.get_fixed_axes().values()
        if height % 2 or width % 2:
            raise InputError(f'`pixel_format="nv12"` needs an even width and height, not {width}x{height}')
        inputs = self.inputs | {"image": ("uint8", list[int | str]([batch, height * 3 // 2, width]))}
        return replace(self, inputs=inputs, pixel_format="nv12")

    def to_metadata(self) -> dict[str, str]:
        values = {_STORED_KEYS.get(name, name): value for name, value in asdict(self).items()}
        return {key: value if isinstance(value, str) else json.dumps(value) for key, value in values.items()}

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
            document |= {name: document[key] for name, key in _STORED_KEYS.items() if key in document}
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
