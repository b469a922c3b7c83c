"""A GPU session: static buffers for each input shape, one stream, and host or device inputs."""

import math
import weakref
from abc import abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from inpaintrt.arrays import Tensors
from inpaintrt.artifacts.metadata import GraphInfo
from inpaintrt.backends.cuda.bindings import CudaBindingsDevice
from inpaintrt.backends.cuda.device import Device
from inpaintrt.backends.cuda.pool import ResultPool
from inpaintrt.backends.device_array import DEFAULT_STREAM, DeviceArray, check_device_index
from inpaintrt.backends.session import MAX_CACHED_SHAPES, InferenceSession
from inpaintrt.errors import InputError


class Buffer(NamedTuple):
    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    size: int  # bytes


@dataclass
class Binding:
    """The graph compiled for one set of input shapes. A CUDA graph records addresses, so the buffers are static."""

    inputs: dict[str, Buffer]
    outputs: dict[str, Buffer]
    enqueue: Callable[[], None]
    resources: ExitStack
    pinned: Tensors = field(default_factory=dict)  # allocated by the first call on host arrays


class DeviceResources:
    """Everything that a session holds on the GPU. It has no reference to the session, so a finalizer can close it."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.shared = ExitStack()
        self.bindings: OrderedDict[tuple[tuple[int, ...], ...], Binding] = OrderedDict()

    def allocate_buffer(self, shape: tuple[int, ...], dtype: DTypeLike, resources: ExitStack) -> Buffer:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        return Buffer(self.device.allocate(size, resources), shape, np.dtype(dtype), size)

    def evict_oldest_binding(self) -> None:
        self.device.synchronize()
        self.bindings.popitem(last=False)[1].resources.close()

    def close(self) -> None:
        with closing(self.device), self.device.activate(), self.shared:
            while self.bindings:
                self.evict_oldest_binding()


class DeviceSession(InferenceSession):
    """A backend implements `_bind_outputs`. The session takes ownership of `resources`."""

    compiles_per_shape = True

    def __init__(self, info: GraphInfo, axes: Mapping[str, int], resources: DeviceResources) -> None:
        super().__init__(info, axes)
        self._resources, self._device = resources, resources.device
        self._pool: ResultPool | None = None
        self._input_event: Any = None
        self._finalizer = weakref.finalize(self, resources.close)
        self._finalizer.atexit = False  # by then the driver may be unloaded

    @abstractmethod
    def _bind_outputs(
        self, inputs: dict[str, Buffer], resources: ExitStack
    ) -> tuple[dict[str, Buffer], Callable[[], None]]:
        """Allocate the outputs in `resources`. Return them, and a function that enqueues the graph on the stream."""

    def _get_binding(self, inputs: Mapping[str, Any]) -> Binding:
        bindings, key = self._resources.bindings, tuple([array.shape for array in inputs.values()])
        if key not in bindings:
            if len(bindings) == MAX_CACHED_SHAPES:
                self._resources.evict_oldest_binding()
            with ExitStack() as resources:
                allocate = self._resources.allocate_buffer
                buffers = {name: allocate(array.shape, array.dtype, resources) for name, array in inputs.items()}
                outputs, enqueue = self._bind_outputs(buffers, resources)
                bindings[key] = Binding(buffers, outputs, enqueue, resources.pop_all())
        bindings.move_to_end(key)
        return bindings[key]

    def run_before(self, consumer: InferenceSession, inputs: Tensors) -> dict[str, Any]:
        if not isinstance(consumer, DeviceSession) or not isinstance(self._device, CudaBindingsDevice):
            return self(**inputs)
        with self._lock:
            self.check_open()
            return self._run(self._select_inputs(inputs), keeps_on_device=True)

    def _keep_result(self, buffer: Buffer, stream: int) -> DeviceArray:
        assert isinstance(self._device, CudaBindingsDevice)
        self._pool = self._pool or ResultPool()
        return self._pool.copy_result(self._device, buffer.address, buffer.shape, buffer.dtype, stream)

    def _run(self, inputs: dict[str, Any], keeps_on_device: bool = False) -> dict[str, Any]:
        """An input is a host array, or a finished result of `run_before`."""
        device = self._device
        with device.activate():
            binding = self._get_binding(inputs)
            binding.pinned = pinned = binding.pinned or {
                name: device.allocate_pinned(buffer.size, binding.resources).view(buffer.dtype).reshape(buffer.shape)
                for name, buffer in (binding.inputs | binding.outputs).items()
            }
            try:
                for name, buffer in binding.inputs.items():
                    if isinstance(inputs[name], DeviceArray) and isinstance(device, CudaBindingsDevice):
                        device.copy_on_device(buffer.address, inputs[name].address, buffer.size)
                    else:
                        np.copyto(pinned[name], inputs[name])
                        device.upload(buffer.address, pinned[name])
                binding.enqueue()
                if keeps_on_device:
                    return {name: self._keep_result(x, device.stream) for name, x in binding.outputs.items()}
                for name, buffer in binding.outputs.items():
                    device.download(pinned[name], buffer.address)
            finally:
                device.synchronize()
            return {name: pinned[name].copy() for name in binding.outputs}

    def _run_on_device(self, inputs: dict[str, DeviceArray], stream: int) -> dict[str, DeviceArray]:
        device, stream = self._device, stream or DEFAULT_STREAM
        if not isinstance(device, CudaBindingsDevice):
            raise InputError("memory='pycuda' takes no device arrays: use memory='cuda-bindings'")
        with device.activate():
            for array in inputs.values():
                if not array.is_device_checked:
                    check_device_index(device.get_device_index(array.address))
            binding = self._get_binding(inputs)
            if self._input_event is None:
                self._input_event = device.create_event(self._resources.shared)

            # The session's own stream runs the graph, so that callers on different streams can share its buffers.
            producers = {stream}
            for array in inputs.values():
                if array.stream != stream and array.share_with_stream:
                    array.share_with_stream(stream)
                else:
                    producers.add(array.stream)
            for producer in producers:
                device.record_event(self._input_event, producer)
                device.wait_for_event(self._input_event, device.stream)

            for name, buffer in binding.inputs.items():
                device.copy_on_device(buffer.address, inputs[name].address, buffer.size)
            for producer in producers - {stream}:  # it must not overwrite an input before the copy
                device.record_event(self._input_event, device.stream)
                device.wait_for_event(self._input_event, producer)
            binding.enqueue()
            return {name: self._keep_result(buffer, stream) for name, buffer in binding.outputs.items()}

    def _release(self) -> None:
        self._finalizer()
        self._pool = None
