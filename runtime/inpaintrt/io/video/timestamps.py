"""Mapping a source's timestamps to a timeline that starts at zero and has no discontinuity."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import av

_MAX_JITTER_SECONDS = Fraction(1, 10)  # a longer step backwards is a discontinuity
_MAX_GAP_SECONDS = 10  # and so is a longer step forwards in every stream, as in the ffmpeg program
MAX_PRIMING_SECONDS = Fraction(1, 10)  # of audio before zero, which its decoder needs
_MAX_PENDING_PACKETS = 512


def to_fraction(rational: Any) -> Fraction:
    return Fraction(rational.numerator, rational.denominator)


@dataclass
class _Track:
    """The state of a stream other than the video. Times are seconds."""

    offset: Fraction | None = None  # from source time to output time
    segment_index: int = 0  # the video's, when `offset` was set
    last_time: Fraction = Fraction(0)
    pending: list[av.Packet] = field(default_factory=list)


class Timeline:
    """Rewrites timestamps in place. After a discontinuity the video continues evenly, and the audio takes its offset.

    Args:
        frame_rate: Gives the duration of a frame that has none.
        audio_start: The earliest start time of an audio stream in seconds, or None.
        keeps_gaps: Whether a long step forwards is a pause, as in MP4, or a discontinuity, as in MPEG-TS.

    Attributes:
        origin: The source time in seconds that becomes zero. The first frame sets it.
    """

    def __init__(self, frame_rate: Fraction, audio_start: Fraction | None, keeps_gaps: bool) -> None:
        self._frame_rate, self._audio_start, self._keeps_gaps = frame_rate, audio_start, keeps_gaps
        self.origin = self._offset = self._latest_time = Fraction(0)
        self._last_pts = self._next_pts = self._segment_index = 0  # the index is 0 until the first frame
        self._tracks: dict[int, _Track] = {}

    def shift_frame(self, frame: av.VideoFrame) -> None:
        """Give the next frame a duration, and a timestamp that is greater than the previous frame's."""
        time_base = to_fraction(frame.time_base)
        frame.duration = frame.duration or max(round(1 / self._frame_rate / time_base), 1)
        if not self._segment_index:
            time = (frame.pts or 0) * time_base
            start = time if self._audio_start is None else min(time, self._audio_start)
            self.origin = max(start, min(time, Fraction(0)))  # audio before zero is the encoder's priming
            self._offset, self._segment_index = -self.origin, 1
            frame.pts = round((time + self._offset) / time_base)
        elif frame.pts is None:
            frame.pts = self._next_pts
        else:
            if self._is_discontinuous(frame.pts * time_base + self._offset, self._last_pts * time_base):
                self._offset = (self._next_pts - frame.pts) * time_base
                self._segment_index += 1
            frame.pts = max(frame.pts + round(self._offset / time_base), self._last_pts + 1)
        self._last_pts, self._next_pts = frame.pts, frame.pts + frame.duration
        self._latest_time = max(self._latest_time, frame.pts * time_base)

    def add_packet(self, packet: Any) -> None:
        """Queue a packet of another stream for `take_packets`."""
        if packet.pts is None and packet.stream.type == "video":  # cover art
            packet.pts = 0
        if packet.pts is not None:
            self._tracks.setdefault(packet.stream_index, _Track()).pending.append(packet)

    def take_packets(self, flush: bool = False) -> Iterator[av.Packet]:
        """Yield the queued packets, shifted. Those after a discontinuity wait for the video's, unless `flush`."""
        for track in self._tracks.values():
            if not self._segment_index:
                del track.pending[: -8 * _MAX_PENDING_PACKETS]
            while self._segment_index and track.pending:
                packet: Any = track.pending[0]
                time_base = to_fraction(packet.time_base)
                time = packet.pts * time_base
                if packet.stream.type != "audio":
                    track.offset = self._offset
                elif track.offset is None:
                    track.offset, track.segment_index = self._offset, self._segment_index
                elif self._is_discontinuous(time + track.offset, track.last_time):
                    if track.segment_index != self._segment_index:
                        track.offset, track.segment_index = self._offset, self._segment_index
                    elif flush or len(track.pending) > _MAX_PENDING_PACKETS:  # only this stream has jumped
                        track.offset = track.last_time + (packet.duration or 1) * time_base - time
                    else:
                        break
                del track.pending[0]
                track.last_time = time + track.offset
                packet.pts = packet.dts = packet.pts + round(track.offset / time_base)
                if packet.stream.type == "audio":
                    self._latest_time = max(self._latest_time, track.last_time)
                    if track.last_time + (packet.duration or 0) * time_base < -MAX_PRIMING_SECONDS:
                        continue  # before the start of a trimmed file
                else:
                    packet.pts = packet.dts = max(packet.pts, 0)
                yield packet

    def _is_discontinuous(self, time: Fraction, last_time: Fraction) -> bool:
        is_gap = time > self._latest_time + _MAX_GAP_SECONDS and not self._keeps_gaps
        return is_gap or time < last_time - _MAX_JITTER_SECONDS
