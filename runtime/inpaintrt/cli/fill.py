"""The `fill` command."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import inpaintrt
from inpaintrt.arrays import Array
from inpaintrt.cli.holes import BoxesOption, ExcludeOption, PointsOption, RegionOption, TextOption, parse_hole_options
from inpaintrt.cli.options import FLAG_BY_PARAMETER, BackendOption
from inpaintrt.errors import InputError
from inpaintrt.inpainter import Inpainter
from inpaintrt.io.directories import JobRunner
from inpaintrt.io.masks import HoleColor
from inpaintrt.io.pairing import FillJob, plan_fills
from inpaintrt.parameters import translate_parameters

log = logging.getLogger("inpaintrt")


def fill(
    image: Annotated[Path, Argument(help="A photo, or a directory of photos.")],
    out: Annotated[Path, Option("--out", "-o", help="The output. Its suffix selects the format.")],
    mask: Annotated[Path | None, Argument(help="A mask whose white part is the hole, or a directory of masks.")] = None,
    points: PointsOption = None,
    boxes: BoxesOption = None,
    exclude: ExcludeOption = None,
    text: TextOption = False,
    region: RegionOption = None,
    save_mask: Annotated[Path | None, Option(help="Also write the hole: to a .png file, or a directory.")] = None,
    reference: Annotated[
        Path | None, Option(help="Another photo of the person whose face is masked, or a directory of them.")
    ] = None,
    model: Annotated[
        str | None, Option(help="A model's name or path. Default: face with a reference, else scene.")
    ] = None,
    backend: BackendOption = "auto",
    hole: Annotated[HoleColor | None, Option(help="The mask's colour that marks the hole.")] = None,
    grow: Annotated[int, Option(min=0, help="Widen the hole by this many pixels.")] = 0,
    texture: Annotated[bool, Option(help="Bring the photo's texture and edges into the fill.")] = True,
    skip_existing: Annotated[bool, Option("--skip-existing", help="Skip photos whose output exists.")] = False,
) -> None:
    """Fill part of a photo, or of every photo in a directory. MASK, a selection and --text add up."""
    prompts, bounds = parse_hole_options(
        mask, hole, {"--text": text}, region, points=points, boxes=boxes, exclude=exclude
    )
    plan = plan_fills(image, mask, out, reference, save_mask)
    if skip_existing and out.resolve() == image.resolve():
        raise InputError("in place, every output exists: drop --skip-existing, or name another output")
    jobs = [job for job in plan.jobs if not (skip_existing and job.output.exists())]
    if plan.skipped:
        suffixes = " ".join(sorted({path.suffix.lower() or path.name for path in plan.skipped}))
        log.info("skipped %s without a supported image suffix: %s", _format_count(len(plan.skipped), "file"), suffixes)

    with ExitStack() as stack:
        inpaint = stack.enter_context(Inpainter(model or ("face" if reference else "scene"), backend))
        finders: list[Callable[[Array], Array]] = [partial(inpaintrt.Selector(), **prompts)] if prompts else []
        if text:
            finders.append(partial(stack.enter_context(inpaintrt.TextFinder(backend=backend)), region=bounds))
        fill_hole = partial(inpaint, hole="white", texture=texture)
        runner = JobRunner(fill_hole, inpaint.encode_reference, finders, hole, grow)
        if reference and reference.is_file():
            runner.load_reference(reference)  # a bad one fails once, not for every photo
        if image.is_dir():
            _fill_directory(runner, jobs, plan.errors)
        elif jobs:
            runner.run_job(jobs[0])
    count = _format_count(len(jobs), "photo")
    log.info("filled %s into %s (backend %s, %s)", count, out, inpaint.backend, inpaint.precision)


def _fill_directory(runner: JobRunner, jobs: list[FillJob], directory_errors: list[InputError]) -> None:
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    results = track(runner.run_jobs(jobs), "filling", len(jobs), console=console, disable=not console.is_terminal)
    job_errors = [error for error in results if error]
    for message in dict.fromkeys(map(str, directory_errors + job_errors)):
        log.error("failed: %s", translate_parameters(message, FLAG_BY_PARAMETER))
    if job_errors:
        raise InputError(f"{len(job_errors)} of {len(jobs)} photos failed, as listed above; the rest are written")
    if directory_errors:
        raise InputError("the directories listed above are unreadable; the other photos are written")


def _format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
