"""Collecting each method's scores and latency over many photos."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from inpaintrt.arrays import Array
from inpaintrt_train.evaluation.distribution import compute_fid, compute_kid, extract_features
from inpaintrt_train.evaluation.metrics import Scores, average_scores, score_fills

BASELINE_METHOD = "telea"


class TimedFill(NamedTuple):
    image: Array
    milliseconds: float


def time_fill(fill: Callable[..., Array], *arguments: Any, **options: Any) -> TimedFill:
    start = time.perf_counter()
    image = fill(*arguments, **options)
    return TimedFill(image, (time.perf_counter() - start) * 1000)


class _Record(NamedTuple):
    hole: str
    scores: list[Scores]  # by method
    milliseconds: list[float]


class ScoreAccumulator:
    """Scores the fills of `methods`. With `with_fid`, the overall rows of two or more photos have FID and KID."""

    def __init__(self, methods: Sequence[str], with_fid: bool) -> None:
        self._methods, self._with_fid = methods, with_fid
        self._records: list[_Record] = []
        self._features: list[Array] = []  # of each photo's fills, then of its target

    def add_photo(self, hole: str, target: Array, fills: Sequence[TimedFill]) -> list[Scores]:
        """Record and return the scores of one fill for each method. `hole` names the photo's group."""
        images = [fill.image for fill in fills]
        self._records.append(_Record(hole, score_fills(target, images), [fill.milliseconds for fill in fills]))
        if self._with_fid:
            self._features.append(extract_features([*images, target]))
        return self._records[-1].scores

    def summarize_scores(self) -> dict[str, Any]:
        """Return `rows` for each group and method, and `overall` for each method. Both are empty without photos."""
        groups = {hole: [x for x in self._records if x.hole == hole] for hole in {x.hole for x in self._records}}
        rows = [row for hole in sorted(groups) for row in self._summarize_group(hole, groups[hole])]
        overall = self._summarize_group("all", self._records) if self._records else []
        if len(self._features) > 1:
            *predictions, target = np.stack(self._features, 1)
            for row, prediction in zip(overall, predictions, strict=True):
                row.update(fid=compute_fid(prediction, target), kid=compute_kid(prediction, target))
        return {"rows": rows, "overall": overall}

    def _summarize_group(self, hole: str, records: list[_Record]) -> list[dict[str, Any]]:
        return [
            {"hole": hole, "photos": len(records), "method": method}
            | average_scores([record.scores[index] for record in records])
            | {"p50_ms": float(np.median([record.milliseconds[index] for record in records]))}
            for index, method in enumerate(self._methods)
        ]
