"""The GPU benchmark's harness, on variants that need no GPU."""

import os
import time
from functools import partial

import numpy as np

from benchmarks.gpu.harness import time_side_by_side


def prepare_sleep(seconds, level):
    return partial(time.sleep, seconds), lambda _: np.full(4, level)


def test_a_variant_that_fails_or_crashes_loses_only_its_own_row():
    variants = {
        "raises": partial(int, "x"),
        "slow": partial(prepare_sleep, 0.2, 0),
        "crashes": partial(os._exit, 1),
        "fast": partial(prepare_sleep, 0.001, 255),
    }
    rows = time_side_by_side(variants, "slow", round_count=1, calls_per_round=3)
    assert rows["raises"]["error"].startswith("ValueError") and rows["crashes"] == {"error": "the process crashed"}
    assert rows["slow"]["p50 ms"] >= 200 and rows["fast"]["speed-up"] > 2 and rows["fast"]["PSNR to baseline"] == 0


def test_a_variant_that_hangs_is_stopped():
    assert time_side_by_side({"hangs": partial(time.sleep, 600)}, "hangs", timeout=0.1) == {
        "hangs": {"error": "timed out"}
    }
