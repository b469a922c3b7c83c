"""The interface that a memory adapter implements."""

import ctypes
import os
import threading
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, ExitStack

from inpaintrt.arrays import Array
from inpaintrt.errors import BackendUnavailableError

NO_GPU_MESSAGE = "no NVIDIA GPU or driver was found: check nvidia-smi"
# A capture forbids a device-wide synchronization in every thread, and ONNX Runtime's forbids allocation too.
CAPTURE_LOCK = threading.RLock()


class CudaError(RuntimeError):
    """A CUDA or TensorRT call failed."""


class Device(ABC):
    """One GPU with one stream. Every method but `activate` and `close` is called inside `activate()`."""

    name: str
    capability: str  # such as "sm86"
    stream: int

    @abstractmethod
    def activate(self) -> AbstractContextManager[None]:
        """Make the device's context current on this thread."""

    @abstractmethod
    def allocate(self, size: int, resources: ExitStack) -> int:
        """Return the address of `size` bytes of device memory, which is freed when `resources` closes."""

    @abstractmethod
    def allocate_pinned(self, size: int, resources: ExitStack) -> Array:
        """Return `size` page-locked host bytes, which are freed when `resources` closes."""

    @abstractmethod
    def upload(self, address: int, pinned: Array) -> None:
        """Enqueue a copy from `pinned` to device memory."""

    @abstractmethod
    def download(self, pinned: Array, address: int) -> None:
        """Enqueue a copy from device memory to `pinned`."""

    @abstractmethod
    def synchronize(self) -> None:
        """Wait until the stream is idle."""

    @abstractmethod
    def close(self) -> None: ...


def is_driver_present() -> bool:
    """Whether the NVIDIA driver loads, which is far quicker to learn than by importing a GPU library."""
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return True


def check_driver() -> None:
    """Raise BackendUnavailableError if there is no NVIDIA driver."""
    if not is_driver_present():
        raise BackendUnavailableError(NO_GPU_MESSAGE)
