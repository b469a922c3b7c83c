"""The `train` and `eval` commands."""

import json
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option, Typer

from inpaintrt.cli.options import BackendOption, JsonOption

app = Typer()
_LIMITS_PANEL = "Limits on the default fill, over all photos"


@app.command()
def train(
    kind: Annotated[str, Argument(help="What to train: scene, face, landmarks, detector, text, or a plug-in's.")],
    data: Annotated[list[Path], Option(help="A directory of photos. May be repeated.")],
    out: Annotated[Path, Option(help="The run's directory. The same command again resumes it.")],
    preset: Annotated[str | None, Option(help="edge, base or paper. Default: edge, or that of --init.")] = None,
    steps: Annotated[int | None, Option(min=0, help="Stop after this many steps.")] = None,
    minutes: Annotated[float | None, Option(help="Stop after this much training time.")] = None,
    init: Annotated[str | None, Option(help="Fine-tune this checkpoint, with settings that preserve it.")] = None,
    ablation: Annotated[str | None, Option(help="scene: single-branch, no-fusion or no-attention.")] = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", help="NAME=VALUE: change a setting, such as batch_size=32. May be repeated."),
    ] = None,
    masks: Annotated[Path | None, Option(help="scene: a directory of masks, in place of generated ones.")] = None,
    landmarks: Annotated[Path | None, Option(help="Faces: a CSV of landmarks. Default: predict them.")] = None,
    identities: Annotated[Path | None, Option(help="Faces: CelebA's identity list, for a flat directory.")] = None,
    holdout: Annotated[float, Option(min=0, max=0.5, help="Faces: the fraction of people kept for sheets.")] = 0.02,
    backgrounds: Annotated[Path | None, Option(help="detector: a directory of photos without faces.")] = None,
    fonts: Annotated[Path | None, Option(help="text: a directory of fonts, in which overlays are drawn.")] = None,
    precision: Annotated[Literal["auto", "no", "bf16", "fp16"], Option(help="Mixed precision.")] = "auto",
    workers: Annotated[int | None, Option(min=0, help="Processes that prepare samples.")] = None,
    save_seconds: Annotated[float, Option(min=0, help="Time between checkpoints.")] = 120,
    compile: Annotated[bool, Option(help="Use torch.compile: a slower start and faster steps.")] = False,
) -> None:
    """Train a network, and write RUN/generator.safetensors."""
    from inpaintrt_train.data.dataset import DataSources
    from inpaintrt_train.launch import TrainingRequest, run_training
    from inpaintrt_train.trainer import TrainerOptions

    sources = DataSources(data, masks, landmarks, identities, backgrounds, holdout, fonts)
    options = TrainerOptions(precision, workers, save_seconds, compile)
    run_training(
        TrainingRequest(kind, sources, out, preset, steps, minutes, init, ablation, assignments or [], options)
    )


@app.command("eval")
def evaluate(
    models: Annotated[list[str], Argument(help="scene, face, runs' directories or models' paths.")],
    data: Annotated[Path, Option(help="A directory of photos. For faces, one subdirectory for each person.")],
    masks: Annotated[Path | None, Option(help="scene: masks named as the photos. Default: generated.")] = None,
    landmarks: Annotated[
        Path | None, Option(help="face: a CSV of true landmarks, to score the predicted ones against.")
    ] = None,
    identities: Annotated[Path | None, Option(help="face: CelebA's identity list, for a flat directory.")] = None,
    sheet: Annotated[Path, Option(help="The contact sheet. Those of several models are numbered.")] = Path(
        "eval-sheet.png"
    ),
    backend: BackendOption = "auto",
    fid: Annotated[bool, Option(help="Compute FID and KID, which download Inception v3 once.")] = True,
    min_psnr: Annotated[float | None, Option(help="In dB.", rich_help_panel=_LIMITS_PANEL)] = None,
    min_ssim: Annotated[float | None, Option(min=0, max=1, rich_help_panel=_LIMITS_PANEL)] = None,
    max_lpips: Annotated[float | None, Option(min=0, rich_help_panel=_LIMITS_PANEL)] = None,
    max_fid: Annotated[float | None, Option(min=0, rich_help_panel=_LIMITS_PANEL)] = None,
    max_kid: Annotated[float | None, Option(rich_help_panel=_LIMITS_PANEL)] = None,
    as_json: JsonOption = False,
) -> None:
    """Score models beside OpenCV's Telea, and draw contact sheets. Exits with 1 if one misses a limit."""
    from inpaintrt_train.evaluation.models import EvaluationRequest, evaluate_models
    from inpaintrt_train.evaluation.tables import print_reports

    options = {"psnr": min_psnr, "ssim": min_ssim, "lpips": max_lpips, "fid": max_fid, "kid": max_kid}
    limits = {metric: limit for metric, limit in options.items() if limit is not None}
    reports = evaluate_models(
        EvaluationRequest(models, data, sheet, masks, landmarks, identities, backend, fid, limits)
    )
    if as_json:
        print(json.dumps(reports[0] if len(reports) == 1 else {"models": reports}, indent=2))
    else:
        print_reports(reports)
    if failures := [f"failed: {report['model']}: {text}" for report in reports for text in report["failures"]]:
        print(*failures, sep="\n", file=sys.stderr)
        raise Exit(1)
