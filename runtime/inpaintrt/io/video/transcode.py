"""Filling a whole video, with decoding, inference and encoding on a thread each."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

import av
import numpy as np

from inpaintrt.arrays import Array
from inpaintrt.errors import InputError
from inpaintrt.io.files import open_atomic_path
from inpaintrt.io.masks import HoleColor, find_hole
from inpaintrt.io.video.masks import MaskSequence
from inpaintrt.io.video.orientation import DisplayMatrix, read_display_matrix, to_displayed, to_stored
from inpaintrt.io.video.pixels import read_pixels, to_planar, write_hole
from inpaintrt.io.video.prefetch import prefetch_items
from inpaintrt.io.video.sources import DirectorySource, VideoSource
from inpaintrt.io.video.writer import EncoderOptions, VideoWriter, get_container_format

# Takes (frame, hole) pairs, in which the hole is boolean, and yields the filled frames.
FrameFiller = Callable[[Iterable[tuple[Array, Array]]], Iterator[Array]]


@dataclass(frozen=True)
class VideoJob:
    """`masks` may be a function from each frame, as displayed, to its mask. `hole` and `grow` are for `find_hole`."""

    source: VideoSource
    masks: MaskSequence | Callable[[Array], Array]
    output: Path
    encoder: EncoderOptions = field(default_factory=EncoderOptions)
    hole: HoleColor | None = None
    grow: int = 0


@dataclass
class _Item:
    frame: av.VideoFrame
    pixels: Array
    matrix: DisplayMatrix
    packets: list[av.Packet]  # of the other streams, up to the next frame
    hole: Array = field(init=False)


def transcode_video(
    job: VideoJob, fill: FrameFiller, should_stop: Callable[[], bool], on_frame: Callable[[], None] = lambda: None
) -> int:
    """Write `job.output`, and return its frame count. Once `should_stop` is true, the file ends at the current frame.

    Raises:
        InputError: An input is unusable, or the output cannot be written. The output is then unchanged, except that
            what a camera or a stream gave until then is kept.
    """
    _check_job(job)
    frame_count, stream_error = 0, None
    with ExitStack() as stack:
        decoded = stack.enter_context(prefetch_items(_attach_holes(_read_items(job.source), job), should_stop))
        filled = stack.enter_context(prefetch_items(_fill_items(decoded, fill), should_stop))
        if (first := next(filled, None)) is None:
            raise InputError(f"{job.source.name} gave no frame, so nothing is written")
        try:
            with (
                open_atomic_path(job.output) as path,
                closing(VideoWriter(path, job.source, first.frame, job.encoder)) as writer,
            ):
                try:
                    for item in itertools.chain([first], filled):
                        write_hole(item.frame, item.pixels, item.hole, job.encoder.lossless)
                        writer.write_frame(item.frame)
                        for packet in item.packets:
                            writer.write_packet(packet)
                        frame_count += 1
                        on_frame()
                except InputError as error:
                    if not job.source.is_live:
                        raise
                    stream_error = error
        except av.FFmpegError as error:
            raise InputError(f"cannot write {job.output}: {error.strerror}") from error
    if stream_error:
        raise InputError(f"{stream_error}; the first {frame_count} frames are in {job.output}") from stream_error
    return frame_count


def _check_job(job: VideoJob) -> None:
    get_container_format(job.output)
    masks = job.masks if isinstance(job.masks, MaskSequence) else None
    for path in (Path(job.source.name), masks and masks.path):
        if path and path.exists() and job.output.exists() and job.output.samefile(path):
            raise InputError(f"{job.output} is also an input, which an interrupted run would cut short: name another")
    if masks and isinstance(job.source, DirectorySource) and masks.count not in (None, job.source.frame_count):
        raise masks.make_count_error(masks.count or 0, job.source.frame_count or 0)


def _read_items(source: VideoSource) -> Iterator[_Item]:
    item: _Item | None = None
    packets: list[av.Packet] = []
    frame_count = 0
    for entry in source.read_items():
        if not isinstance(entry, av.VideoFrame):
            packets.append(entry)
            continue
        frame = to_planar(entry)
        if item:
            _check_layout(frame, item.frame, f"frame {frame_count} of {source.name}")
            yield item
            packets = []
        else:
            matrix = read_display_matrix(entry)
        item, frame_count = _Item(frame, read_pixels(frame), matrix, packets), frame_count + 1
    if item:
        yield item


def _attach_holes(items: Iterator[_Item], job: VideoJob) -> Iterator[_Item]:
    if isinstance(job.masks, MaskSequence):
        yield from _attach_file_holes(items, job, job.masks)
        return
    for item in items:
        item.hole = _find_stored_hole(job.masks(to_displayed(item.pixels, item.matrix)), item, "white", job.grow)
        yield item


def _attach_file_holes(items: Iterator[_Item], job: VideoJob, sequence: MaskSequence) -> Iterator[_Item]:
    """The first mask is resolved once if it serves every frame."""
    masks, frame_count = sequence.read_masks(), 0
    for item in items:
        if not (frame_count and sequence.is_static):
            if (mask := next(masks, None)) is None:
                total = "more" if job.source.is_live else frame_count + 1 + sum(1 for _ in items)
                raise sequence.make_count_error(frame_count, total)
            try:
                hole = _find_stored_hole(mask, item, job.hole, job.grow)
            except InputError as error:
                raise InputError(f"{sequence.path}, for frame {frame_count}: {error}") from error
            if sequence.is_static and not hole.any():
                raise InputError(f"{sequence.path} marks no hole: paint what to remove in white")
        item.hole, frame_count = hole, frame_count + 1
        yield item
    if frame_count and not sequence.is_static and (extra_count := sum(1 for _ in masks)):
        raise sequence.make_count_error(frame_count + extra_count, frame_count)


def _find_stored_hole(mask: Array, item: _Item, colour: HoleColor | None, grow: int) -> Array:
    """Return the hole in the frame's stored orientation, for a `mask` in its displayed orientation."""
    hole = find_hole(mask, to_displayed(item.pixels, item.matrix), colour, grow)
    return np.ascontiguousarray(to_stored(hole, item.matrix))


def _check_layout(frame: av.VideoFrame, previous: av.VideoFrame, name: str) -> None:
    actual, expected = (f"{x.width}x{x.height} {x.format.name}" for x in (frame, previous))
    if actual != expected:
        raise InputError(f"{name} is {actual}, but the frames before it are {expected}: split the video there")


def _fill_items(items: Iterator[_Item], fill: FrameFiller) -> Iterator[_Item]:
    waiting: deque[_Item] = deque()

    def iterate_pairs() -> Iterator[tuple[Array, Array]]:
        for item in items:
            waiting.append(item)
            yield item.pixels, item.hole.view(bool)

    for pixels in fill(iterate_pairs()):
        item = waiting.popleft()
        item.pixels = pixels
        yield item
