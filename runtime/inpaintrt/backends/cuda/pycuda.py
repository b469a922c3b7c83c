"""The memory adapter for pycuda, on the application's context. It has no CUDA graphs and takes no device arrays."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

import numpy as np

from inpaintrt.arrays import Array
from inpaintrt.backends.cuda.device import Device
from inpaintrt.errors import BackendUnavailableError, format_install_hint

_contexts_in_use: dict[int, Any] = {}  # by the id of the open device


def _find_context(driver: Any) -> Any:
    """A context is current on one thread only, so a worker thread uses that of the sessions that are already open."""
    if (current := driver.Context.get_current()) is not None:
        return current
    contexts = list(_contexts_in_use.values())
    if not contexts:
        raise BackendUnavailableError("no pycuda context is current: import pycuda.autoprimaryctx first")
    if any(context != contexts[0] for context in contexts):
        raise BackendUnavailableError(
            "several pycuda contexts are in use, and none is current on this thread: push one"
        )
    return contexts[0]


class PycudaDevice(Device):
    """The memory adapter for an application that owns a pycuda context.

    Raises:
        BackendUnavailableError: pycuda, the driver or the GPU is missing.
    """

    def __init__(self) -> None:
        try:
            self._driver = driver = import_module("pycuda.driver")
        except ImportError as error:
            raise BackendUnavailableError(
                f"pycuda does not import ({error}): {format_install_hint('pycuda')}"
            ) from error
        self._context = _find_context(driver)
        with self.activate():
            device = self._context.get_device()
            self._stream = driver.Stream()
        self.name, self.capability = device.name(), "sm{}{}".format(*device.compute_capability())
        self.stream = self._stream.handle
        _contexts_in_use[id(self)] = self._context

    @contextmanager
    def activate(self) -> Iterator[None]:
        self._context.push()
        try:
            yield
        finally:
            self._context.pop()

    def allocate(self, size: int, resources: ExitStack) -> int:
        memory = self._driver.mem_alloc(size)
        resources.callback(memory.free)
        return int(memory)

    def allocate_pinned(self, size: int, resources: ExitStack) -> Array:
        pinned = self._driver.pagelocked_empty(size, np.uint8)
        resources.callback(pinned.base.free)
        return pinned

    def upload(self, address: int, pinned: Array) -> None:
        self._driver.memcpy_htod_async(address, pinned, self._stream)

    def download(self, pinned: Array, address: int) -> None:
        self._driver.memcpy_dtoh_async(pinned, address, self._stream)

    def synchronize(self) -> None:
        self._stream.synchronize()

    def close(self) -> None:
        del _contexts_in_use[id(self)]
        with self.activate():
            del self._stream
