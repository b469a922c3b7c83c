"""The `video` command."""

import logging
import math
import os
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import inpaintrt
from inpaintrt.cli.holes import BoxesOption, ExcludeOption, PointsOption, RegionOption, TextOption, parse_hole_options
from inpaintrt.cli.options import BackendOption
from inpaintrt.io.masks import HoleColor
from inpaintrt.video import VideoInpainter

log = logging.getLogger("inpaintrt")
_INTERRUPTED_EXIT_CODE, _POLL_SECONDS = 130, 0.2
_SHUTDOWN_SECONDS = 5  # after which a further signal ends the process, which a stalled pipe may be blocking


def video(
    source: Annotated[
        str,
        Argument(
            metavar="INPUT", help="A video file, a directory of frames, a URL, a camera's number, or - for stdin."
        ),
    ],
    out: Annotated[
        str, Option("--out", "-o", help="A .mp4, .mov, .mkv, .webm or .ts file, a DIRECTORY/, a URL, or - for stdout.")
    ],
    mask: Annotated[
        Path | None, Argument(help="One image whose white part is the hole, or a directory or video of masks.")
    ] = None,
    points: PointsOption = None,
    boxes: BoxesOption = None,
    exclude: ExcludeOption = None,
    text: TextOption = False,
    logo: Annotated[bool, Option("--logo", help="Find overlays that stay in place, such as a logo.")] = False,
    region: RegionOption = None,
    save_mask: Annotated[
        str | None, Option(help="Also write the holes: to a .mkv file, a DIRECTORY/ or, if constant, a .png file.")
    ] = None,
    model: Annotated[str, Option(help="scene, or a scene model's path.")] = "scene",
    backend: BackendOption = "auto",
    lookahead: Annotated[int, Option(min=0, help="Also use this many later frames. Twice as many are buffered.")] = 0,
    hole: Annotated[HoleColor | None, Option(help="The mask's colour that marks the hole.")] = None,
    grow: Annotated[int, Option(min=0, help="Widen the hole by this many pixels.")] = 0,
    texture: Annotated[bool, Option(help="Bring the frame's texture and edges into what is synthesised.")] = True,
    lossless: Annotated[bool, Option("--lossless", help="Write FFV1, which keeps every other pixel exact.")] = False,
    codec: Annotated[str | None, Option(help="An FFmpeg encoder, such as h264_nvenc. Default: libx264.")] = None,
    crf: Annotated[
        int | None, Option(min=0, max=51, help="Constant rate factor; lower is better. Default: 18.")
    ] = None,
    frame_rate: Annotated[float | None, Option(help="For a directory of frames. Default: 30.")] = None,
) -> None:
    """Fill part of a video from the background that other frames show. Ctrl+C keeps what is done.

    MASK, a selection, --text and --logo add up.
    """
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from inpaintrt.io.video.encoder import EncoderOptions
    from inpaintrt.io.video.holes import HoleSources
    from inpaintrt.io.video.masks import MaskSequence
    from inpaintrt.io.video.outputs import parse_output
    from inpaintrt.io.video.sources import open_source
    from inpaintrt.io.video.transcode import VideoJob, transcode_video

    searches = {"--text": text, "--logo": logo}
    prompts, bounds = parse_hole_options(mask, hole, searches, region, points=points, boxes=boxes, exclude=exclude)
    masks = MaskSequence(mask) if mask else None
    track = inpaintrt.Selector().create_tracker(**prompts) if prompts else None
    encoder, console = EncoderOptions(codec, lossless, crf), Console(stderr=True)
    output_name = parse_output(out).name
    with ExitStack() as stack:
        inpaint = stack.enter_context(VideoInpainter(model, backend))
        if prompts:  # captures the CUDA graphs before SAM uses the GPU
            inpaint.inpainter.warm_up()
        text_finder = stack.enter_context(inpaintrt.TextFinder(backend=backend)) if text else None
        holes = HoleSources(masks, hole, track, text_finder, logo, bounds, grow)
        frames = stack.enter_context(closing(open_source(source, frame_rate)))
        interrupted = stack.enter_context(_catch_interrupt())
        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        progress = stack.enter_context(Progress(*columns, console=console, disable=not console.is_terminal))
        task, start = progress.add_task("filling", total=frames.frame_count), time.perf_counter()
        # Python runs signal handlers on the main thread, so that one must not block inside FFmpeg.
        future = stack.enter_context(ThreadPoolExecutor(1)).submit(
            transcode_video,
            VideoJob(frames, holes, out, encoder, save_mask, may_crop=not inpaint.inpainter.model.main.info.frame_size),
            partial(inpaint.fill_frames, lookahead=lookahead, hole="white", texture=texture),
            interrupted.is_set,
            partial(progress.advance, task),
        )
        while not future.done():
            wait([future], _POLL_SECONDS)
        frame_count = future.result()
    log.info(
        "%s %d frames for %s at %.2f frames per second (backend %s, %s)",
        "interrupted after" if interrupted.is_set() else "filled",
        *(frame_count, output_name, frame_count / (time.perf_counter() - start)),
        *(inpaint.inpainter.backend, inpaint.inpainter.precision),
    )
    if interrupted.is_set() and not frames.is_live:
        raise Exit(_INTERRUPTED_EXIT_CODE)


@contextmanager
def _catch_interrupt() -> Iterator[threading.Event]:
    """Yield an event that SIGINT and SIGTERM set, instead of ending the process while the file has no index."""
    event, deadline = threading.Event(), math.inf

    def handle_signal(number: int, _: object) -> None:
        nonlocal deadline
        if time.monotonic() > deadline:
            os._exit(_INTERRUPTED_EXIT_CODE)
        deadline = min(deadline, time.monotonic() + _SHUTDOWN_SECONDS)
        event.set()

    handlers = {number: signal.signal(number, handle_signal) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield event
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
