"""Reading and making DLPack capsules."""

import ctypes
from typing import Any, NamedTuple

import numpy as np

from inpaintrt.errors import InputError

CUDA_DEVICE_TYPE = 2  # kDLCUDA
CUDA_MANAGED_DEVICE_TYPE = 13  # kDLCUDAManaged
_KIND_BY_TYPE_CODE = {0: "i", 1: "u", 2: "f", 6: "b"}

_get_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class TensorLayout(NamedTuple):
    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    strides: tuple[int, ...] | None  # in bytes; None means C-contiguous


class _MemoryView:
    """Presents an address to NumPy, and keeps its owner alive."""

    def __init__(self, layout: TensorLayout, owner: object) -> None:
        self.owner = owner
        data = layout.address, False
        self.__array_interface__ = {"version": 3, "data": data, "shape": layout.shape, "typestr": layout.dtype.str}


def _get_tensor(capsule: object) -> _DLTensor:
    return _DLTensor.from_address(_get_capsule_pointer(capsule, b"dltensor"))


def read_capsule(capsule: object) -> TensorLayout:
    """Return the tensor layout. The capsule is not consumed, so it keeps the memory alive.

    Raises:
        InputError: NumPy has no such dtype.
    """
    tensor = _get_tensor(capsule)
    if tensor.type_code not in _KIND_BY_TYPE_CODE or tensor.lanes != 1 or tensor.bits % 8:
        raise InputError(f"the device array has DLPack type code {tensor.type_code}: convert it to uint8")
    dtype = np.dtype(f"{_KIND_BY_TYPE_CODE[tensor.type_code]}{tensor.bits // 8}")
    strides = tuple(step * dtype.itemsize for step in tensor.strides[: tensor.ndim]) if tensor.strides else None
    address = (tensor.data or 0) + tensor.byte_offset
    return TensorLayout(address, tuple(tensor.shape[: tensor.ndim]), dtype, strides)


def make_capsule(layout: TensorLayout, device_index: int, owner: object) -> object:
    """Return a capsule of contiguous CUDA memory that keeps `owner` alive until its consumer releases it."""
    # NumPy never reads the address. Its deleter, unlike a ctypes callback, is safe during interpreter shutdown.
    capsule = np.asarray(_MemoryView(layout, owner)).__dlpack__()
    tensor = _get_tensor(capsule)
    tensor.device_type, tensor.device_id = CUDA_DEVICE_TYPE, device_index
    return capsule
