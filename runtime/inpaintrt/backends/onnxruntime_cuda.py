"""ONNX Runtime's CUDA provider: a static-shape session and a CUDA graph for each input shape."""

import logging
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from typing import Any

import numpy as np

from inpaintrt.artifacts.metadata import GraphSource, read_graph_bytes, read_info
from inpaintrt.backends.cuda.bindings import CudaBindingsDevice
from inpaintrt.backends.cuda.device import CAPTURE_LOCK, CudaError
from inpaintrt.backends.cuda.session import Buffer, DeviceResources, DeviceSession
from inpaintrt.backends.device_array import DEVICE_INDEX
from inpaintrt.backends.onnxruntime import create_ort_session, load_onnxruntime
from inpaintrt.backends.session import DEFAULT_OPTIONS, SessionOptions
from inpaintrt.errors import BackendUnavailableError, format_install_hint

log = logging.getLogger("inpaintrt")
_PROVIDER = "CUDAExecutionProvider"


@cache
def _preload_libraries(ort: Any) -> None:
    """The wheel has no RPATH to the CUDA and cuDNN wheels that it needs."""
    ort.preload_dlls()
    ort.set_default_logger_severity(3)  # or each session warns that it found no plug-in provider


def load_cuda_provider() -> Any:
    """Import ONNX Runtime with its CUDA libraries. Raises BackendUnavailableError if it has no CUDA provider."""
    ort = load_onnxruntime("gpu")
    if _PROVIDER not in ort.get_available_providers():
        raise BackendUnavailableError(
            f"this ONNX Runtime has no CUDA provider: uninstall onnxruntime, then {format_install_hint('gpu')}"
        )
    _preload_libraries(ort)
    return ort


class CudaSession(DeviceSession):
    def __init__(self, graph: GraphSource, options: SessionOptions = DEFAULT_OPTIONS) -> None:
        self._ort, self._graph = load_cuda_provider(), read_graph_bytes(graph)
        info = read_info(graph)
        with ExitStack() as on_failure:
            resources = DeviceResources(CudaBindingsDevice())
            on_failure.callback(resources.close)
            super().__init__(info, options.axes, resources)
            on_failure.pop_all()
            on_failure.callback(self.close)
            # ONNX Runtime keeps a CUDA graph for the thread that captured it, so one thread makes every run.
            self._worker = ThreadPoolExecutor(1, "inpaintrt-cuda")
            resources.shared.callback(self._worker.shutdown, wait=False)
            if not info.dynamic_axes - {"N", "H", "W", *self.axes}:
                with self._device.activate():  # so that a missing library fails now, and `auto` can go on
                    self._get_binding(self.make_zero_inputs())
            on_failure.pop_all()

    def _create_session(self, axes: Mapping[str, int], use_cuda_graph: bool) -> Any:
        provider_options = {
            "device_id": str(DEVICE_INDEX),
            "user_compute_stream": str(self._device.stream),
            "enable_cuda_graph": str(int(use_cuda_graph)),
            "cudnn_conv_algo_search": "HEURISTIC",  # the exhaustive search takes seconds for each shape
            # Without TF32, cuDNN may use no tensor core: an FP16 convolution is slow, or logs an error and falls back.
            "use_tf32": str(int(self.info.precision == "fp16" or not self.info.checkpoint_sha256)),
        }
        with CAPTURE_LOCK:
            session = create_ort_session(self._ort, self._graph, (_PROVIDER, provider_options), axes)
        if _PROVIDER not in session.get_providers():  # it falls back to the CPU without raising
            raise BackendUnavailableError(
                f"ONNX Runtime cannot use the GPU: it needs driver 580 or newer; {format_install_hint('gpu')}"
            )
        return session

    def _bind_outputs(
        self, inputs: dict[str, Buffer], resources: ExitStack
    ) -> tuple[dict[str, Buffer], Callable[[], None]]:
        axes, worker = self._infer_axes(inputs), self._worker
        try:
            session = self._create_session(axes, use_cuda_graph=True)
        except BackendUnavailableError as error:  # as when an operator has only a CPU kernel
            session = self._create_session(axes, use_cuda_graph=False)
            log.debug("the %s graph runs without a CUDA graph: %s", self.info.task, error)

        def call_on_worker(function: Callable[..., Any], *arguments: Any) -> Any:
            def call_exclusively() -> Any:
                with CAPTURE_LOCK:  # it decides by itself in which run it captures
                    return function(*arguments)

            try:
                return worker.submit(call_exclusively).result()
            except Exception as error:  # its errors share no base class
                raise CudaError(f"ONNX Runtime failed on the GPU: {error}") from error

        uncaptured, asynchronous = self._ort.RunOptions(), self._ort.RunOptions()
        uncaptured.add_run_config_entry("gpu_graph_id", "-1")
        asynchronous.add_run_config_entry("disable_synchronize_execution_providers", "1")
        zeros = {name: np.zeros(buffer.shape, buffer.dtype) for name, buffer in inputs.items()}
        examples = call_on_worker(session.run, None, zeros, uncaptured)  # shape inference leaves some sizes unknown
        outputs = {
            output.name: self._resources.allocate_buffer(example.shape, example.dtype, resources)
            for output, example in zip(session.get_outputs(), examples, strict=True)
        }

        io_binding = session.io_binding()
        for bind, buffers in ((io_binding.bind_input, inputs), (io_binding.bind_output, outputs)):
            for name, buffer in buffers.items():
                bind(name, "cuda", DEVICE_INDEX, buffer.dtype.type, buffer.shape, buffer.address)
        return outputs, lambda: call_on_worker(session.run_with_iobinding, io_binding, asynchronous)
