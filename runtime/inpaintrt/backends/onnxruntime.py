"""ONNX Runtime on the CPU, and what its CUDA backend shares with that."""

import os
import sys
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from inpaintrt.arrays import Tensors
from inpaintrt.artifacts.metadata import GraphSource, describe_graph, read_info
from inpaintrt.backends.session import DEFAULT_OPTIONS, InferenceSession, SessionOptions
from inpaintrt.errors import BackendUnavailableError, DamagedArtifactError, format_install_hint

_CPU_PROVIDER = "CPUExecutionProvider"

_REDUNDANT = ["CommonSubexpressionElimination", "ConstantSharing"]  # the exporter has done both
# Their operators are too short to share: more threads only spin, on the cores that a video encoder needs.
_SINGLE_THREAD_STAGES = ("motion", "warp", "merge")


def load_onnxruntime(extra: str) -> Any:
    """Import ONNX Runtime with telemetry off. Raises BackendUnavailableError, naming `extra`, if it is missing."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        ort = import_module("onnxruntime")
    except ImportError as error:
        remedy = format_install_hint(extra) if sys.version_info < (3, 15) else "its wheels need Python 3.14 or earlier"
        raise BackendUnavailableError(f"ONNX Runtime is not installed: {remedy}") from error
    ort.disable_telemetry_events()
    return ort


def create_ort_session(
    ort: Any, graph: GraphSource, provider: Any, axes: Mapping[str, int], optimize: bool = True, thread_count: int = 0
) -> Any:
    """Load `graph` on one execution provider, with `axes` fixed so that their shape arithmetic is folded.

    Raises:
        DamagedArtifactError: The CPU provider rejects the graph.
        BackendUnavailableError: Another provider does.
    """
    options = ort.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = thread_count  # 0 is the default
    options.add_session_config_entry("session.force_spinning_stop", "1")  # frees the cores between runs
    # Planning buffer reuse takes time quadratic in the node count, and the arena recycles buffers anyway.
    options.enable_mem_reuse = provider != _CPU_PROVIDER
    if not optimize:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    for name, size in axes.items():
        options.add_free_dimension_override_by_name(name, size)
    try:
        model = graph if isinstance(graph, bytes) else str(graph)
        return ort.InferenceSession(model, options, [provider], enable_fallback=False, disabled_optimizers=_REDUNDANT)
    except Exception as error:  # its errors share no base class
        error_type = DamagedArtifactError if provider == _CPU_PROVIDER else BackendUnavailableError
        raise error_type(f"ONNX Runtime cannot load {describe_graph(graph)}: {error}") from error


class CpuSession(InferenceSession):
    def __init__(self, graph: GraphSource, options: SessionOptions = DEFAULT_OPTIONS) -> None:
        super().__init__(read_info(graph), options.axes)
        # A stage has no layers to fuse: optimising it would triple its loading time and gain nothing.
        has_weights = bool(self.info.checkpoint_sha256)
        ort, thread_count = load_onnxruntime("cpu"), int(self.info.task in _SINGLE_THREAD_STAGES)
        self._session = create_ort_session(ort, graph, _CPU_PROVIDER, self.axes, has_weights, thread_count)
        self._output_names = [output.name for output in self._session.get_outputs()]

    def _run(self, inputs: Tensors) -> Tensors:
        return dict(zip(self._output_names, self._session.run(self._output_names, inputs), strict=True))

    def _release(self) -> None:
        del self._session
