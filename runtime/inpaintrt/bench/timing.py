"""Timing calls that return only when their result is on the host."""

import threading
import time
from collections.abc import Callable

import psutil


def measure_milliseconds(call: Callable[[], object]) -> float:
    """Return the wall-clock time of one `call`."""
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1000


def measure_peak_megabytes(call: Callable[[], object]) -> float:
    """Return the process's largest resident size during `call`, sampled every millisecond."""
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def record_sizes() -> None:
        while not done.wait(0.001):
            sizes.append(process.memory_info().rss)

    sampler = threading.Thread(target=record_sizes)
    sampler.start()
    try:
        call()
    finally:
        done.set()
        sampler.join()
    return max(*sizes, process.memory_info().rss) / 1e6
