"""Quality limits on a model's overall scores."""

from collections.abc import Mapping
from typing import Any

from inpaintrt_train.evaluation import faces, scenes

_HIGHER_IS_BETTER = ("psnr", "ssim")


def check_limits(report: Mapping[str, Any], limits: Mapping[str, float]) -> list[str]:
    """Return a message for each of `limits`, by metric, that the model's default fill misses or was not scored on."""
    methods = scenes.DEFAULT_METHOD, faces.DEFAULT_METHOD, faces.NO_REFERENCE_METHOD
    row: Mapping[str, float] = next((row for row in report["overall"] if row["method"] in methods), {})
    messages = []
    for metric, limit in limits.items():
        value, is_minimum = row.get(metric), metric in _HIGHER_IS_BETTER
        flag = f"--{'min' if is_minimum else 'max'}-{metric} {limit:g}"
        if value is None:
            messages.append(f"too few photos were scored to check {flag}")
        elif not (value >= limit if is_minimum else value <= limit):
            messages.append(f"{metric.upper()} is {value:.5g}, which misses {flag}")
    return messages
