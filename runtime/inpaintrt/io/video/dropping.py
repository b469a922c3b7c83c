"""Dropping the frames of a live source that the fill or the output cannot keep up with."""

import logging
import time
from collections import deque
from collections.abc import Iterator

import av

from inpaintrt.io.video.items import FrameItem

log = logging.getLogger("inpaintrt")

_MAX_DELAY_SECONDS = 1.0
_MAX_HELD_PACKETS = 4096  # about 90 s of AAC


class FrameDropper:
    """Lets the reader fall behind its source by a second, which absorbs a burst, and then drops frames."""

    def __init__(self) -> None:
        self.dropped_count = 0
        self._deadline = 0.0
        self._packets: deque[av.Packet] = deque(maxlen=_MAX_HELD_PACKETS)

    def schedule_items(self, items: Iterator[FrameItem]) -> Iterator[FrameItem]:
        """Yield `items`, each with the packets of the frames that were dropped before it."""
        delay = last_time = 0.0  # the time spent waiting for the consumer, less the duration of the frames read
        for item in items:
            start, frame_time = time.monotonic(), item.frame.time or 0.0
            delay, last_time = max(delay - (frame_time - last_time), 0.0), frame_time
            self._deadline = start + _MAX_DELAY_SECONDS - delay
            item.packets[:0] = self._packets
            self._packets.clear()
            yield item
            delay += time.monotonic() - start

    def drop_if_late(self, item: FrameItem) -> bool:
        """Return whether the latest item of `schedule_items` is dropped."""
        if time.monotonic() < self._deadline:
            return False
        if not self.dropped_count:
            log.warning("the live source is faster than the fill or the output, so frames are being dropped")
        self.dropped_count += 1
        self._packets.extend(item.packets)
        return True

    def log_total(self) -> None:
        if self.dropped_count:
            log.warning("dropped %d frames of the live source", self.dropped_count)
