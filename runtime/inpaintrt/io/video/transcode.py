"""Filling a whole video, with decoding, inference and encoding on a thread each."""

import itertools
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import av
import numpy as np

from inpaintrt.arrays import Array
from inpaintrt.errors import InputError
from inpaintrt.io.files import check_writable, open_atomic_path
from inpaintrt.io.masks import MOSTLY_HOLE_NOTE, is_mostly_hole, write_mask
from inpaintrt.io.video.dropping import FrameDropper
from inpaintrt.io.video.encoder import EncoderOptions
from inpaintrt.io.video.holes import HoleSources, attach_combined_holes, attach_mask_holes
from inpaintrt.io.video.items import FrameItem, pair_with_results, read_frame_items
from inpaintrt.io.video.orientation import to_displayed
from inpaintrt.io.video.outputs import Output, OutputKind, parse_output
from inpaintrt.io.video.pixels import write_hole
from inpaintrt.io.video.prefetch import prefetch_items
from inpaintrt.io.video.saved_masks import open_mask_writer, parse_mask_output
from inpaintrt.io.video.sources import DirectorySource, VideoSource
from inpaintrt.io.video.writer import ContainerWriter, DirectoryWriter

log = logging.getLogger("inpaintrt")

# Takes (frame, hole) pairs, in which the hole is boolean, and yields the filled frames.
FrameFiller = Callable[[Iterable[tuple[Array, Array]]], Iterator[Array]]


@dataclass(frozen=True)
class VideoJob:
    """`output` is for `parse_output`, and `mask_output`, which receives the holes, for `parse_mask_output`.

    With `may_crop` and one hole for all frames, only a window around the hole is converted to RGB and filled.
    """

    source: VideoSource
    holes: HoleSources
    output: str | Path
    encoder: EncoderOptions = field(default_factory=EncoderOptions)
    mask_output: str | None = None
    may_crop: bool = False


@dataclass
class _Result:
    output_name: str
    frame_count: int = 0
    is_complete: bool = False
    error: InputError | None = None  # of a run whose frames are kept


class _EarlierOutputKept(Exception):
    """Leaves the block of `open_atomic_path` without replacing its target."""


def transcode_video(
    job: VideoJob, fill: FrameFiller, should_stop: Callable[[], bool], on_frame: Callable[[], None] = lambda: None
) -> int:
    """Write `job.output` and return its frame count. `on_frame` is called after each frame is written.

    Once `should_stop` is true, the output ends at the current frame. An incomplete result never replaces a file: it
    is then named NAME.partial.SUFFIX. A live source that is stopped gives a complete result.

    Raises:
        InputError: An input is unusable, or the output cannot be written. The frames until then are kept, unless the
            source is a file.
    """
    output = parse_output(job.output, job.encoder.lossless)
    mask_output = None if job.mask_output is None else parse_mask_output(job.mask_output, job.holes.is_static)
    _check_job(job, output, mask_output)
    result = _Result(output.name)
    with ExitStack() as stack:
        items = _start_threads(job, fill, should_stop, stack)
        if (first := next(items, None)) is None:
            if should_stop():
                return 0
            raise InputError(f"{job.source.name} gave no frame, so nothing is written")
        with (
            _open_mask_output(mask_output, job.source, result) as save_mask,
            _convert_write_errors(output),
            _stage_output(output, result) as staged,
        ):
            try:
                with _convert_write_errors(output), closing(_open_writer(job, staged, first.frame)) as writer:
                    for item in itertools.chain([first], items):
                        for rows, image in zip(item.fields, item.results, strict=True):
                            hole_mask = item.hole_mask[item.window][rows]
                            write_hole(item.frame, image, hole_mask, job.encoder.lossless, rows, item.window)
                        save_mask(item)
                        writer.write_frame(item.frame, item.packets)
                        result.frame_count += 1
                        on_frame()
                    result.is_complete = job.source.is_live or not should_stop()
            except InputError as error:
                if job.source.is_file or not result.frame_count:
                    raise
                result.error, result.is_complete = error, False
    if result.error:
        message = f"{result.error}; {result.frame_count} frames were written to {result.output_name}"
        raise InputError(message) from result.error
    return result.frame_count


