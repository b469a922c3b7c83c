"""Decoding a video stream: the choice of decoder, and which errors count as damage."""

from typing import Any

import av

_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own decoders ignore WebM's alpha channel
# These flag a damaged frame. With `explode` they would also reject the missing references at the start of an open GOP.
_CONCEALING_DECODERS = ("h264", "mpeg2video")
_DEMUXERS_WITHOUT_PTS = ("avi", "asf")


class VideoDecoder:
    """Decodes `stream` from its first keyframe. If `is_strict`, damage raises `av.InvalidDataError`.

    Attributes:
        error_count: The damaged packets and frames, apart from those that refer to frames before the stream's start.
    """

    def __init__(self, stream: av.VideoStream, is_strict: bool, low_latency: bool, options: dict[str, str]) -> None:
        self._stream, self._is_strict, self.error_count = stream, is_strict, 0
        self._context: Any = stream.codec_context
        self._size_checkers: list[Any] = []
        has_alpha = any(key.lower() == "alpha_mode" and value == "1" for key, value in stream.metadata.items())
        if has_alpha and self._context.name in _ALPHA_DECODERS:
            if "max_pixels" in options:  # libvpx applies it after decoding, so FFmpeg's own decoders go first
                self._size_checkers = [self._context, av.CodecContext.create(self._context.name, "r")]  # color, alpha
            self._context = av.CodecContext.create(_ALPHA_DECODERS[self._context.name], "r")
            for name in ("colorspace", "color_range", "color_primaries", "color_trc"):
                setattr(self._context, name, getattr(stream.codec_context, name))
        # Frame threads delay a live stream, and slice threads turn off the detection of some damage.
        self._context.thread_type = "SLICE" if low_latency else "FRAME"
        checks = "crccheck" if self._context.name in _CONCEALING_DECODERS else "crccheck+explode"
        for context in (self._context, *self._size_checkers):
            context.options = options | ({"err_detect": checks} if is_strict else {})
        self._keyframe: av.Packet | None = None
        self._last_frame_dts: int | None = None
        self._frame_interval = self._dts_delay = 0

    def decode_packet(self, packet: av.Packet) -> list[av.VideoFrame]:
        """Return the frames that `packet` completes. An empty packet flushes the decoder."""
        if self._keyframe is None:
            if not packet.is_keyframe:  # a recording may start between keyframes
                return []
            self._keyframe = packet
        try:
            if self._size_checkers and packet.size:
                self._size_checkers[0].decode(packet)
                if alpha := bytes(packet.get_sidedata("matroska_block_additional"))[8:]:  # after its 64-bit id
                    self._size_checkers[1].decode(av.Packet(alpha))
            frames = self._context.decode(packet)
        except av.InvalidDataError:
            self.error_count += not self._precedes_keyframe(packet)
            frames = []
        frames = [x for x in frames if not (x.is_corrupt and self._precedes_keyframe(x))]
        self.error_count += sum(frame.is_corrupt for frame in frames)
        if self.error_count and self._is_strict:
            raise av.InvalidDataError(0, "a frame is corrupt")
        for frame in frames:
            frame.time_base = self._stream.time_base  # the frames that a flush returns have none
            if self._stream.container.format.name in _DEMUXERS_WITHOUT_PTS:
                self._derive_pts(frame, self._keyframe.dts or 0)
        return frames

    def _precedes_keyframe(self, item: av.Packet | av.VideoFrame) -> bool:
        return self._keyframe is not None and item.pts is not None and item.pts < (self._keyframe.pts or 0)

    def _derive_pts(self, frame: av.VideoFrame, first_dts: int) -> None:
        """The demuxer's guesses are in decoding order. A frame's `dts` is that of the packet that released it."""
        dts = frame.dts
        if self._last_frame_dts is None:
            dts = first_dts if dts is None else dts
            self._dts_delay = dts - first_dts
        elif dts is not None:
            self._frame_interval = dts - self._last_frame_dts
        frame.pts, frame.duration = None if dts is None else dts - self._dts_delay, self._frame_interval
        self._last_frame_dts = self._last_frame_dts if dts is None else dts
