"""Finding the few nodes that cost most accuracy in a lower precision."""

import heapq
from collections.abc import Callable, Sequence

_MAX_SPLIT_COUNT = 64  # each costs two runs of the graph


def select_sensitive_nodes(
    candidates: Sequence[str], measure_error: Callable[[Sequence[str]], float], max_error: float
) -> list[str]:
    """Return the candidates to leave in FP32 so that lowering the others has an error of at most `max_error`.

    `measure_error` lowers the named nodes only. The run of consecutive candidates with the largest error of its own
    is halved until it is one node, so a sensitive node among n is found in about 2 log n measurements.
    """
    sensitive: list[str] = []
    error, split_count = measure_error(candidates), 0
    runs = [(-error, 0, len(candidates))]
    while error > max_error and runs:
        _, start, stop = heapq.heappop(runs)
        if stop - start > 1 and split_count < _MAX_SPLIT_COUNT:
            middle, split_count = (start + stop) // 2, split_count + 1
            for first, last in ((start, middle), (middle, stop)):
                heapq.heappush(runs, (-measure_error(candidates[first:last]), first, last))
        else:
            sensitive += candidates[start:stop]
            error = measure_error([name for name in candidates if name not in sensitive])
    return sensitive
