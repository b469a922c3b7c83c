"""Strict doubles of the CUDA driver and of pycuda. Work is asynchronous, and misuse fails the test."""

import ctypes
import itertools
import threading
from types import SimpleNamespace

import numpy as np
from cuda.bindings import driver as real_driver

OK = real_driver.CUresult.CUDA_SUCCESS


class Dependency:
    """Runs another stream's queue up to an event's marker. Nothing else makes one stream advance another."""

    def __init__(self, queue, marker):
        self.queue, self.marker = queue, marker

    def __call__(self):
        while self.marker in self.queue:
            self.queue.pop(0)()


class FakeGpu:
    def __init__(self):
        self.name, self.failing, self.calls = "Fake GPU", set(), []
        self.memory, self.graphs, self.streams, self.retained = {}, {}, {}, 0
        self.events, self.capability, self.pointer_device_index = {}, (8, 6), 0
        self.recording, self._handles, self._thread = None, itertools.count(100), threading.local()

    @property
    def contexts(self):
        return self._thread.__dict__.setdefault("stack", [])

    @property
    def has_live_resources(self):
        return bool(self.memory or self.graphs or self.streams or self.events or self.retained or self.contexts)

    def allocate(self, size, kind):
        assert self.contexts and size > 0
        block = np.full(size, 0xAB, np.uint8)
        self.memory[block.ctypes.data] = block, kind
        return block.ctypes.data

    def free(self, address, kind):
        assert self.contexts
        assert all(isinstance(work, Dependency) for queue in self.streams.values() for work in queue)
        assert self.memory.pop(address)[1] == kind

    def view(self, address, size, kind="device"):
        block, actual = self.memory[address]
        assert actual == kind and size <= block.size
        return block[:size]

    def enqueue(self, stream, work):
        assert self.contexts
        (self.streams[stream] if self.recording is None else self.recording).append(work)

    def copy(self, device, host, size, stream, upload):
        def work():
            self.view(device, size), self.view(host, size, "pinned")
            ctypes.memmove(*((device, host) if upload else (host, device)), size)

        self.enqueue(stream, work)

    def create_handle(self, table, value):
        assert self.contexts
        table[handle := next(self._handles)] = value
        return handle

    def drain(self, stream):
        assert self.contexts and self.recording is None
        while self.streams[stream]:
            self.streams[stream].pop(0)()

    def record_event(self, event, stream):
        assert self.contexts and self.recording is None and event in self.events
        queue = self.streams[stream]
        self.events[event] = Dependency(queue, marker := Dependency([], None))
        queue.append(marker)


