"""The `video` command."""

import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import inpaintrt
from inpaintrt.cli.options import BackendOption
from inpaintrt.cli.selection import BoxesOption, ExcludeOption, PointsOption, check_selection
from inpaintrt.io.masks import HoleColor
from inpaintrt.video import VideoInpainter

log = logging.getLogger("inpaintrt")
_INTERRUPTED_EXIT_CODE = 130


def video(
    source: Annotated[
        str, Argument(metavar="INPUT", help="A video file, a directory of frames, a stream URL or a camera's number.")
    ],
    out: Annotated[Path, Option("--out", "-o", help="The output: .mp4, .mov, .mkv or .webm.")],
    mask: Annotated[
        Path | None, Argument(help="One image whose white part is the hole, or a directory or video of masks.")
    ] = None,
    points: PointsOption = None,
    boxes: BoxesOption = None,
    exclude: ExcludeOption = None,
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
    """Fill the masked part of a video from the background that other frames show. Ctrl+C keeps what is done."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from inpaintrt.io.video.masks import MaskSequence
    from inpaintrt.io.video.sources import open_source
    from inpaintrt.io.video.transcode import VideoJob, transcode_video
    from inpaintrt.io.video.writer import EncoderOptions

    prompts = check_selection(mask, hole, points=points, boxes=boxes, exclude=exclude)
    masks = MaskSequence(mask) if mask else inpaintrt.Selector().create_tracker(**prompts)
    encoder, console = EncoderOptions(codec, lossless, crf), Console(stderr=True)
    with (
        VideoInpainter(model, backend) as inpaint,
        closing(open_source(source, frame_rate)) as frames,
        _catch_interrupt() as interrupted,
        Progress(
            *Progress.get_default_columns(), MofNCompleteColumn(), console=console, disable=not console.is_terminal
        ) as progress,
    ):
        task, start = progress.add_task("filling", total=frames.frame_count), time.perf_counter()
        frame_count = transcode_video(
            VideoJob(frames, masks, out, encoder, hole, grow),
            partial(inpaint.fill_frames, lookahead=lookahead, hole="white", texture=texture),
            interrupted.is_set,
            partial(progress.advance, task),
        )
    log.info(
        "%s %d frames into %s at %.2f frames per second (backend %s, %s)",
        "interrupted after writing" if interrupted.is_set() else "filled",
        *(frame_count, out, frame_count / (time.perf_counter() - start)),
        *(inpaint.inpainter.backend, inpaint.inpainter.precision),
    )
    if interrupted.is_set() and not frames.is_live:
        raise Exit(_INTERRUPTED_EXIT_CODE)


@contextmanager
def _catch_interrupt() -> Iterator[threading.Event]:
    """Yield an event that SIGINT and SIGTERM set, instead of ending the process while the file has no index."""
    event = threading.Event()
    handlers = {number: signal.signal(number, lambda *_: event.set()) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield event
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
