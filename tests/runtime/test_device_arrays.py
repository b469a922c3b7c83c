"""Device arrays against the CUDA double, whose streams advance only as far as events and synchronization force them."""

import ctypes
import gc
import weakref
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from inpaintrt import Inpainter, InputError, VideoInpainter
from inpaintrt.backends.cuda.pool import MAX_IDLE_BLOCKS
from inpaintrt.backends.device_array import DeviceArray, as_device_array, get_caller_stream, is_device_array
from inpaintrt.backends.dlpack import read_capsule
from inpaintrt.backends.registry import open_session
from tests.runtime.graphs import make_frame_graph

CALLER, OTHER = 11, 12  # stream handles
SHAPE = (1, 4, 6)


class DlpackProducer:
    """NumPy's capsule of host memory, which stands in for device memory."""

    def __init__(self, array, device_index=0):
        self.array, self.device_index, self.streams = array, device_index, []

    def __dlpack_device__(self):
        return 2, self.device_index

    def __dlpack__(self, *, stream):
        self.streams.append(stream)
        return self.array.__dlpack__()


def make_interface_producer(array, stream=None):
    return SimpleNamespace(__cuda_array_interface__=array.__array_interface__ | {"stream": stream})


@pytest.fixture
def gpu(install_fake_gpu):
    gpu = install_fake_gpu()
    gpu.streams |= {CALLER: [], OTHER: []}
    gpu.contexts.append("the caller's context")
    gpu.image, gpu.mask = (gpu.view(gpu.allocate(24 * n, "device"), 24 * n).reshape(*SHAPE, n) for n in (3, 1))
    gpu.mask[:] = 1
    yield gpu
    gc.collect()
    del gpu.streams[CALLER], gpu.streams[OTHER], gpu.memory[gpu.image.ctypes.data], gpu.memory[gpu.mask.ctypes.data]
    gpu.contexts.pop()


@pytest.fixture
def session(gpu):
    with closing(open_session(make_frame_graph(6, 4), "tensorrt")) as session:
        yield session


def enqueue_frame(gpu, session, value, stream=CALLER, producer=None):
    """Write `value` to the image on the producer's stream, and run the graph, which gives `value - 1`."""
    gpu.enqueue(producer or stream, lambda: gpu.image.fill(value))
    inputs = {"image": make_interface_producer(gpu.image, producer), "mask": DlpackProducer(gpu.mask)}
    return session.run_on_device({name: as_device_array(x, stream) for name, x in inputs.items()}, stream)["output"]


def read_values(gpu, address, stream=CALLER):
    gpu.drain(stream)
    return set(gpu.view(address, 72).tolist())


@pytest.mark.parametrize("wrap", [DlpackProducer, make_interface_producer])
def test_both_protocols_give_the_layout_and_reject_strides(wrap):
    array = np.zeros((4, 6, 2), bool)[1:]
    wrapped = as_device_array(wrap(array), CALLER)
    assert is_device_array(wrap(array)) and is_device_array(wrapped) and not is_device_array(array)
    assert (wrapped.address, wrapped.shape, wrapped.dtype) == (array.ctypes.data, (3, 6, 2), bool)
    view = wrapped.reshape((1, -1, 2)).view(np.uint8)
    assert (view.address, view.shape, view.dtype) == (array.ctypes.data, (1, 18, 2), np.uint8)
    assert as_device_array(wrap(array[:, None]), CALLER).shape == (3, 1, 6, 2)
    for strided in (array[:, ::2], array.T, array[..., ::-1]):
        with pytest.raises(InputError, match="must be C-contiguous"):
            as_device_array(wrap(strided), CALLER)
    with pytest.raises(InputError, match="cannot reshape"):
        wrapped.reshape((5, 5))
    with pytest.raises(InputError, match="item sizes differ"):
        wrapped.view(np.float32)


def test_streams_are_negotiated_with_the_producer():
    producer = DlpackProducer(array := np.zeros(3, np.float32))
    assert as_device_array(producer, 0).dtype == np.float32 and as_device_array(producer, CALLER).stream == CALLER
    assert producer.streams == [1, CALLER]  # DLPack forbids 0
    assert get_caller_stream(make_interface_producer(array, OTHER)) == OTHER
    assert get_caller_stream(make_interface_producer(array)) == get_caller_stream(producer) == 1


def test_a_capsule_is_on_cuda_and_keeps_its_memory_alive():
    owner = np.zeros((2, 3), np.float32)
    is_alive = weakref.finalize(owner, lambda: None)
    capsule = DeviceArray(owner.ctypes.data, (2, 3), owner.dtype, CALLER, owner).__dlpack__(stream=CALLER)
    assert read_capsule(capsule)[:3] == (owner.ctypes.data, (2, 3), np.float32)
    get_pointer = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_int32), ctypes.py_object, ctypes.c_char_p)
    assert get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")[2:4] == [2, 0]
    del owner
    assert is_alive.alive
    del capsule
    assert not is_alive.alive


def test_results_are_ordered_on_the_callers_stream_and_outlive_the_session(gpu, session):
    results = [enqueue_frame(gpu, session, value) for value in (10, 20, 30)]
    assert not [call for call in gpu.calls if "Synchronize" in call or "HtoD" in call or "DtoH" in call]
    assert gpu.calls.count("cuGraphLaunch") == 2
    assert results[0].__cuda_array_interface__["stream"] == CALLER
    assert [read_values(gpu, result.address) for result in results] == [{9}, {19}, {29}]
    session.close()
    assert read_values(gpu, results[0].address) == {9}