def make_fake_driver(gpu):
    """`cuda.bindings.driver`, with the real enums."""

    def end_capture(stream):
        work, gpu.recording = gpu.recording, None
        return gpu.create_handle(gpu.graphs, work)

    def retain(change):
        gpu.retained += change
        return "context"

    def copy_on_device(target, source, size, stream):
        gpu.enqueue(stream, lambda: np.copyto(gpu.view(target, size), gpu.view(source, size)))

    functions = {
        "cuMemcpyDtoDAsync": copy_on_device,
        "cuEventCreate": lambda flags: gpu.create_handle(gpu.events, None),
        "cuEventDestroy": lambda event: gpu.events.pop(event),
        "cuEventRecord": gpu.record_event,
        "cuStreamWaitEvent": lambda stream, event, flags: gpu.enqueue(stream, gpu.events[event]),
        "cuCtxSynchronize": lambda: [gpu.drain(stream) for stream in gpu.streams],
        "cuPointerGetAttribute": lambda attribute, address: gpu.pointer_device_index,
        "cuInit": lambda flags: None,
        "cuDeviceGet": lambda ordinal: 0,
        "cuDeviceGetName": lambda length, device: gpu.name.encode().ljust(length, b"\0"),
        "cuDeviceGetAttribute": lambda attribute, device: gpu.capability["MINOR" in attribute.name],
        "cuDevicePrimaryCtxRetain": lambda device: retain(1),
        "cuDevicePrimaryCtxRelease": lambda device: retain(-1),
        "cuCtxPushCurrent": lambda context: gpu.contexts.append(context),
        "cuCtxPopCurrent": lambda: gpu.contexts.pop(),
        "cuStreamCreate": lambda flags: gpu.create_handle(gpu.streams, []),
        "cuStreamDestroy": lambda stream: gpu.streams.pop(stream),
        "cuStreamSynchronize": gpu.drain,
        "cuMemGetInfo": lambda: (3 << 30, 4 << 30),
        "cuMemAlloc": lambda size: gpu.allocate(size, "device"),
        "cuMemAllocHost": lambda size: gpu.allocate(size, "pinned"),
        "cuMemFree": lambda address: gpu.free(address, "device"),
        "cuMemFreeHost": lambda address: gpu.free(address, "pinned"),
        "cuMemcpyHtoDAsync": lambda device, host, size, stream: gpu.copy(device, host, size, stream, True),
        "cuMemcpyDtoHAsync": lambda host, device, size, stream: gpu.copy(device, host, size, stream, False),
        "cuStreamBeginCapture": lambda stream, mode: setattr(gpu, "recording", []),
        "cuStreamEndCapture": end_capture,
        "cuGraphInstantiate": lambda graph, flags: gpu.create_handle(gpu.graphs, gpu.graphs[graph]),
        "cuGraphDestroy": lambda graph: gpu.graphs.pop(graph),
        "cuGraphExecDestroy": lambda graph: gpu.graphs.pop(graph),
        "cuGraphLaunch": lambda graph, stream: gpu.streams[stream].extend(gpu.graphs[graph]),
    }

    def wrap_with_status(name):
        assert hasattr(real_driver, name)

        def call(*arguments):
            gpu.calls.append(name)
            return (
                (real_driver.CUresult.CUDA_ERROR_UNKNOWN, None)
                if name in gpu.failing
                else (OK, functions[name](*arguments))
            )

        return call

    enum_names = "result", "device_attribute", "stream_flags", "streamCaptureMode", "event_flags", "pointer_attribute"
    enums = {f"CU{name}": getattr(real_driver, f"CU{name}") for name in enum_names}
    return SimpleNamespace(**enums, **{name: wrap_with_status(name) for name in functions})


def make_fake_pycuda(gpu):
    """`pycuda.driver`, with a context that the application has made current on this thread only."""

    class Allocation:
        def __init__(self, size, kind="device"):
            self.address, self.kind = gpu.allocate(size, kind), kind
            self.__array_interface__ = gpu.memory[self.address][0].__array_interface__

        def __int__(self):
            return self.address

        def free(self):
            gpu.free(self.address, self.kind)

    class Stream:
        def __init__(self):
            assert gpu.contexts
            gpu.streams[id(self)], self.handle = [], id(self)

        def synchronize(self):
            gpu.drain(self.handle)

        def __del__(self):
            del gpu.streams[self.handle]

    owner = threading.get_ident()
    device = SimpleNamespace(name=lambda: gpu.name, compute_capability=lambda: (8, 6))
    context = SimpleNamespace(
        get_device=lambda: device, push=lambda: gpu.contexts.append(1), pop=lambda: gpu.contexts.pop()
    )
    return SimpleNamespace(
        Context=SimpleNamespace(get_current=lambda: context if threading.get_ident() == owner else None),
        Stream=Stream,
        mem_alloc=Allocation,
        pagelocked_empty=lambda size, dtype: np.asarray(Allocation(size, "pinned")),
        memcpy_htod_async=lambda device, host, stream: gpu.copy(
            device, host.ctypes.data, host.nbytes, stream.handle, True
        ),
        memcpy_dtoh_async=lambda host, device, stream: gpu.copy(
            device, host.ctypes.data, host.nbytes, stream.handle, False
        ),
    )
