"""Scoring several models on the same data, as `inpaintrt eval` does."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from inpaintrt import Inpainter, InputError
from inpaintrt.artifacts.bundles import is_shipped
from inpaintrt.io.encode import get_output_format
from inpaintrt.io.file_types import RUN_CHECKPOINT_NAME
from inpaintrt.io.files import check_writable
from inpaintrt_train.evaluation.distribution import INCEPTION_WEIGHTS, load_inception
from inpaintrt_train.evaluation.faces import score_faces
from inpaintrt_train.evaluation.limits import check_limits
from inpaintrt_train.evaluation.scenes import score_scenes
from inpaintrt_train.evaluation.sheets import save_sheet

log = logging.getLogger("inpaintrt.eval")


@dataclass(frozen=True)
class EvaluationRequest:
    """The options of `inpaintrt eval`. `limits` has a minimum or a maximum by metric."""

    models: Sequence[str]
    data_directory: Path
    sheet_path: Path
    masks: Path | None = None
    landmarks: Path | None = None
    identities: Path | None = None
    backend: str = "auto"
    with_fid: bool = True
    limits: Mapping[str, float] = field(default_factory=dict)


def evaluate_models(request: EvaluationRequest) -> list[dict[str, Any]]:
    """Return each model's report, and write its contact sheet. Every model is opened before any is scored.

    Raises:
        InputError: A model cannot be opened, an option does not suit it, or no photo could be scored.
    """
    get_output_format(sheet := request.sheet_path)
    numbered_paths = [sheet.with_stem(f"{sheet.stem}-{index + 1}") for index in range(len(request.models))]
    sheet_paths = numbered_paths if len(request.models) > 1 else [sheet]
    for path in sheet_paths:
        check_writable(path)

    with ExitStack() as stack:
        inpainters = [stack.enter_context(Inpainter(_resolve_run(x), request.backend)) for x in request.models]
        if len({inpaint.task for inpaint in inpainters}) > 1:
            raise InputError("scene and face models are scored differently: evaluate each kind in its own command")
        is_face = inpainters[0].task == "face"
        if request.masks if is_face else request.landmarks or request.identities:
            raise InputError("--masks is for a scene model, and --landmarks and --identities are for a face model")
        with_fid, reports = _prepare_inception(request), []

        for model, inpaint, sheet_path in zip(request.models, inpainters, sheet_paths, strict=True):
            inpaint.warm_up()
            if is_face:
                scores, image = score_faces(
                    inpaint, request.data_directory, request.identities, request.landmarks, with_fid
                )
            else:
                scores, image = score_scenes(inpaint, request.data_directory, request.masks, with_fid)
            save_sheet(image, sheet_path)
            report = {"model": model, "backend": inpaint.backend, **scores, "sheet": str(sheet_path)}
            report |= {"inception_weights": INCEPTION_WEIGHTS} if with_fid else {}
            reports.append(report | {"failures": check_limits(scores, request.limits)})
    return reports


def _resolve_run(model: str) -> str | Path:
    checkpoint = Path(model, RUN_CHECKPOINT_NAME)
    return checkpoint if not is_shipped(model) and checkpoint.is_file() else model


def _prepare_inception(request: EvaluationRequest) -> bool:
    """Return whether FID and KID can be computed. A failed download is an error only if a limit needs them."""
    is_required = bool(request.limits.keys() & {"fid", "kid"})
    if not request.with_fid:
        if is_required:
            raise InputError("--max-fid and --max-kid cannot be checked with --no-fid")
        return False
    try:
        load_inception()
    except InputError as error:
        if is_required:
            raise
        log.warning("no FID or KID: %s", error)
        return False
    return True
