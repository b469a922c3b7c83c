"""Resolving the model that a user names to the graph that is deployed."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from inpaintrt.artifacts.bundles import SHIPPED_GRAPHS, is_checkpoint, list_graphs
from inpaintrt.artifacts.engines import Engine, load_engine
from inpaintrt.artifacts.metadata import GraphInfo, InputShape, read_graph_bytes, read_info
from inpaintrt.backends.shapes import ShapeRange, get_shape_limits
from inpaintrt.errors import InputError, format_install_hint

_DEFAULT_FRAME_SHAPE = InputShape(1, 1080, 1920)


@dataclass(frozen=True)
class PackagedModel:
    graph: bytes  # the ONNX graph that is deployed, or that `engine` was built from
    engine: Engine | None = None

    @property
    def info(self) -> GraphInfo:
        return read_info(self.graph)

    @property
    def shape_range(self) -> ShapeRange:
        """The shapes that the deployment takes: for an engine, those of its first optimization profile."""
        if self.engine:
            return self.engine.profiles[0].min_shape, self.engine.profiles[0].max_shape
        return get_shape_limits(self.info, {})

    def describe(self) -> str:
        info, (min_shape, max_shape) = self.info, self.shape_range
        kind = "frame graph" if info.frame_size else "crop graph" if info.stages else "network without stages"
        kind = "NV12 " * (info.pixel_format == "nv12") + ("stream graph" if info.is_stream else kind)
        sizes = " to ".join(dict.fromkeys(map(format_size, (min_shape, max_shape))))
        kind += " with a fixed mask" * bool(info.fixed_mask)
        engine = f", as a {self.engine.tensorrt} engine for {self.engine.gpu}" if self.engine else ""
        return f"{info.precision.upper()} {kind} for {sizes} images{engine}"


def format_size(shape: InputShape) -> str:
    return f"{shape.width}x{shape.height}"


def resolve_model(
    model: str | Path, frame_shape: InputShape | None, precision: str | None, source: Path | None, needs_frame: bool
) -> PackagedModel:
    """Return what to deploy for `model`. `write_package` describes the arguments and the errors."""
    if is_checkpoint(model):
        raise InputError(f"{model} is a checkpoint: package the ONNX file that inpaintrt export writes from it")
    graph, path = list_graphs(model, precision or "fp32")[0], Path(model)
    engine = load_engine(graph) if isinstance(graph, Path) and graph.suffix == ".engine" else None
    info = engine.info if engine else read_info(graph)
    if info.task != "scene":
        raise InputError(
            f"{model} is not a scene model, and only those can be packaged: "
            "face and text models need Python around their graphs, so deploy it with inpaintrt serve"
        )
    if precision not in (None, info.precision):
        raise InputError(
            f"{model} is {info.precision}, not {precision}: `precision` only selects a shipped model's file"
        )
    if engine:
        if needs_frame:
            raise InputError(f"{model} is an engine, and the C++ projects run ONNX Runtime: name the ONNX file")
        _check_engine(engine, path, frame_shape)
        return PackagedModel(_read_source_graph(engine, path, source), engine)
    if source:
        raise InputError(f"`source` is for an engine, and {model} is not one")
    if needs_frame and not (frame_shape or info.frame_size):
        frame_shape = _DEFAULT_FRAME_SHAPE
    if frame_shape is None or _has_frame_shape(info, frame_shape):
        return PackagedModel(read_graph_bytes(graph))
    if info.frame_size:
        raise InputError(f"`frame` cannot change the frame graph {model}: package the crop graph, or export it again")
    try:
        from inpaintrt.artifacts.composition import compose_frame_graph
    except ModuleNotFoundError as error:  # the usual hint for onnx names an extra that installs PyTorch
        raise InputError(f"composing the graph needs {error.name}: {format_install_hint('package')}") from error
    return PackagedModel(compose_frame_graph(read_graph_bytes(graph), frame_shape))


def _has_frame_shape(info: GraphInfo, frame_shape: InputShape | None) -> bool:
    return frame_shape is None or info.frame_size == (frame_shape.width, frame_shape.height)


def _check_engine(engine: Engine, path: Path, frame_shape: InputShape | None) -> None:
    if engine.tensorrt.startswith("TensorRT-RTX"):
        raise InputError(
            f"{path} was built with {engine.tensorrt}, and Triton's tensorrt backend loads only TensorRT's plans: "
            "package the ONNX file, or build the engine with the TensorRT version of your Triton"
        )
    if not _has_frame_shape(engine.info, frame_shape):
        raise InputError(f"`frame` cannot change the engine {path}: build one from inpaintrt export --frame")
    if (batch := engine.profiles[0].min_shape.batch) > 1:
        raise InputError(f"{path} takes at least {batch} images, and a request may have one: build it with --min 1xHxW")


def _read_source_graph(engine: Engine, path: Path, source: Path | None) -> bytes:
    """The reference outputs come from the ONNX graph, so that they can show a fault of the engine."""
    shipped = (list_graphs(name, precision)[0] for name in SHIPPED_GRAPHS for precision in ("fp16", "fp32"))
    for candidate in map(read_graph_bytes, [source] if source else shipped):
        if hashlib.sha256(candidate).hexdigest() == engine.onnx_sha256:
            return candidate
    raise InputError(
        f"{path} was not built from {source or 'a shipped model'}: "
        "name its ONNX file with `source`, since the reference outputs are computed from that"
    )
