"""Device memory for results, recycled in stream order so that a call neither allocates nor synchronizes."""

import weakref
from collections import deque
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from inpaintrt.backends.cuda.bindings import CudaBindingsDevice
from inpaintrt.backends.device_array import DeviceArray

MAX_IDLE_BLOCKS = 16


class _Block:
    def __init__(self, device: CudaBindingsDevice, size: int) -> None:
        self.size = size
        self.streams: set[int] = set()  # on which work that reads the block may be pending
        with ExitStack() as resources:
            self.address = device.allocate(size, resources)
            self.written_event = device.create_event(resources)
            self.resources = resources.pop_all()


class _Lease:
    """Holds a block until the last array or DLPack capsule that refers to it is gone."""

    def __init__(self, pool: "ResultPool", block: _Block) -> None:
        self._pool, self._block = pool, block

    def share_with_stream(self, stream: int) -> None:
        with self._pool.device.activate():
            self._pool.device.wait_for_event(self._block.written_event, stream)
        self._block.streams.add(stream)

    def __del__(self) -> None:
        self._pool.idle_blocks.append(self._block)  # no CUDA call, since this runs on any thread at any time


def _free_blocks(device: CudaBindingsDevice, blocks: deque[_Block]) -> None:
    # Blocks released after the synchronization starts may have work that it does not cover.
    released = [blocks.popleft() for _ in range(len(blocks))]
    device.synchronize_all_streams()
    for block in released:
        block.resources.close()


def _close_pool(device: CudaBindingsDevice, blocks: deque[_Block]) -> None:
    with closing(device), device.activate():
        _free_blocks(device, blocks)


class ResultPool:
    """Outlives its session for as long as any result does, so it holds the GPU's context itself."""

    def __init__(self) -> None:
        self.device = CudaBindingsDevice()
        self.idle_blocks: deque[_Block] = deque()
        weakref.finalize(self, _close_pool, self.device, self.idle_blocks).atexit = False

    def copy_result(
        self, device: CudaBindingsDevice, address: int, shape: tuple[int, ...], dtype: np.dtype[Any], stream: int
    ) -> DeviceArray:
        """Enqueue a copy of `address` on `device.stream`, which must already wait for the caller's `stream`."""
        size = dtype.itemsize * int(np.prod(shape))
        block = self._acquire_block(size, stream)
        lease = _Lease(self, block)
        device.copy_on_device(block.address, address, size)
        device.record_event(block.written_event, device.stream)
        device.wait_for_event(block.written_event, stream)
        return DeviceArray(block.address, shape, dtype, stream, lease, lease.share_with_stream)

    def _acquire_block(self, size: int, stream: int) -> _Block:
        """A block that only `stream` has used is safe to overwrite in that stream's order."""
        for _ in range(len(self.idle_blocks)):
            block = self.idle_blocks.popleft()
            if block.size == size and block.streams == {stream}:
                return block
            self.idle_blocks.append(block)
        if len(self.idle_blocks) >= MAX_IDLE_BLOCKS:
            _free_blocks(self.device, self.idle_blocks)
        block = _Block(self.device, size)
        block.streams.add(stream)
        return block
