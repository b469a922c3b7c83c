"""The bounds that a graph's outputs must meet."""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np

from inpaintrt.arrays import Array, Tensors, resize
from inpaintrt.artifacts.metadata import GraphInfo

NON_FINITE = "non_finite"  # an extra output of a probed run: the count of non-finite values in the graph
FP32_FRACTION = 0.999  # of hole pixels within one grey level
FP16_PSNR = 45.0
INT8_PSNR = 30.0
TEXTURE_FRACTION = 0.9  # of hole pixels within one grey level, since rounding may select another offset for a region
PERCEPTUAL_PSNR = 35.0  # of the low frequencies
INT8_PERCEPTUAL_PSNR = 25.0  # the texture stage selects other offsets from a fill with quantisation noise
PERCEPTUAL_DETAIL = 0.15  # the relative difference in the amplitude of the high frequencies
_WARP_FRACTION = 0.995  # of that stage's values, since rounding may move a confidence across a threshold
_LOW_PASS_SIGMA = 4.0  # network pixels
_RELATIVE_ERROR = {"fp32": 1e-3, "fp16": 2e-2, "int8": 2e-2}  # for outputs that are not images, of their largest value
_MIN_STATISTICAL_AREA = 16  # pixels; over fewer, one rounding step would decide a PSNR


@dataclass(frozen=True)
class Check:
    graph: str
    precision: str
    runner: str
    case: str
    hole_psnr: float | None  # None for a graph that draws no image
    within_one_level: float | None
    worst_error: float
    non_finite: int | None  # None where the runner cannot show them
    passed: bool


@dataclass(frozen=True)
class Report:
    checks: list[Check] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)  # why it failed

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)


@dataclass(frozen=True)
class Comparison:
    """One run of a graph beside the expected outputs for the same inputs."""

    info: GraphInfo
    runner: str
    case: str
    inputs: Tensors
    actual: Tensors
    expected: Tensors

    def check_network(self) -> Check:
        if "output" not in self.expected:
            return self._make_check(self.info.task, self._are_close(*self.expected))
        error = self._compute_errors("output")[self._hole]
        if self.info.precision == "fp32":
            is_close = float((error.max(1) <= 1).mean()) >= FP32_FRACTION
        elif self.info.precision == "int8":
            is_close = _compute_psnr(error) >= INT8_PSNR
        else:
            is_close = _compute_psnr(error) >= FP16_PSNR or (error.max() <= 2 and len(error) < _MIN_STATISTICAL_AREA)
        return self._make_check(self.info.task, is_close and self._are_close(*self.expected.keys() - {"output"}))

    def check_stage(self) -> Check:
        """Pixels and masks must agree but for a fraction of the hole."""
        area = max(int(np.count_nonzero(self._hole)), 100)
        allowed = (1 - (TEXTURE_FRACTION if self.info.task in ("texture", "upscale") else FP32_FRACTION)) * area
        images = {name: x for name, x in self.expected.items() if x.dtype == np.uint8}
        tolerances = {name: int(image.shape[3] == 3) for name, image in images.items()}
        is_close = all((self._compute_errors(name).max(3) > x).sum() <= allowed for name, x in tolerances.items())
        others = self.expected.keys() - images.keys()
        fraction = _WARP_FRACTION if self.info.task == "warp" else 1
        return self._make_check(f"{self.info.task} stage", is_close and self._are_close(*others, fraction=fraction))

    def check_finished_image(self) -> Check:
        """The low frequencies must agree, and the high frequencies must be as strong."""
        hole = self._hole
        scale = max(max(hole.shape) / self.info.working_size, 1)
        images = [outputs["output"].astype(np.float32) for outputs in (self.actual, self.expected)]
        lows = [np.stack([_apply_low_pass(image, scale) for image in batch]) for batch in images]
        actual, expected = (float(np.abs(x - low)[hole].mean()) for x, low in zip(images, lows, strict=True))
        min_psnr = INT8_PERCEPTUAL_PSNR if self.info.precision == "int8" else PERCEPTUAL_PSNR
        is_close = _compute_psnr((lows[0] - lows[1])[hole]) >= min_psnr and (
            abs(actual - expected) <= PERCEPTUAL_DETAIL * expected + 1
        )
        return self._make_check(f"finished {self.info.task}", is_close)

    @property
    def _hole(self) -> Array:
        """For a stage that draws no image of its mask's size, every pixel counts as hole."""
        shape, mask = next(iter(self.expected.values())).shape[:3], self.inputs.get("mask")
        return mask[..., 0] != 0 if mask is not None and mask.shape[:3] == shape else np.ones(shape, bool)

    def _compute_errors(self, name: str) -> Array:
        return np.abs(self.actual[name].astype(np.float32) - self.expected[name])

    def _are_close(self, *names: str, fraction: float = 1) -> bool:
        bounds = {x: _RELATIVE_ERROR[self.info.precision] * max(np.abs(self.expected[x]).max(), 1) for x in names}
        return all((self._compute_errors(name) <= bound).mean() >= fraction for name, bound in bounds.items())

    def _make_check(self, graph: str, is_close: object) -> Check:
        non_finite = int(self.actual[NON_FINITE]) if NON_FINITE in self.actual else None
        passed, psnr, fraction = bool(is_close) and not non_finite, None, None
        if "output" in self.expected and self._hole.any():
            errors, hole = self._compute_errors("output"), self._hole
            worst, psnr = float(errors.max()), _compute_psnr(errors[hole])
            fraction, passed = float((errors[hole].max(1) <= 1).mean()), passed and not errors[~hole].any()
        else:
            worst = max(float(self._compute_errors(name).max()) for name in self.expected)
        return Check(graph, self.info.precision, self.runner, self.case, psnr, fraction, worst, non_finite, passed)


def _apply_low_pass(image: Array, scale: float) -> Array:
    """Blur at the network's resolution, which is `scale` times lower."""
    small = resize(image, *(math.ceil(side / scale) for side in image.shape[1::-1]))
    return resize(cv2.GaussianBlur(small, (0, 0), _LOW_PASS_SIGMA), *image.shape[1::-1])


def _compute_psnr(errors: Array) -> float:
    return 10 * math.log10(255**2 / max(float(np.square(errors).mean()), 255**2 / 1e10))
