"""Running a TensorRT engine: an execution context and a replayed CUDA graph for each input shape."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from inpaintrt.artifacts.engines import Engine, load_engine
from inpaintrt.artifacts.metadata import GraphSource, describe_graph
from inpaintrt.backends.cuda.adapters import open_device
from inpaintrt.backends.cuda.bindings import CudaBindingsDevice
from inpaintrt.backends.cuda.device import CudaError, Device
from inpaintrt.backends.cuda.session import Buffer, DeviceResources, DeviceSession
from inpaintrt.backends.session import DEFAULT_OPTIONS, SessionOptions
from inpaintrt.backends.tensorrt.builder import load_or_build_engine
from inpaintrt.backends.tensorrt.cache import get_cache_path, read_cache_file, tolerate_unwritable_cache
from inpaintrt.backends.tensorrt.library import (
    capture_log_messages,
    check_gpu_supported,
    create_root_object,
    find_installed_package,
    get_version,
    is_rtx,
    load_tensorrt,
)
from inpaintrt.errors import BackendUnavailableError
from inpaintrt.io.files import write_atomically


def _call_checked(target: Any, method: str, *arguments: Any) -> Any:
    """Call a TensorRT method that reports failure by returning False or None and logging."""
    with capture_log_messages() as messages:
        result = getattr(target, method)(*arguments)
    if not result:
        raise CudaError(f"TensorRT's {method} failed: {'; '.join(messages) or 'it logged no reason'}")
    return result


class _LoadedEngine:
    """A deserialized plan, with the scratch memory that all its contexts share."""

    def __init__(self, engine: Engine, source: str, device: Device, resources: ExitStack) -> None:
        self.trt = trt = load_tensorrt()
        self.runtime = create_root_object(trt, "Runtime")
        resources.callback(self._release)
        with capture_log_messages() as messages:
            self.engine = self.runtime.deserialize_cuda_engine(engine.plan)
        if self.engine is None:
            raise BackendUnavailableError(
                f"{get_version(trt)} cannot load {source} on {device.name} ({'; '.join(messages)}): "
                'run inpaintrt build on this GPU, or use `backend="cuda"`'
            )
        self._scratch_size = self.engine.device_memory_size_v2
        self._scratch = device.allocate(max(self._scratch_size, 1), resources)
        self._context_config = strategy = trt.ExecutionContextAllocationStrategy.USER_MANAGED
        if is_rtx(trt):
            self._context_config = config = _call_checked(self.engine, "create_runtime_config")
            config.set_execution_context_allocation_strategy(strategy)
            # The default compiles in the background, so a CUDA graph could record the slow fallback kernels.
            config.dynamic_shapes_kernel_specialization_strategy = trt.DynamicShapesKernelSpecializationStrategy.EAGER
            self._cache_path = get_cache_path(".kernels", engine.onnx_sha256, engine.axes, engine.tensorrt, device.name)
            self._runtime_cache = _call_checked(config, "create_runtime_cache")
            if stored := read_cache_file(self._cache_path):
                self._runtime_cache.deserialize(stored)  # a stale or corrupt cache is rejected, and stays empty
            _call_checked(config, "set_runtime_cache", self._runtime_cache)

    def create_context(self, profile_index: int, stream: int) -> Any:
        context = _call_checked(self.engine, "create_execution_context", self._context_config)
        if profile_index:
            _call_checked(context, "set_optimization_profile_async", profile_index, stream)
        context.set_device_memory(self._scratch, self._scratch_size)
        return context

    def save_runtime_cache(self) -> None:
        """Store the kernels that TensorRT-RTX has compiled, for later processes."""
        if is_rtx(self.trt) and (blob := self._runtime_cache.serialize()) is not None:
            with tolerate_unwritable_cache():
                write_atomically(self._cache_path, bytes(blob))

    def _release(self) -> None:
        self._context_config = self._runtime_cache = self.engine = self.runtime = None  # dependants first


class _Launcher:
    """Enqueues one context. Its first run does set-up work that cannot be captured, so the second is captured."""

    def __init__(self, loaded: _LoadedEngine, profile_index: int, device: Device, resources: ExitStack) -> None:
        self._loaded, self._device = loaded, device
        self.context = loaded.create_context(profile_index, device.stream)
        resources.callback(delattr, self, "context")
        self._graph_resources = resources.enter_context(ExitStack())
        self._run_count = 0
        self._replay: Callable[[], None] | None = None

    def __call__(self) -> None:
        device = self._device
        if self._run_count == 1 and isinstance(device, CudaBindingsDevice) and self._is_capturable():
            self._replay = device.capture_graph(self._execute, self._graph_resources)
        (self._replay or self._execute)()
        if self._run_count == 0:
            self._loaded.save_runtime_cache()
        self._run_count += 1

    def _is_capturable(self) -> bool:
        return not is_rtx(self._loaded.trt) or self.context.is_stream_capturable(self._device.stream)

    def _execute(self) -> None:
        _call_checked(self.context, "execute_async_v3", self._device.stream)


class TensorRtSession(DeviceSession):
    """Runs an .engine file, or an ONNX graph whose engine is built on first use and cached."""

    def __init__(self, graph: GraphSource, options: SessionOptions = DEFAULT_OPTIONS) -> None:
        find_installed_package()
        with ExitStack() as on_failure:
            resources = DeviceResources(device := open_device(options.memory))
            on_failure.callback(resources.close)
            check_gpu_supported(device.name, device.capability)
            if isinstance(graph, Path) and graph.suffix == ".engine":
                engine = load_engine(graph)
            else:
                engine = load_or_build_engine(graph, device, options.axes)
            engine.check_compatible(describe_graph(graph), get_version(load_tensorrt()), device.name, device.capability)
            super().__init__(engine.info, {**options.axes, **engine.axes}, resources)
            on_failure.pop_all()
            on_failure.callback(self.close)

            self.shape_ranges = tuple((profile.min_shape, profile.max_shape) for profile in engine.profiles)
            with device.activate():
                self._loaded = _LoadedEngine(engine, describe_graph(graph), device, resources.shared)
                self._get_binding(self.make_zero_inputs())  # so that a failed compilation lets `auto` go on
            on_failure.pop_all()

    def _bind_outputs(
        self, inputs: dict[str, Buffer], resources: ExitStack
    ) -> tuple[dict[str, Buffer], Callable[[], None]]:
        shape = self.min_shape.replace_axes(self._infer_axes(inputs))
        profile_index = next(index for index, limits in enumerate(self.shape_ranges) if shape.is_within(*limits))
        launcher = _Launcher(self._loaded, profile_index, self._device, resources)
        context, engine = launcher.context, self._loaded.engine
        for name, buffer in inputs.items():
            _call_checked(context, "set_input_shape", name, buffer.shape)
        outputs = {
            name: self._resources.allocate_buffer(
                tuple(context.get_tensor_shape(name)), self._loaded.trt.nptype(engine.get_tensor_dtype(name)), resources
            )
            for name in map(engine.get_tensor_name, range(engine.num_io_tensors))
            if name not in inputs
        }
        for name, buffer in (inputs | outputs).items():
            _call_checked(context, "set_tensor_address", name, buffer.address)
        return outputs, launcher
