"""Arrays in GPU memory, exchanged with other libraries through DLPack and the CUDA array interface."""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from inpaintrt.backends.dlpack import (
    CUDA_DEVICE_TYPE,
    CUDA_MANAGED_DEVICE_TYPE,
    TensorLayout,
    make_capsule,
    read_capsule,
)
from inpaintrt.errors import InputError

DEVICE_INDEX = 0  # the backends run on the first visible GPU
DEFAULT_STREAM = 1  # the legacy default stream, in both protocols and in CUDA; the protocols forbid 0
_NO_SYNCHRONIZATION = -1


@dataclass(frozen=True, eq=False)
class DeviceArray:
    """A C-contiguous array in GPU memory. `torch.from_dlpack` and `cupy.asarray` wrap it without a copy."""

    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    stream: int  # work that is added to this stream sees the array's contents
    owner: object  # keeps the memory alive
    share_with_stream: Callable[[int], None] | None = None  # makes another stream wait for the contents
    is_device_checked: bool = True  # the CUDA array interface does not name the GPU

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def reshape(self, shape: Sequence[int]) -> "DeviceArray":
        """Return a view of `shape`, in which one size may be -1. Raises InputError if the element count differs."""
        try:
            resolved = np.broadcast_to(False, math.prod(self.shape)).reshape(shape).shape
        except ValueError as error:
            raise InputError(f"cannot reshape a device array of {list(self.shape)} to {list(shape)}") from error
        return replace(self, shape=resolved)

    def view(self, dtype: DTypeLike) -> "DeviceArray":
        """Return the same bytes as `dtype`. Raises InputError if its item size differs."""
        if np.dtype(dtype).itemsize != self.dtype.itemsize:
            raise InputError(f"cannot view a {self.dtype} device array as {np.dtype(dtype)}: the item sizes differ")
        return replace(self, dtype=np.dtype(dtype))

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "data": (self.address, False),
            "shape": self.shape,
            "typestr": self.dtype.str,
            "strides": None,
            "stream": self.stream,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return CUDA_DEVICE_TYPE, DEVICE_INDEX

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError("a DeviceArray is exported without a copy, on its own GPU")
        stream = stream or DEFAULT_STREAM
        if stream not in (_NO_SYNCHRONIZATION, self.stream):
            if self.share_with_stream is None:
                raise BufferError(f"this DeviceArray is a view that is valid on stream {self.stream}, not {stream}")
            self.share_with_stream(stream)
        return make_capsule(TensorLayout(self.address, self.shape, self.dtype, None), DEVICE_INDEX, self.owner)


def is_device_array(array: Any) -> bool:
    """Whether `array` is in CUDA memory, according to DLPack or the CUDA array interface."""
    if hasattr(array, "__dlpack_device__"):
        return array.__dlpack_device__()[0] in (CUDA_DEVICE_TYPE, CUDA_MANAGED_DEVICE_TYPE)
    return hasattr(array, "__cuda_array_interface__")


def get_caller_stream(array: Any) -> int:
    """Return the handle of the CUDA stream on which the caller is working with `array`.

    That is the current stream for a PyTorch or CuPy array, or else the stream that the array interface names, or else
    the default stream. Neither library is imported.
    """
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and isinstance(array, torch.Tensor):
        stream = torch.cuda.current_stream(array.device).cuda_stream
    elif cupy and isinstance(array, cupy.ndarray):
        stream = cupy.cuda.get_current_stream().ptr
    else:
        stream = getattr(array, "__cuda_array_interface__", {}).get("stream")
    return int(stream or DEFAULT_STREAM)


def as_device_array(array: Any, stream: int) -> DeviceArray:
    """Wrap another library's CUDA array, without a copy, for use on `stream`.

    Raises:
        InputError: `array` is not in CUDA memory, is not C-contiguous, or is on another GPU.
    """
    if isinstance(array, DeviceArray):
        return array
    if not is_device_array(array):
        raise InputError(
            f"a CUDA array is expected, but this {type(array).__name__} is on the host: move it to the GPU"
        )
    stream, has_dlpack = stream or DEFAULT_STREAM, hasattr(array, "__dlpack__")
    if has_dlpack:
        check_device_index(array.__dlpack_device__()[1])
        try:
            owner = array.__dlpack__(stream=stream)  # the producer makes `stream` wait for its pending work
        except BufferError as error:
            raise InputError(f"the device array cannot be shared through DLPack: {error}") from error
        layout = read_capsule(owner)
    else:
        owner, interface = array, array.__cuda_array_interface__
        if interface.get("mask") is not None:
            raise InputError("the device array is a masked array: pass its data")
        dtype = np.dtype(interface["typestr"])
        layout = TensorLayout(interface["data"][0], tuple(interface["shape"]), dtype, interface.get("strides"))
        stream = interface.get("stream") or stream
    _check_contiguous(layout)
    return DeviceArray(layout.address, layout.shape, layout.dtype, stream, owner, is_device_checked=has_dlpack)


def check_device_index(index: int) -> None:
    """Raise InputError unless `index` is the GPU that the backends run on."""
    if index != DEVICE_INDEX:
        raise InputError(
            f"the device array is on GPU {index}, but the model is on GPU {DEVICE_INDEX}: "
            "move the array, or select the GPU with CUDA_VISIBLE_DEVICES"
        )


def _check_contiguous(layout: TensorLayout) -> None:
    expected = layout.dtype.itemsize
    for size, stride in zip(reversed(layout.shape), reversed(layout.strides or ()), strict=False):
        if size > 1 and stride != expected:
            raise InputError(
                f"the device array of shape {list(layout.shape)} has byte strides {list(layout.strides or ())}, "
                "but must be C-contiguous: call .contiguous() or cupy.ascontiguousarray on it"
            )
        expected *= size
