"""The installed TensorRT package, and its log."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from inpaintrt.errors import BackendUnavailableError, format_install_hint

_PACKAGES = ("tensorrt", "tensorrt_rtx")
_message_lists: list[list[str]] = []


def find_installed_package() -> str:
    """Return TensorRT's module name without importing it. Raises BackendUnavailableError if there is none."""
    for package in _PACKAGES:
        if find_spec(package):
            return package
    raise BackendUnavailableError(
        f"TensorRT is not installed: {format_install_hint('tensorrt')}, or .[rtx] for TensorRT-RTX; "
        "on a Jetson, make the environment with --system-site-packages"
    )


def load_tensorrt() -> Any:
    """Import TensorRT, or else TensorRT-RTX. Raises BackendUnavailableError if it is missing, broken or too old."""
    package = find_installed_package()
    try:
        trt = import_module(package)
    except (ImportError, OSError) as error:
        raise BackendUnavailableError(f"{package} does not import ({error}): reinstall it") from error
    if package == "tensorrt" and tuple(map(int, trt.__version__.split(".")[:2])) < (10, 3):
        raise BackendUnavailableError(f"TensorRT {trt.__version__} is too old: install 10.3 or newer")
    return trt


def is_rtx(trt: Any) -> bool:
    return bool(trt.__name__ == "tensorrt_rtx")


def list_rtx_targets(trt: Any) -> dict[str, Any]:
    """Return the compute capabilities that TensorRT-RTX supports, by names such as "sm86"."""
    return {name.lower(): value for name, value in trt.ComputeCapability.__members__.items() if name[:2] == "SM"}


def check_gpu_supported(name: str, capability: str) -> None:
    """Raise BackendUnavailableError if TensorRT-RTX would build a plan for this GPU, and then fail to load it."""
    if is_rtx(trt := load_tensorrt()) and capability not in (targets := list_rtx_targets(trt)):
        raise BackendUnavailableError(
            f"{get_version(trt)} runs on {', '.join(targets)}, and {name} is {capability}: "
            f"{format_install_hint('tensorrt')}, or .[gpu] for the cuda backend"
        )


def get_version(trt: Any) -> str:
    return f"{'TensorRT-RTX' if is_rtx(trt) else 'TensorRT'} {trt.__version__}"


@cache
def get_logger(trt: Any) -> Any:
    """Return the process's one logger, since TensorRT keeps the first that it is given."""

    class Logger(trt.ILogger):
        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.Severity.WARNING):
                for messages in _message_lists:
                    messages.append(" ".join(message.split()))

    return Logger()


@contextmanager
def capture_log_messages() -> Iterator[list[str]]:
    """Collect TensorRT's warnings and errors, which are all that it gives for most failures."""
    messages: list[str] = []
    _message_lists.append(messages)
    try:
        yield messages
    finally:
        _message_lists[:] = [other for other in _message_lists if other is not messages]


def create_root_object(trt: Any, class_name: str) -> Any:
    """Create a `Builder` or a `Runtime`. Raises BackendUnavailableError if TensorRT cannot initialize CUDA."""
    with capture_log_messages() as messages:
        try:
            return getattr(trt, class_name)(get_logger(trt))
        except TypeError as error:  # how pybind11 reports that the C++ factory returned null
            raise BackendUnavailableError(
                f"{get_version(trt)} cannot start ({'; '.join(messages) or error}): "
                "update the NVIDIA driver, to 580 or newer for a CUDA 13 build"
            ) from error
