"""Interleaved timing of variants, each in its own process, so that a failure, crash or hang loses only its row."""

import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from multiprocessing import get_context
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from inpaintrt.arrays import Array
from inpaintrt.bench.timing import measure_milliseconds

# Returns a call that waits for the GPU, and a function that copies that call's result to the host.
Variant = Callable[[], tuple[Callable[[], Any], Callable[[Any], Array]]]
_WARM_UP_COUNT = 5


def _serve_variant(prepare: Variant, connection: Connection) -> None:
    try:
        start = time.perf_counter()
        call, to_host = prepare()
        results = [call() for _ in range(_WARM_UP_COUNT)]
        connection.send((time.perf_counter() - start, to_host(results.pop())))
        while call_count := connection.recv():
            call()  # takes the cost of switching the GPU to this process
            connection.send([measure_milliseconds(call) for _ in range(call_count)])
    except Exception as error:
        traceback.print_exc()
        connection.send(RuntimeError(f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"))


def _receive_reply(connection: Connection, deadline: float) -> Any:
    if not connection.poll(max(deadline - time.monotonic(), 0)):
        raise RuntimeError("timed out")
    try:
        reply = connection.recv()
    except EOFError:
        raise RuntimeError("the process crashed") from None
    if isinstance(reply, RuntimeError):
        raise reply
    return reply


def _compute_psnr(output: Array, expected: Array) -> float:
    """Over the whole image. It shows that the variants do the same work, and is no parity test."""
    return float(10 * np.log10(255**2 / max(np.square(output.astype(float).ravel() - expected.ravel()).mean(), 1e-5)))


def time_side_by_side(
    variants: Mapping[str, Variant],
    baseline: str,
    round_count: int = 5,
    calls_per_round: int = 40,
    timeout: float = 900,
) -> dict[str, dict[str, Any]]:
    """Return each variant's latency, or its error. All are prepared at once, within `timeout` seconds."""
    rows: dict[str, dict[str, Any]] = {name: {} for name in variants}
    context, connections, processes, outputs = get_context("spawn"), {}, {}, {}
    times: dict[str, list[float]] = {name: [] for name in variants}

    def drop_variant(name: str, error: Exception) -> None:
        rows[name]["error"] = str(error)
        processes[name].kill()
        del connections[name], times[name]

    with ExitStack() as stack:
        for name, prepare in variants.items():
            connections[name], child = context.Pipe()
            processes[name] = process = context.Process(target=_serve_variant, args=(prepare, child))
            process.start()
            child.close()
            stack.callback(process.join)
            stack.callback(process.kill)
        deadline = time.monotonic() + timeout
        for name, connection in list(connections.items()):
            try:
                rows[name]["set-up s"], outputs[name] = _receive_reply(connection, deadline)
            except RuntimeError as error:
                drop_variant(name, error)
        for _ in range(round_count):
            for name, connection in list(connections.items()):
                try:
                    connection.send(calls_per_round)
                    times[name] += _receive_reply(connection, time.monotonic() + timeout)
                except (OSError, RuntimeError) as error:
                    drop_variant(name, error)

    for name, samples in times.items():
        rows[name]["p50 ms"], rows[name]["p95 ms"] = np.percentile(samples, (50, 95)).tolist()
        if baseline in times:
            rows[name]["speed-up"] = float(np.median(times[baseline])) / rows[name]["p50 ms"]
            rows[name]["PSNR to baseline"] = _compute_psnr(outputs[name], outputs[baseline])
    return rows
