"""The hardware and versions that a measurement depends on."""

import os
import platform
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from inpaintrt.backends.cuda.bindings import CudaBindingsDevice
from inpaintrt.errors import BackendUnavailableError

_PACKAGES = (
    "inpaintrt", "numpy", "opencv-python-headless", "onnxruntime", "onnxruntime-gpu",
    "tensorrt", "tensorrt-rtx", "cuda-bindings", "pycuda", "torch",
)  # fmt: skip


@contextmanager
def _open_gpu() -> Iterator[CudaBindingsDevice | None]:
    try:
        device = CudaBindingsDevice()
    except BackendUnavailableError:
        yield None
    else:
        with closing(device):
            yield device


def get_gpu_megabytes_used() -> float | None:
    """Return the memory that all processes use on the GPU, or None without one."""
    with _open_gpu() as device:
        if device is None:
            return None
        with device.activate():
            return device.get_used_bytes() / 1e6


def _describe_cpu() -> str:
    with suppress(OSError):
        if name := re.search(r"^model name\s*:\s*(.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return name[1]
    return platform.processor() or platform.machine()


def _read_jetson_power_mode() -> str | None:
    if not shutil.which("nvpmodel"):
        return None
    output = subprocess.run(["nvpmodel", "-q"], capture_output=True, text=True, timeout=10).stdout
    mode = re.search(r"Power Mode:\s*(.+)", output)
    return mode[1].strip() if mode else "unknown"


def describe_machine() -> dict[str, str]:
    """Return the CPU, the GPU, the system and the version of each relevant package that is installed."""
    with _open_gpu() as device:
        gpu = f"{device.name} ({device.capability})" if device else "none found"
    description = {"cpu": f"{_describe_cpu()}, {os.cpu_count()} cores", "gpu": gpu}
    if mode := _read_jetson_power_mode():
        description["power mode"] = mode
    description |= {"system": f"{platform.system()} {platform.machine()}", "python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            description[package] = version(package)
    return description
