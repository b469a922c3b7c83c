"""Choosing the frames of a video in which to search for logos."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from inpaintrt.arrays import Array
from inpaintrt.io.regions import Region
from inpaintrt.io.video.items import FrameItem, pair_with_results
from inpaintrt.io.video.sources import VideoSource, sample_evenly
from inpaintrt.logo import find_logo

SAMPLE_COUNT = 48
_STREAM_SECONDS, _MAX_BUFFERED_BYTES = 5, 512 << 20
_CATCH_UP_INTERVAL = 8  # frames read for each one by which the buffer shrinks


def attach_logo_hole(items: Iterator[FrameItem], source: VideoSource, region: Region | None) -> Iterator[FrameItem]:
    """Yield the `items` of `source`, each with the logos added to `holes`. Raises InputError as `find_logo` does."""

    def search_file(items: Iterator[FrameItem]) -> Iterator[Array]:
        mask = find_logo(source.sample_frames(SAMPLE_COUNT), region)
        return (mask for _ in items)

    def search_stream(items: Iterator[FrameItem]) -> Iterator[Array]:
        if (first := next(items, None)) is None:
            return
        max_count = _MAX_BUFFERED_BYTES // sum(plane.buffer_size for plane in first.frame.planes)
        head = [first, *itertools.islice(items, min(round(_STREAM_SECONDS * source.frame_rate), max_count))]
        mask = find_logo(map(read_displayed, sample_evenly(head, SAMPLE_COUNT)), region)
        buffered_count = len(head)
        del first, head
        # Filling the whole buffer first would leave a live source unread, and its frames would be dropped.
        for index, _ in enumerate(items):
            yield mask
            if buffered_count and index % _CATCH_UP_INTERVAL == 0:
                buffered_count -= 1
                yield mask
        yield from itertools.repeat(mask, buffered_count)

    def read_displayed(item: FrameItem) -> Array:
        return replace(item).read_displayed()  # of a copy, so that the buffer does not cache its RGB pixels

    for item, mask in pair_with_results(items, search_file if source.is_seekable else search_stream):
        item.holes.append(mask)
        yield item
