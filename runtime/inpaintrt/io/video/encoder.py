"""Encoding frames with their source's bit depth, alpha, fields, orientation and color tags."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import av
from av.container import OutputContainer

from inpaintrt.errors import InputError
from inpaintrt.io.video import pixels
from inpaintrt.io.video.filters import convert_fields, is_top_field_first
from inpaintrt.io.video.hdr import read_hdr_metadata
from inpaintrt.io.video.orientation import decompose_matrix, read_display_matrix, rotate_frame
from inpaintrt.io.video.outputs import ContainerFormat
from inpaintrt.io.video.sources import VideoSource
from inpaintrt.io.video.timestamps import to_fraction

log = logging.getLogger("inpaintrt")

_LOSSLESS_CODEC, _DEFAULT_CRF = "ffv1", 18
# SWS_BICUBIC, SWS_FULL_CHR_H_INT and SWS_ACCURATE_RND. PyAV 17, the last for Python 3.10, names only the first.
EXACT_SCALER_FLAGS = 0x4 | 0x2000 | 0x40000
# With these, `superfast` compresses like `veryfast` in half the time.
_X264_LOOKAHEAD = {"mbtree": "1", "rc-lookahead": "10", "b_strategy": "0"}
_HARDWARE_BITS_PER_PIXEL = 0.2  # for encoders that take no `crf`
_STREAM_KEYFRAME_SECONDS = 2
_ALTERNATIVE_FORMATS = {"gbrp": "bgr0", "gbrap": "bgra", "yuv420p": "nv12", "yuv420p10le": "p010le"}
_FULL_RANGE_CODECS = ("h264", "hevc", "vp9", "av1", "mjpeg", _LOSSLESS_CODEC)  # the others' decoders assume limited
_INTERLACED_CODECS = ("h264", "mpeg2video", "mpeg4", "prores", "dnxhd", _LOSSLESS_CODEC)
_EVEN_SIZE_CODECS = ("h264", "hevc")  # they subsample chroma at even sizes only
_STREAM_CODECS = ("h264", "hevc", "mpeg2video", "mpeg4")  # MPEG-TS would mux any other as unplayable private data


@dataclass(frozen=True)
class EncoderOptions:
    """`codec` is an FFmpeg encoder's name, and `crf` its constant rate factor. `lossless` selects FFV1."""

    codec: str | None = None
    lossless: bool = False
    crf: int | None = None

    def __post_init__(self) -> None:
        if self.lossless and (self.codec or self.crf is not None):
            raise InputError("`lossless` selects the codec, so it takes no `codec` or `crf`")


