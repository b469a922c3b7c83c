import gc
import logging
import sys

import pytest

from tests.runtime.fake_cuda import FakeGpu, make_fake_driver, make_fake_pycuda
from tests.runtime.fake_tensorrt import VERSIONS, make_fake_tensorrt


@pytest.fixture
def install_fake_gpu(monkeypatch):
    """A function that installs the doubles of CUDA and of a TensorRT version. Leaked resources fail the test."""
    gpu = FakeGpu()
    monkeypatch.setattr("inpaintrt.backends.cuda.device.is_driver_present", lambda: True)
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", make_fake_driver(gpu))
    monkeypatch.setitem(sys.modules, "pycuda.driver", make_fake_pycuda(gpu))

    def install(version="10.3"):
        monkeypatch.setitem(sys.modules, "tensorrt", None)
        monkeypatch.setitem(sys.modules, VERSIONS[version], make_fake_tensorrt(version, gpu))
        return gpu

    yield install
    gc.collect()
    assert not gpu.has_live_resources


@pytest.fixture
def logged_warnings(monkeypatch):
    """The messages that the library logs at level WARNING or above."""
    messages, handler = [], logging.Handler(logging.WARNING)
    handler.emit = lambda record: messages.append(record.getMessage())
    monkeypatch.setattr(logging.getLogger("inpaintrt"), "handlers", [handler])
    return messages
