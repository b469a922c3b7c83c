"""The registry of backends, and opening graphs and models on them."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from inpaintrt.artifacts.bundles import is_checkpoint, is_shipped, list_graphs
from inpaintrt.artifacts.metadata import GraphSource, InputShape, describe_graph
from inpaintrt.backends.cuda import device
from inpaintrt.backends.session import InferenceSession, SessionOptions
from inpaintrt.errors import BackendUnavailableError, InputError
from inpaintrt.io.file_types import MODEL_TYPE_BY_SUFFIX, check_file_type

log = logging.getLogger("inpaintrt")
_ENTRY_POINT_GROUP = "inpaintrt.backends"
_Opened = TypeVar("_Opened")

SessionFactory = Callable[[GraphSource, SessionOptions], InferenceSession]


@dataclass(frozen=True)
class BackendSpec:
    """Describes a backend to `register_backend`.

    Attributes:
        name: The value of `backend` and `--backend` that selects it.
        open_session: Loads an ONNX graph, or a file of one of `formats`. Raises BackendUnavailableError if it cannot.
        formats: Suffixes of the model files that it runs.
        precisions: Precisions in which it computes. A shipped model is opened in the first.
        check_available: A quick test that raises BackendUnavailableError if the backend cannot run on this machine.
        auto_priority: `auto` tries backends from the highest priority down. None means only when it is named.
        open_checkpoint: For ".safetensors": takes the model, and returns the open model.
        open_variant: For a backend with `open_checkpoint`: takes a crop graph's session, the frames' shape or None for
            a crop graph, and `texture`, and returns that graph's session. Other backends run it as an ONNX graph.
    """

    name: str
    open_session: SessionFactory
    formats: tuple[str, ...] = (".onnx",)
    precisions: tuple[str, ...] = ("fp32",)
    check_available: Callable[[], None] = lambda: None
    auto_priority: int | None = None
    open_checkpoint: "Callable[[str | Path], Model] | None" = None
    open_variant: Callable[[Any, InputShape | None, bool], InferenceSession] | None = None


@dataclass(frozen=True)
class Model:
    graphs: dict[str, InferenceSession]  # by task
    backend: str
    name: str  # the shipped name or the path that was opened
    sources: dict[str, GraphSource]  # by task
    memory: str = "cuda-bindings"

    @property
    def task(self) -> str:
        return "face" if len(self.graphs) > 1 else next(iter(self.graphs))

    @property
    def main(self) -> InferenceSession:
        """The graph that generates the fill."""
        return self.graphs["generator" if self.task == "face" else self.task]

    def close(self) -> None:
        for graph in self.graphs.values():
            graph.close()


_backends: dict[str, BackendSpec] = {}


def register_backend(spec: BackendSpec) -> None:
    """Make `spec` available by its name. Raises InputError if the name is taken.

    A package registers a backend for every process by naming, in the entry point group "inpaintrt.backends", a module
    that calls this. The module is imported when the entry point's name is first used as a backend.
    """
    if spec.name == "auto" or spec.name in _backends:
        raise InputError(f"a backend named {spec.name!r} is already registered")
    _backends[spec.name] = spec


def get_backend(name: str) -> BackendSpec:
    """Return the backend called `name`. Raises InputError if there is none."""
    if name not in _backends:
        from importlib.metadata import entry_points

        plugins = entry_points(group=_ENTRY_POINT_GROUP)
        if name in plugins.names:
            import_module(plugins[name].module)
        if name not in _backends:
            names = dict.fromkeys(("auto", *_backends, *sorted(plugins.names)))
            raise InputError(f"there is no backend {name!r}: choose from {', '.join(names)}")
    return _backends[name]


def list_auto_backends() -> list[str]:
    """Return the names that `auto` tries, in order."""
    priorities = {name: spec.auto_priority for name, spec in _backends.items() if spec.auto_priority is not None}
    return sorted(priorities, key=lambda name: -priorities[name])


def open_session(
    graph: GraphSource, backend: str, memory: str = "cuda-bindings", axes: Mapping[str, int] | None = None
) -> InferenceSession:
    """Load one graph.

    Args:
        graph: An .onnx or .engine file, or a serialized ONNX model.
        backend: A backend's name, or "auto" for the first that works.
        memory: TensorRT's memory adapter, "cuda-bindings" or "pycuda".
        axes: Dynamic axes to pin to one size. TensorRT needs a size for each axis other than N, H and W.

    Raises:
        BackendUnavailableError: The backend cannot run here, or cannot run this graph.
        DamagedArtifactError: The graph is corrupt.
        InputError: An argument is invalid.
    """
    options = SessionOptions(memory, dict(axes or {}))
    suffix = _get_format(graph)
    # A backend's `formats` are those of its models. Each also runs ONNX, for the post-processing stages.
    specs = [get_backend(backend)] if backend != "auto" and suffix == ".onnx" else _select_backends(graph, backend)
    return _open_on_first_backend(specs, lambda spec: spec.open_session(graph, options))


def open_model(model: str | Path, backend: str = "auto", memory: str = "cuda-bindings") -> Model:
    """Load all of a model's graphs on one backend.

    Args:
        model: A shipped model's name, a bundle, or an .onnx, .engine or .safetensors file.
        backend: A backend's name, or "auto" for the first that works. A backend that is named never falls back.
        memory: TensorRT's memory adapter, "cuda-bindings" or "pycuda".

    Raises:
        BackendUnavailableError: The backend cannot run here, or cannot run this model.
        DamagedArtifactError: One of the model's files is corrupt.
        InputError: There is no such model or backend, or the backend does not take the model's format.
    """

    def open_on_backend(spec: BackendSpec) -> Model:
        if spec.open_checkpoint and (is_shipped(model) or is_checkpoint(model)):
            return spec.open_checkpoint(model)
        graphs, sources = {}, {}
        with ExitStack() as on_failure:
            for source in list_graphs(model, spec.precisions[0]):
                session = spec.open_session(source, SessionOptions(memory))
                on_failure.callback(session.close)
                graphs[session.info.task], sources[session.info.task] = session, source
            on_failure.pop_all()
        return Model(graphs, spec.name, str(model), sources, memory)

    if is_shipped(model):
        specs = [get_backend(name) for name in (list_auto_backends() if backend == "auto" else [backend])]
    else:
        specs = _select_backends(list_graphs(model)[0], backend)
    return _open_on_first_backend(specs, open_on_backend)


def _get_format(graph: GraphSource) -> str:
    """A file whose suffix no backend declares is taken for ONNX."""
    known = {".safetensors", *(suffix for spec in _backends.values() for suffix in spec.formats)}
    return graph.suffix if isinstance(graph, Path) and graph.suffix in known else ".onnx"


def _select_backends(graph: GraphSource, backend: str) -> list[BackendSpec]:
    named = None if backend == "auto" else get_backend(backend)
    suffix = _get_format(graph)
    if suffix in MODEL_TYPE_BY_SUFFIX:
        check_file_type(graph, MODEL_TYPE_BY_SUFFIX[suffix], describe_graph(graph))
    candidates = [name for name in list_auto_backends() if suffix in _backends[name].formats]
    candidates = candidates or [name for name, spec in _backends.items() if suffix in spec.formats] or ["torch"]
    if named is None:
        return [get_backend(name) for name in candidates]
    if suffix not in named.formats:
        kind = {".safetensors": "a checkpoint", ".engine": "a TensorRT engine"}.get(suffix, f"an {suffix} file")
        raise InputError(
            f"{describe_graph(graph)} is {kind}, and the {backend} backend runs {' and '.join(named.formats)} files: "
            f'use `backend="{candidates[0]}"`'
        )
    return [named]


def _open_on_first_backend(specs: Sequence[BackendSpec], open_on: Callable[[BackendSpec], _Opened]) -> _Opened:
    def try_backend(spec: BackendSpec) -> _Opened:
        try:
            return open_on(spec)
        except device.CudaError as error:
            raise BackendUnavailableError(f"the {spec.name} backend failed to start: {error}") from error

    *preferred, last = specs
    for spec in preferred:
        level = logging.DEBUG  # having no GPU is no cause for a warning
        try:
            spec.check_available()
            level = logging.WARNING
            return try_backend(spec)
        except BackendUnavailableError as error:
            log.log(level, "auto skips the %s backend: %s", spec.name, error)
    last.check_available()
    return try_backend(last)


def _import_lazily(module: str, class_name: str) -> SessionFactory:
    return lambda graph, options: getattr(import_module(f"inpaintrt.backends.{module}"), class_name)(graph, options)


register_backend(
    BackendSpec(
        "tensorrt",
        _import_lazily("tensorrt.executor", "TensorRtSession"),
        formats=(".onnx", ".engine"),
        precisions=("fp16", "fp32"),
        check_available=device.check_driver,
        auto_priority=40,
    )
)
register_backend(
    BackendSpec(
        "cuda",
        _import_lazily("onnxruntime_cuda", "CudaSession"),
        precisions=("fp16", "fp32"),
        check_available=device.check_driver,
        auto_priority=30,
    )
)
register_backend(BackendSpec("cpu", _import_lazily("onnxruntime", "CpuSession"), auto_priority=20))
register_backend(BackendSpec("opencv", _import_lazily("opencv", "OpenCvSession"), auto_priority=10))