class VideoEncoder:
    """The video stream of `container`, configured for `first`: the first frame of `source`, in a planar format.

    Raises:
        InputError: The encoder is unavailable, or it or the container cannot store the source.
    """

    def __init__(
        self,
        container: OutputContainer,
        container_format: ContainerFormat,
        source: VideoSource,
        first: av.VideoFrame,
        options: EncoderOptions,
        low_latency: bool,
    ) -> None:
        self._format, self._matrix = container_format, read_display_matrix(first)
        self._has_tags = container_format.is_quicktime or container_format.is_matroska
        self._codec = _find_codec(container_format, first, options)
        self._durations: dict[int, int] = {}  # by timestamp, for the frames that the encoder holds
        self._is_interlaced = first.interlaced_frame
        try:
            if not (self._has_tags or self._codec.canonical_name in _STREAM_CODECS):
                raise ValueError(self._codec.name)
            stream: Any = container.add_stream(self._codec.name, source.frame_rate)
        except ValueError as error:
            raise InputError(
                f"{container_format.muxer} cannot hold {self._codec.name} video: write a .mkv file"
            ) from error
        self.stream: Any = stream
        context, ratio = stream.codec_context, source.sample_aspect_ratio
        hdr_options = self._configure_hdr(first)  # before any other setting, which it may reset
        context.width, context.height, context.framerate = first.width, first.height, source.frame_rate
        if self._has_tags:
            self.stream.set_display_matrix(self._matrix)
        elif decompose_matrix(self._matrix)[0]:
            context.width, context.height, ratio = first.height, first.width, 1 / ratio
        context.pix_fmt, context.sample_aspect_ratio = _select_pixel_format(first, self._codec), ratio
        # MPEG-2 counts time in frames, and MPEG-4 part 2 has 16 bits for the denominator.
        time_bases = {"mpeg2video": 1 / source.frame_rate, "mpeg4": Fraction(1, 60000)}
        self._time_base, self._min_pts = time_bases.get(self._codec.canonical_name, to_fraction(first.time_base)), 0
        self.stream.time_base = context.time_base = self._time_base
        context.thread_type = "AUTO"
        if self._codec.canonical_name == "hevc" and container_format.is_quicktime:
            context.codec_tag = "hvc1"  # Apple's players reject FFmpeg's default, hev1
        context.options = (
            self._configure_color(first)
            | self._configure_fields(first)
            | self._configure_quality(source, options, low_latency)
            | hdr_options
        )
        try:
            context.open()
        except av.FFmpegError as error:
            raise InputError(
                f"the encoder {self._codec.name} cannot start on this machine ({error.strerror}): use another `codec`"
            ) from error

    def encode_frame(self, frame: av.VideoFrame | None) -> list[av.Packet]:
        """Return the packets that a planar frame completes. None flushes the encoder."""
        if frame is not None:
            scale = to_fraction(frame.time_base) / self._time_base
            pts = max(round((frame.pts or 0) * scale), self._min_pts)
            self._durations[pts], self._min_pts = max(round(frame.duration * scale), 1), pts + 1
            frame = self._convert_frame(frame)
            frame.pts, frame.time_base = pts, self._time_base
            frame.pict_type = av.video.frame.PictureType.NONE  # the source's would dictate the encoder's
        packets: list[av.Packet] = self.stream.encode(frame)
        for packet in packets:
            packet.duration = self._durations.pop(packet.pts or 0, packet.duration)
        return packets

    def _convert_frame(self, frame: av.VideoFrame) -> av.VideoFrame:
        context = self.stream.codec_context
        _check_transparency(frame, self._codec, [context.format])
        if frame.interlaced_frame and not self._is_interlaced:
            log.warning("the video starts as progressive, so its interlaced frames are encoded as progressive")
            self._is_interlaced = True
        if self._matrix and not self._has_tags:
            frame = rotate_frame(frame, self._matrix)
        is_full_range = pixels.is_full_range(frame)
        if frame.format.name == context.pix_fmt and is_full_range == (context.color_range == pixels.FULL_RANGE):
            return frame
        is_full_range |= len(frame.planes) == 1 and not frame.color_range  # untagged gray
        source_range = pixels.FULL_RANGE if is_full_range else pixels.LIMITED_RANGE
        target_range = context.color_range or pixels.LIMITED_RANGE
        is_rgb_to_yuv = frame.format.is_rgb and not context.format.is_rgb
        if frame.interlaced_frame:
            options = f"in_range={source_range}:out_range={target_range}" + ":out_color_matrix=bt709" * is_rgb_to_yuv
            return convert_fields(frame, context.pix_fmt, options)
        return frame.reformat(
            format=context.pix_fmt,
            interpolation=EXACT_SCALER_FLAGS,
            dst_colorspace=pixels.BT709_MATRIX if is_rgb_to_yuv else None,
            src_color_range=source_range,
            dst_color_range=target_range,
        )

    def _configure_color(self, first: av.VideoFrame) -> dict[str, str]:
        context, codec_name = self.stream.codec_context, self._codec.canonical_name
        context.color_primaries, context.color_trc = first.color_primaries, first.color_trc
        context.colorspace, context.color_range = first.colorspace, first.color_range
        if context.format.is_rgb:
            context.colorspace, context.color_range = pixels.RGB_MATRIX, pixels.FULL_RANGE
        elif first.format.is_rgb:
            context.colorspace, context.color_range = pixels.BT709_MATRIX, pixels.LIMITED_RANGE
        elif pixels.is_full_range(first):
            context.color_range = pixels.FULL_RANGE if codec_name in _FULL_RANGE_CODECS else pixels.LIMITED_RANGE
            if codec_name == _LOSSLESS_CODEC and self._format.muxer == "mov" and len(first.planes) > 1:
                raise InputError("mov cannot tag FFV1 video as full range: write a .mkv file")
        if codec_name == "mjpeg":
            context.color_range = pixels.FULL_RANGE
        return {"chroma_sample_location": str(getattr(first, "chroma_location", 0))}  # PyAV 17 lacks the attribute

    def _configure_fields(self, first: av.VideoFrame) -> dict[str, str]:
        if not first.interlaced_frame:
            return {}
        options = {"field_order": "tt" if is_top_field_first(first) else "bb"}
        if self._codec.canonical_name in _INTERLACED_CODECS:
            return options | {"flags": "+ildct+ilme"}
        if not self._format.is_matroska:
            raise InputError(
                f"{self._format.muxer} cannot tag {self._codec.name} video as interlaced: "
                "use `codec=libx264`, or write a .mkv file"
            )
        return options

    def _configure_quality(self, source: VideoSource, options: EncoderOptions, low_latency: bool) -> dict[str, str]:
        context, name = self.stream.codec_context, self._codec.name
        if name == _LOSSLESS_CODEC and options.crf is None:
            return {"level": "3"}  # slices, which encode in parallel and carry checksums
        if low_latency:  # a receiver can join only at a keyframe
            context.gop_size = max(round(_STREAM_KEYFRAME_SECONDS * source.frame_rate), 1)
        if name.startswith("lib"):
            settings = {"crf": str(_DEFAULT_CRF if options.crf is None else options.crf)}
            if name == "libx265" and (source.frame_count or 3) < 3:  # it would give them uninitialized DTS values
                settings["bf"] = "0"
            if name == "libx264":
                settings |= {"preset": "superfast"} | ({} if low_latency else _X264_LOOKAHEAD)
            return settings | ({"tune": "zerolatency"} if low_latency and name in ("libx264", "libx265") else {})
        if options.crf is not None:
            raise InputError(f"{name} takes no `crf`")
        context.bit_rate = round(context.width * context.height * source.frame_rate * _HARDWARE_BITS_PER_PIXEL)
        context.bit_rate_tolerance = context.bit_rate
        return {}

    def _configure_hdr(self, first: av.VideoFrame) -> dict[str, str]:
        name, metadata = self._codec.name, read_hdr_metadata(first)
        parameters = metadata.format_parameters(name)
        is_in_container = metadata and self._has_tags and metadata.attach_to_stream(self.stream)
        if metadata and not (parameters or is_in_container):
            log.warning("the HDR mastering data is lost with %s in %s: use libx265", name, self._format.muxer)
        parameters += ["log-level=error"] * (name == "libx265")
        return {f"{name.removeprefix('lib')}-params": ":".join(parameters)} if parameters else {}


