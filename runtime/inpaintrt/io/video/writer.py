"""Encoding frames with their source's timestamps, orientation and colour tags, beside its copied streams."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av

from inpaintrt.errors import InputError
from inpaintrt.io.video import pixels
from inpaintrt.io.video.orientation import read_display_matrix
from inpaintrt.io.video.sources import ContainerSource, VideoSource

log = logging.getLogger("inpaintrt")

_FORMAT_BY_SUFFIX = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".webm": "webm"}
_LOSSLESS_CODEC, _DEFAULT_CODEC, _WEBM_CODEC = "ffv1", "libx264", "libvpx-vp9"
_DEFAULT_CRF = 18
# SWS_BICUBIC, SWS_FULL_CHR_H_INT and SWS_ACCURATE_RND. PyAV 17, the last for Python 3.10, names only the first.
EXACT_SCALER_FLAGS = 0x4 | 0x2000 | 0x40000
_HARDWARE_BITS_PER_PIXEL = 0.2  # for encoders that take no `crf`
_PACKED_FORMATS = {"gbrp": "bgr0", "gbrap": "bgra"}  # FFV1's layouts for 8-bit RGB


@dataclass(frozen=True)
class EncoderOptions:
    """`codec` is an FFmpeg encoder's name, and `crf` its constant rate factor. `lossless` selects FFV1."""

    codec: str | None = None
    lossless: bool = False
    crf: int | None = None

    def __post_init__(self) -> None:
        if self.lossless and (self.codec or self.crf is not None):
            raise InputError("`lossless` selects the codec, so it takes no `codec` or `crf`")


def get_container_format(path: Path) -> str:
    """Return FFmpeg's format for the suffix of `path`. Raises InputError for an unsupported suffix."""
    if container_format := _FORMAT_BY_SUFFIX.get(path.suffix.lower()):
        return container_format
    raise InputError(f"cannot write a video to {path}: use one of the suffixes {' '.join(_FORMAT_BY_SUFFIX)}")


def _select_pixel_format(frame: av.VideoFrame, codec: av.Codec) -> str:
    """Return the encoder's format that keeps the bit depth and size of `frame`, and if possible all its samples."""
    depth, name = pixels.get_bit_depth(frame), frame.format.name.replace("yuvj", "yuv")
    supported = {x.name for x in codec.video_formats or ()} or {"yuv420p"}
    if codec.name == _LOSSLESS_CODEC:
        candidates = [name, _PACKED_FORMATS.get(name)]
    else:
        families = ["yuv420p", "yuv444p"] if frame.format.is_rgb else [name.split("p")[0] + "p", "yuv420p", "yuv444p"]
        if (frame.width % 2 or frame.height % 2) and codec.name != _WEBM_CODEC:  # H.264 subsamples even sizes only
            families = ["yuv444p"]
        candidates = [pixels.format_planar_name(family, depth) for family in families]
        candidates += ["p010le"] if depth == 10 and len(families) > 1 else ["nv12"] * (depth == 8 and len(families) > 1)
    if pixel_format := next((x for x in candidates if x in supported), None):
        if pixels.has_alpha(frame) and not any(x.is_alpha for x in av.VideoFormat(pixel_format).components):
            log.warning("%s stores no alpha channel, so it is dropped; lossless output keeps it", codec.name)
        return pixel_format
    raise InputError(
        f"{codec.name} cannot store {depth}-bit {name} at {frame.width}x{frame.height}: "
        "use `lossless` or another `codec`"
    )


