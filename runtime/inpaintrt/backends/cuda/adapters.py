"""Choosing a memory adapter by name."""

from inpaintrt.backends.cuda.bindings import CudaBindingsDevice
from inpaintrt.backends.cuda.device import Device
from inpaintrt.backends.cuda.pycuda import PycudaDevice
from inpaintrt.errors import InputError


def open_device(memory: str = "cuda-bindings") -> Device:
    """Open the GPU through the adapter that `memory` names.

    Raises:
        InputError: `memory` is neither "cuda-bindings" nor "pycuda".
        BackendUnavailableError: The adapter's package, the driver or a GPU is missing.
    """
    if memory == "cuda-bindings":
        return CudaBindingsDevice()
    if memory == "pycuda":
        return PycudaDevice()
    raise InputError(f"memory must be 'cuda-bindings' or 'pycuda', not {memory!r}")
