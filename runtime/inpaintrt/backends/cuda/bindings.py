"""The memory adapter for NVIDIA's cuda-bindings, on the first visible GPU's primary context."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from inpaintrt.arrays import Array
from inpaintrt.backends.cuda.device import CAPTURE_LOCK, NO_GPU_MESSAGE, CudaError, Device
from inpaintrt.backends.device_array import DEVICE_INDEX
from inpaintrt.errors import BackendUnavailableError, format_install_hint

_ILLEGAL_DURING_CAPTURE = {"cuCtxSynchronize", "cuMemAlloc", "cuMemAllocHost", "cuMemFree", "cuMemFreeHost"}


class CudaBindingsDevice(Device):
    """Adds CUDA graphs, events and device-to-device copies to the adapter interface.

    Raises:
        BackendUnavailableError: cuda-bindings, the driver or the GPU is missing.
    """

    def __init__(self) -> None:
        try:
            self._driver = driver = import_module("cuda.bindings.driver")
        except ImportError as error:
            raise BackendUnavailableError(
                f"cuda-bindings is not installed: {format_install_hint('tensorrt')} (on a Jetson, .[jetson])"
            ) from error
        self._success = driver.CUresult.CUDA_SUCCESS
        try:
            self._call("cuInit", 0)
            self._device = self._call("cuDeviceGet", DEVICE_INDEX)
        except (RuntimeError, OSError) as error:
            raise BackendUnavailableError(NO_GPU_MESSAGE) from error

        self.name = self._call("cuDeviceGetName", 256, self._device).split(b"\0")[0].decode()
        attributes = driver.CUdevice_attribute
        major = attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
        minor = attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR
        self.capability = "sm" + "".join(
            str(self._call("cuDeviceGetAttribute", x, self._device)) for x in (major, minor)
        )
        self._context = self._call("cuDevicePrimaryCtxRetain", self._device)
        with self.activate():
            self.stream = int(self._call("cuStreamCreate", driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value))

    def _call(self, function: str, *arguments: Any) -> Any:
        with CAPTURE_LOCK if function in _ILLEGAL_DURING_CAPTURE else nullcontext():
            status, *results = getattr(self._driver, function)(*arguments)
        if status != self._success:
            raise CudaError(f"{function} failed with {status.name}")
        return results[0] if len(results) == 1 else results

    @contextmanager
    def activate(self) -> Iterator[None]:
        self._call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            self._call("cuCtxPopCurrent")

    def get_used_bytes(self) -> int:
        """Return the memory in use on the whole device, by every process."""
        free, total = self._call("cuMemGetInfo")
        return int(total - free)

    def get_device_index(self, address: int) -> int:
        """Return the index of the GPU that holds `address`."""
        attribute = self._driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        return int(self._call("cuPointerGetAttribute", attribute, address))

    def allocate(self, size: int, resources: ExitStack) -> int:
        address = int(self._call("cuMemAlloc", size))
        resources.callback(self._call, "cuMemFree", address)
        return address

    def allocate_pinned(self, size: int, resources: ExitStack) -> Array:
        address = int(self._call("cuMemAllocHost", size))
        resources.callback(self._call, "cuMemFreeHost", address)
        return np.frombuffer((ctypes.c_uint8 * size).from_address(address), np.uint8)

    def upload(self, address: int, pinned: Array) -> None:
        self._call("cuMemcpyHtoDAsync", address, pinned.ctypes.data, pinned.nbytes, self.stream)

    def download(self, pinned: Array, address: int) -> None:
        self._call("cuMemcpyDtoHAsync", pinned.ctypes.data, address, pinned.nbytes, self.stream)

    def copy_on_device(self, target: int, source: int, size: int) -> None:
        self._call("cuMemcpyDtoDAsync", target, source, size, self.stream)

    def synchronize(self) -> None:
        self._call("cuStreamSynchronize", self.stream)

    def synchronize_all_streams(self) -> None:
        self._call("cuCtxSynchronize")

    def create_event(self, resources: ExitStack) -> Any:
        event = self._call("cuEventCreate", self._driver.CUevent_flags.CU_EVENT_DISABLE_TIMING.value)
        resources.callback(self._call, "cuEventDestroy", event)
        return event

    def record_event(self, event: Any, stream: int) -> None:
        self._call("cuEventRecord", event, stream)

    def wait_for_event(self, event: Any, stream: int) -> None:
        """Make later work on `stream` wait for `event`. The host does not wait."""
        self._call("cuStreamWaitEvent", stream, event, 0)

    def capture_graph(self, enqueue: Callable[[], None], resources: ExitStack) -> Callable[[], None] | None:
        """Record what `enqueue` adds to the stream, and return a function that replays it, or None on failure."""
        mode = self._driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        try:
            with CAPTURE_LOCK, ExitStack() as recording:
                self._call("cuStreamBeginCapture", self.stream, mode)
                try:
                    enqueue()
                finally:
                    graph = self._call("cuStreamEndCapture", self.stream)
                    recording.callback(self._call, "cuGraphDestroy", graph)
                executable = self._call("cuGraphInstantiate", graph, 0)
        except CudaError:  # some layers synchronize, which a capture forbids
            return None
        resources.callback(self._call, "cuGraphExecDestroy", executable)
        return partial(self._call, "cuGraphLaunch", executable, self.stream)

    def close(self) -> None:
        with self.activate():
            self._call("cuStreamDestroy", self.stream)
        self._call("cuDevicePrimaryCtxRelease", self._device)