def test_a_steady_loop_neither_allocates_nor_synchronizes(gpu, session):
    for value in range(1, 10):
        if value == 3:
            gpu.calls.clear()
        result = enqueue_frame(gpu, session, value)
    assert not [call for call in gpu.calls if "Synchronize" in call or "Alloc" in call or "Create" in call]
    assert read_values(gpu, result.address) == {8}


def test_a_producer_on_another_stream_is_awaited_and_cannot_overwrite_the_input(gpu, session):
    result = enqueue_frame(gpu, session, 10, producer=OTHER)
    gpu.enqueue(OTHER, lambda: gpu.image.fill(99))
    gpu.drain(OTHER)
    assert read_values(gpu, result.address) == {9}
    assert read_values(gpu, enqueue_frame(gpu, session, 20, producer=OTHER).address) == {19}


def test_a_result_that_another_stream_may_still_read_is_not_overwritten(gpu, session):
    address = read_capsule(enqueue_frame(gpu, session, 10).__dlpack__(stream=OTHER)).address
    assert read_values(gpu, address, OTHER) == {9}
    assert read_values(gpu, enqueue_frame(gpu, session, 20).address) == {19}
    assert read_values(gpu, address, OTHER) == {9}

    allocation_count = len(gpu.memory)
    for _ in range(3 * MAX_IDLE_BLOCKS):
        enqueue_frame(gpu, session, 30).__dlpack__(stream=OTHER)
    assert len(gpu.memory) <= allocation_count + MAX_IDLE_BLOCKS


def test_arrays_on_another_gpu_or_on_the_host_are_rejected(gpu, session):
    with pytest.raises(InputError, match="on GPU 1, but the model is on GPU 0"):
        as_device_array(DlpackProducer(gpu.image, 1), CALLER)
    with pytest.raises(InputError, match="ndarray is on the host"):
        as_device_array(gpu.image, CALLER)
    gpu.pointer_device_index = 2
    with pytest.raises(InputError, match="on GPU 2"):
        enqueue_frame(gpu, session, 10)
    gpu.drain(CALLER)


@pytest.mark.parametrize(
    ("backend", "memory", "cause"),
    [
        ("cpu", "cuda-bindings", "runs on the CPU"),
        ("opencv", "cuda-bindings", "runs on the CPU"),
        ("tensorrt", "pycuda", "pycuda"),
    ],
)
def test_backends_without_device_input_say_so(gpu, backend, memory, cause):
    with closing(open_session(make_frame_graph(6, 4), backend, memory)) as session:
        with pytest.raises(InputError, match=cause):
            enqueue_frame(gpu, session, 10)
        gpu.drain(CALLER)


def test_video_keeps_its_frames_and_its_state_on_the_device(gpu):
    image, mask = DlpackProducer(gpu.image[0]), DlpackProducer(gpu.mask[0])
    gpu.image[:], gpu.mask[:] = 70, 0
    gpu.image[0, 1, 1] = 73  # only an earlier frame can show this
    with VideoInpainter("scene-edge", "tensorrt") as video:
        assert read_values(gpu, video(make_interface_producer(gpu.image[0], CALLER), mask).address) == {70, 73}
        gpu.image[0, 1, 1], gpu.mask[0, 1, 1] = 0, 1
        gpu.calls.clear()
        result = video(make_interface_producer(gpu.image[0], CALLER), mask)
        assert gpu.streams[CALLER], "the call waited for the GPU"
        assert not [call for call in gpu.calls if "HtoD" in call or "DtoH" in call]
        assert read_values(gpu, result.address) == {70, 73}
        with pytest.raises(InputError, match="takes no"):
            video(image, mask, grow=1)


def test_the_inpainter_fills_device_frames_on_the_callers_stream(gpu):
    gpu.mask[0, :, :4] = 0
    gpu.enqueue(CALLER, lambda: gpu.image.__setitem__(..., np.where(gpu.mask, 9, 70)))
    image, mask = make_interface_producer(gpu.image[0], CALLER), DlpackProducer(gpu.mask[0, ..., 0].view(bool))
    with Inpainter("scene", "tensorrt") as inpaint:
        result = inpaint(image, mask)
        assert (result.shape, result.stream) == ((4, 6, 3), CALLER)
        assert gpu.streams[CALLER], "the call waited for the GPU"
        assert read_values(gpu, result.address) == {70}
        with pytest.raises(InputError, match="takes no"):
            inpaint(image, mask, grow=1)
        with pytest.raises(InputError, match="mask on the GPU must be"):
            inpaint(image, DlpackProducer(gpu.mask[0, :2]))
        with pytest.raises(InputError, match="uint8 RGB"):
            inpaint(mask, mask)
        with pytest.raises(InputError, match="one device"):
            inpaint(np.zeros((4, 6, 3), np.uint8), mask)
    with pytest.raises(InputError, match="closed"):
        inpaint(image, mask)
    with pytest.raises(InputError, match="runs on the CPU"):
        Inpainter("scene", "cpu")(image, mask)