def _check_job(job: VideoJob, output: Output, mask_output: Output | None) -> None:
    masks = job.holes.masks
    inputs = [Path(job.source.name), *([masks.path] if masks else [])]
    for target in filter(None, (output, mask_output)):
        if target.kind is OutputKind.FILE:
            check_writable(target_path := Path(target.location))
            if target_path.exists() and any(path.exists() and target_path.samefile(path) for path in inputs):
                raise InputError(f"{target.name} is also an input: name another output")
    for path in (*inputs, Path(output.location)):  # in a directory, the mask would pass for a frame
        if mask_output and Path(mask_output.location).resolve().is_relative_to(path.resolve()):
            raise InputError(f"`save_mask` would write into {path}, which this run reads or writes: name another path")
    if output.kind is OutputKind.DIRECTORY and (job.encoder.codec or job.encoder.crf is not None):
        raise InputError("a directory receives PNG files, so it takes no `codec` or `crf`")
    if masks and isinstance(job.source, DirectorySource) and masks.count not in (None, job.source.frame_count):
        raise masks.make_count_error(masks.count or 0, job.source.frame_count or 0)


def _start_threads(
    job: VideoJob, fill: FrameFiller, should_stop: Callable[[], bool], stack: ExitStack
) -> Iterator[FrameItem]:
    """Return the filled items. `stack` joins the threads."""
    items = read_frame_items(job.source)
    if job.holes.masks:
        items = attach_mask_holes(items, job.holes.masks, job.holes.hole, job.source.is_file)
    if job.source.is_live:
        dropper = FrameDropper()
        stack.callback(dropper.log_total)
        items = stack.enter_context(prefetch_items(dropper.schedule_items(items), should_stop, dropper.drop_if_late))
    else:
        items = stack.enter_context(prefetch_items(items, should_stop))
    # On the fill's thread: the fill captures a CUDA graph for each new hole size, and no other thread may allocate
    # device memory during a capture.
    items = attach_combined_holes(items, job.holes, job.source, job.may_crop)
    return stack.enter_context(prefetch_items(_fill_items(items, fill), should_stop))


def _fill_items(items: Iterator[FrameItem], fill: FrameFiller) -> Iterator[FrameItem]:
    """An interlaced video is filled as a sequence of fields, each of which shows one instant."""

    def fill_fields(fields: Iterator[tuple[FrameItem, slice]]) -> Iterator[Array]:
        return fill(
            (item.read_field(rows), np.ascontiguousarray(item.hole_mask[item.window][rows]).view(bool))
            for item, rows in fields
        )

    for (item, _), pixels in pair_with_results(((x, rows) for x in items for rows in x.fields), fill_fields):
        item.results.append(pixels)
        if len(item.results) == len(item.fields):
            yield item


@contextmanager
def _open_mask_output(
    output: Output | None, source: VideoSource, result: _Result
) -> Iterator[Callable[[FrameItem], None]]:
    """Yield a function that saves an item's hole. An image is complete, and so is written, at the first frame."""
    if output is None:
        yield lambda _: None
        return
    is_image, needs_note = output.kind is OutputKind.FILE and not output.format, False

    def save_mask(item: FrameItem) -> None:
        nonlocal needs_note
        if not (is_image and result.frame_count):
            needs_note |= is_mostly_hole(item.hole_mask)
            with _convert_write_errors(output):
                write_hole_mask(to_displayed(item.hole_mask, item.matrix))  # not rescaled, so it reads back exactly

    with _convert_write_errors(output), ExitStack() as stack:
        write_hole_mask: Callable[[Array], None] = partial(write_mask, path=Path(output.location))
        if not is_image:
            staged = stack.enter_context(_stage_output(output, result))
            write_hole_mask = stack.enter_context(open_mask_writer(staged, source.frame_rate))
        yield save_mask
    if needs_note:
        log.warning(MOSTLY_HOLE_NOTE, output.name)


def _open_writer(job: VideoJob, output: Output, first: av.VideoFrame) -> ContainerWriter | DirectoryWriter:
    if output.format is None:
        return DirectoryWriter(Path(output.location), job.source)
    return ContainerWriter(output, output.format, job.source, first, job.encoder)


@contextmanager
def _convert_write_errors(output: Output) -> Iterator[None]:
    try:
        yield
    except (av.FFmpegError, OSError) as error:
        raise InputError(f"cannot write {output.name}: {error.strerror}") from error


@contextmanager
def _stage_output(output: Output, result: _Result) -> Iterator[Output]:
    """Yield where to write: for a file, a temporary one, which is renamed according to `result`."""
    if output.kind is not OutputKind.FILE:
        yield output
        return
    path = Path(output.location)
    with suppress(_EarlierOutputKept), open_atomic_path(path) as temporary_path:
        yield replace(output, location=str(temporary_path))
        if path.exists() and not result.is_complete:
            names = (f"{path.stem}.partial{index or ''}{path.suffix}" for index in itertools.count())
            partial_path = next(x for x in map(temporary_path.with_name, names) if not x.exists())
            temporary_path.rename(partial_path)
            if result.output_name == output.name:  # and not the masks
                result.output_name = str(partial_path)
            log.warning("the result is incomplete, so %s is kept and the result is %s", path, partial_path)
            raise _EarlierOutputKept