class VideoWriter:
    """Writes the frames and packets of `source` to `path`. `first` is its first frame, in a planar format.

    Raises:
        InputError: The encoder is unavailable, or it or the container cannot store the source.
    """

    def __init__(self, path: Path, source: VideoSource, first: av.VideoFrame, options: EncoderOptions) -> None:
        container_format = get_container_format(path)
        default = _LOSSLESS_CODEC if options.lossless else _WEBM_CODEC if container_format == "webm" else _DEFAULT_CODEC
        self._codec_name, self._suffix = options.codec or default, path.suffix
        self._container = av.open(str(path), "w", container_format)
        self._copies: dict[int, Any] = {}
        self._durations: dict[int, int] = {}  # by timestamp, for the frames that the encoder holds
        self._last_pts: int | None = None
        self._time_base = first.time_base
        self._default_duration = max(round(1 / source.frame_rate / float(first.time_base)), 1)
        try:
            self._stream = self._add_video_stream(source, first, options)
            if isinstance(source, ContainerSource):
                self._copy_streams(source)
            self._start_container()
        except BaseException:
            self._container.close()
            raise

    def write_frame(self, frame: av.VideoFrame) -> None:
        """Encode a planar frame of the size of the first."""
        if frame.pts is None or (self._last_pts is not None and frame.pts <= self._last_pts):
            step = self._default_duration if frame.pts is None else 1
            frame.pts = 0 if self._last_pts is None else self._last_pts + step
        self._last_pts = frame.pts
        self._durations[frame.pts] = frame.duration or self._default_duration
        frame = self._convert_frame(frame)
        frame.pict_type = av.video.frame.PictureType.NONE  # the source's would dictate the encoder's
        self._mux_video(self._stream.encode(frame))

    def write_packet(self, packet: av.Packet) -> None:
        """Copy a packet of one of the source's other streams."""
        if stream := self._copies.get(packet.stream_index):
            packet.stream = stream
            self._container.mux(packet)

    def close(self) -> None:
        """Flush the encoder and write the container's index."""
        with self._container:
            self._mux_video(self._stream.encode(None))

    def _mux_video(self, packets: list[av.Packet]) -> None:
        for packet in packets:
            packet.duration = self._durations.pop(packet.pts, self._default_duration)  # type: ignore[arg-type]
            self._container.mux(packet)

    def _convert_frame(self, frame: av.VideoFrame) -> av.VideoFrame:
        context = self._stream.codec_context
        if frame.format.name == context.pix_fmt:
            return frame
        return frame.reformat(
            format=context.pix_fmt,
            interpolation=EXACT_SCALER_FLAGS,
            dst_colorspace=pixels.BT709_MATRIX if frame.format.is_rgb and not context.format.is_rgb else None,
            src_color_range=pixels.FULL_RANGE if pixels.is_full_range(frame) else context.color_range,
            dst_color_range=context.color_range,
        )

    def _add_video_stream(self, source: VideoSource, first: av.VideoFrame, options: EncoderOptions) -> Any:
        try:
            codec = av.Codec(self._codec_name, "w")
        except ValueError as error:
            raise InputError(f"`codec={self._codec_name}` is not one of FFmpeg's encoders") from error
        if codec.type != "video":
            raise InputError(f"`codec={self._codec_name}` is not a video encoder")
        try:
            stream: Any = self._container.add_stream(self._codec_name, source.frame_rate)
        except ValueError as error:
            raise InputError(f"a {self._suffix} file cannot hold {codec.name} video: write a .mkv file") from error
        context = stream.codec_context
        context.width, context.height, context.pix_fmt = first.width, first.height, _select_pixel_format(first, codec)
        stream.time_base = context.time_base = self._time_base
        context.thread_type = "AUTO"
        context.color_primaries, context.color_trc = first.color_primaries, first.color_trc
        if first.format.is_rgb and not context.format.is_rgb:
            context.colorspace, context.color_range = pixels.BT709_MATRIX, pixels.LIMITED_RANGE
        else:
            context.colorspace = pixels.RGB_MATRIX if first.format.is_rgb else first.colorspace
            context.color_range = pixels.FULL_RANGE if pixels.is_full_range(first) else first.color_range
        stream.set_display_matrix(read_display_matrix(first))
        if options.lossless:
            context.options = {"level": "3"}  # slices, which encode in parallel and carry checksums
        elif codec.name.startswith("lib"):
            crf = str(_DEFAULT_CRF if options.crf is None else options.crf)
            context.options = {"crf": crf} | ({"preset": "veryfast"} if codec.name == _DEFAULT_CODEC else {})
        elif options.crf is not None:
            raise InputError(f"{codec.name} takes no `crf`")
        else:
            context.bit_rate = round(first.width * first.height * source.frame_rate * _HARDWARE_BITS_PER_PIXEL)
        if isinstance(source, ContainerSource):
            context.sample_aspect_ratio = source.stream.sample_aspect_ratio or 1
        try:
            context.open()
        except av.FFmpegError as error:
            raise InputError(
                f"the encoder {codec.name} cannot start on this machine ({error.strerror}): use another `codec`"
            ) from error
        return stream

    def _copy_streams(self, source: ContainerSource) -> None:
        self._container.metadata.update(source.container.metadata)
        self._container.set_chapters(source.container.chapters())
        for stream in source.container.streams:
            if stream.index == source.stream.index:
                continue
            try:
                if stream.type not in ("audio", "subtitle"):
                    raise ValueError(f"it is a {stream.type} stream")
                copy = self._copies[stream.index] = self._container.add_stream_from_template(stream)
            except ValueError as error:
                if stream.type == "audio" and stream.codec_context:  # no container takes a codec that FFmpeg lacks
                    raise InputError(f"the audio cannot be copied, since {error}: write a .mkv file") from error
                log.warning("stream %d of %s is not copied: %s", stream.index, source.name, error)
                continue
            copy.metadata.update(stream.metadata)
            copy.disposition = stream.disposition

    def _start_container(self) -> None:
        try:
            self._container.start_encoding()
        except av.FFmpegError as error:
            raise InputError(
                f"a {self._suffix} file cannot hold these streams ({error.strerror}): write a .mkv file"
            ) from error
