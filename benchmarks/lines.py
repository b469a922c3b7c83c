"""How straight a horizon, a pole and a window frame continue across a 40 px hole."""

from pathlib import Path
from typing import Any

import numpy as np

from inpaintrt import Inpainter
from inpaintrt_train.evaluation.metrics import fill_telea
from inpaintrt_train.evaluation.sheets import make_contact_sheet, save_sheet
from tests.lines import KINDS, make_crossing_case, measure_max_deviation

_CASE_COUNT, _MAX_DEVIATION = 40, 2.0  # per kind, and in pixels


def run_benchmark(data_directory: Path | None, output_directory: Path) -> dict[str, Any]:
    inpaint, results, rows = Inpainter("scene", "cpu"), {}, []
    edge = Inpainter("scene-edge", "cpu")
    for kind in KINDS:
        deviations, row = [], []
        for seed in range(_CASE_COUNT):
            photo, mask = make_crossing_case(kind, seed)
            fills = [fill_telea(photo, mask), edge(photo, mask, texture=False), edge(photo, mask), inpaint(photo, mask)]
            deviations.append([measure_max_deviation(fill, photo) for fill in fills])
            row.append(fills[-1][80:176, 80:176])
        rows += [row[:12], row[12:24]]
        fractions = (np.array(deviations) <= _MAX_DEVIATION).mean(0).tolist()
        results[kind] = dict(zip(("Telea", "edge without texture", "edge", "base"), fractions, strict=True))
    save_sheet(make_contact_sheet(rows), output_directory / "lines.png")
    return results
