"""The unit that passes through the threads of a transcode: a frame, its hole and the packets that follow it."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import TypeVar

import av

from inpaintrt.arrays import Array, Window
from inpaintrt.errors import InputError
from inpaintrt.io.video.filters import is_top_field_first
from inpaintrt.io.video.orientation import DisplayMatrix, read_display_matrix, to_displayed
from inpaintrt.io.video.pixels import ALL_ROWS, BOTTOM_FIELD, TOP_FIELD, WHOLE_FRAME, read_pixels, to_planar
from inpaintrt.io.video.sources import VideoSource

T = TypeVar("T")


@dataclass
class FrameItem:
    index: int  # in the source
    frame: av.VideoFrame  # planar
    fields: tuple[slice, ...]  # the rows of each field in temporal order, or all rows of a progressive frame
    matrix: DisplayMatrix
    sample_aspect_ratio: Fraction
    packets: list[av.Packet]  # of the other streams, up to the next frame
    window: Window = field(default_factory=lambda: WHOLE_FRAME)  # the part of `frame` that the fill receives
    results: list[Array] = field(default_factory=list)  # the filled `window` of each field
    holes: list[Array] = field(default_factory=list)  # one from each source, in the displayed orientation
    hole_mask: Array = field(init=False)  # their union, in the stored orientation

    @cached_property
    def pixels(self) -> Array:
        return read_pixels(self.frame)

    def read_displayed(self) -> Array:
        return to_displayed(self.pixels, self.matrix, self.sample_aspect_ratio)

    def read_field(self, rows: slice) -> Array:
        is_whole = (rows, self.window) == (ALL_ROWS, WHOLE_FRAME)
        return self.pixels if is_whole else read_pixels(self.frame, rows, self.window)


def read_frame_items(source: VideoSource) -> Iterator[FrameItem]:
    """Raises InputError as `source.read_items` does, and if the size or pixel format changes."""
    item: FrameItem | None = None
    packets: list[av.Packet] = []
    fields: tuple[slice, ...] = (ALL_ROWS,)
    indices = itertools.count()
    try:
        for entry in source.read_items():
            if not isinstance(entry, av.VideoFrame):
                packets.append(entry)
                continue
            frame = to_planar(entry)
            if item:
                _check_layout(frame, item.frame, f"frame {item.index + 1} of {source.name}")
                yield item
                packets = []
            matrix = item.matrix if item else read_display_matrix(entry)
            if frame.interlaced_frame and len(fields) == 1:  # from here on, since a change would reset the fill's state
                fields = (TOP_FIELD, BOTTOM_FIELD) if is_top_field_first(frame) else (BOTTOM_FIELD, TOP_FIELD)
            item = FrameItem(next(indices), frame, fields, matrix, source.sample_aspect_ratio, packets)
    except InputError:
        if item and not source.is_file:
            yield item
        raise
    if item:
        yield item


def pair_with_results(
    entries: Iterable[T], process: Callable[[Iterator[T]], Iterable[Array]]
) -> Iterator[tuple[T, Array]]:
    """Yield each entry with its result. `process` yields one result for each entry, and may read ahead.

    An `InputError` of `entries` is raised after the results for the entries that `process` has buffered.
    """
    pending: deque[T] = deque()
    errors: list[InputError] = []

    def iterate_entries() -> Iterator[T]:
        try:
            for entry in entries:
                pending.append(entry)
                yield entry
        except InputError as error:
            errors.append(error)

    for result in process(iterate_entries()):
        yield pending.popleft(), result
    if errors:
        raise errors[0]


def _check_layout(frame: av.VideoFrame, previous: av.VideoFrame, name: str) -> None:
    actual, expected = (f"{x.width}x{x.height} {x.format.name}" for x in (frame, previous))
    if actual != expected:
        raise InputError(f"{name} is {actual}, but the frames before it are {expected}: split the video there")