def _find_codec(container_format: ContainerFormat, first: av.VideoFrame, options: EncoderOptions) -> av.Codec:
    default = (pixels.has_transparency(first) and container_format.alpha_encoder) or container_format.video_encoder
    name = _LOSSLESS_CODEC if options.lossless else options.codec or default
    try:
        codec = av.Codec(name, "w")
    except ValueError as error:
        raise InputError(f"`codec={name}` is not one of FFmpeg's encoders") from error
    if codec.type != "video":
        raise InputError(f"`codec={name}` is not a video encoder")
    return codec


def _check_transparency(frame: av.VideoFrame, codec: av.Codec, formats: Iterable[av.VideoFormat]) -> None:
    if pixels.has_transparency(frame) and not any(x.is_alpha for entry in formats for x in entry.components):
        raise InputError(
            f"{codec.name} cannot store the video's transparency: write a .mkv file with `lossless`, "
            "a .mov file with `codec=prores_ks` or a .webm file"
        )


def _select_pixel_format(frame: av.VideoFrame, codec: av.Codec) -> str:
    """Return the encoder's format that keeps the bit depth and size of `frame`, and if possible all its samples."""
    depth, name = pixels.get_bit_depth(frame), frame.format.name.replace("yuvj", "yuv")
    _check_transparency(frame, codec, codec.video_formats or ())
    supported = {x.name for x in codec.video_formats or ()} or {"yuv420p"}
    if codec.name == _LOSSLESS_CODEC:
        candidates = [name]
    else:
        samplings = [name.split("p")[0][-3:], "420", "422", "444"]
        if (frame.width % 2 or frame.height % 2) and codec.canonical_name in _EVEN_SIZE_CODECS:
            samplings = ["444"]
        elif frame.interlaced_frame and frame.height % 4:  # as 486 rows, whose fields cannot be subsampled vertically
            samplings = ["422", "444"]
        depths = [depth]
        if codec.canonical_name == "prores" and depth <= 12:  # it encodes 10 bits, and ProRes 4444 decodes as 12
            depths = [10]
        families = ["yuva", "yuv"] if pixels.has_alpha(frame) else ["yuv"]
        candidates = [pixels.format_planar_name(f"{x}{y}p", z) for x in families for y in samplings for z in depths]
    candidates += [_ALTERNATIVE_FORMATS.get(x, "") for x in candidates]
    if pixel_format := next((x for x in candidates if x in supported), None):
        return pixel_format
    raise InputError(
        f"{codec.name} cannot store {depth}-bit {name} at {frame.width}x{frame.height}: "
        "use `lossless` or another `codec`"
    )
