"""Carrying a source's other streams, chapters and metadata into the output."""

import logging
import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import av
from av.container import OutputContainer

from inpaintrt.io.video.audio import AudioTranscoder
from inpaintrt.io.video.outputs import ContainerFormat
from inpaintrt.io.video.sources import ContainerSource
from inpaintrt.io.video.timestamps import MAX_PRIMING_SECONDS, to_fraction

log = logging.getLogger("inpaintrt")

# Tags that describe the source's container or encoding, and would be false of the output.
_STALE_KEY_PATTERN = re.compile(
    r"encoder|major_brand|minor_version|compatible_brands|vendor_id|alpha_mode|variant_bitrate"
    r"|(duration|bps|number_of_\w+|_statistics_\w+)(-\w+)?",
    re.IGNORECASE,
)
# Tags that the MP4 muxer writes as iTunes atoms. Any other needs QuickTime keys, which replace those atoms.
_ATOM_KEY_PATTERN = re.compile(
    r"title|artist|album|date|comment|genre|copyright|description|creation_time|timecode|location(-\w+)?", re.IGNORECASE
)
# FFmpeg's MOV muxer knows one code for each language, and drops any other.
_MOV_LANGUAGE_CODES = {
    "deu": "ger",
    "fre": "fra",
    "nld": "dut",
    "swe": "sve",
    "ell": "gre",
    "zho": "chi",
    "cze": "ces",
    "rum": "ron",
    "slo": "slk",
    "isl": "ice",
    "fas": "per",
}


def filter_metadata(metadata: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in metadata.items() if not _STALE_KEY_PATTERN.fullmatch(key)}


def needs_quicktime_keys(metadata: Mapping[str, str]) -> bool:
    return not all(map(_ATOM_KEY_PATTERN.fullmatch, filter_metadata(metadata)))


class StreamCopier:
    """Adds the audio, subtitles, cover art and attachments of `source` to `container`, whose video is `video`."""

    def __init__(
        self, container: OutputContainer, container_format: ContainerFormat, source: ContainerSource, video: Any
    ) -> None:
        self._container, self._format = container, container_format
        self._streams: dict[int, Any] = {}  # by the source's index
        self._transcoders: dict[int, AudioTranscoder] = {}
        self._adts_filters: dict[int, av.BitStreamFilterContext] = {}
        self._min_pts: dict[int, int] = {}  # by the output's index, and in its time base
        container.metadata.update(filter_metadata(source.container.metadata))
        container.set_chapters(_shift_chapters(source))
        _copy_tags(source.stream, video, container_format)
        for stream in source.container.streams:
            if stream.type == "data" and "timecode" in stream.metadata:  # the muxer makes this track from the tag
                video.metadata.setdefault("timecode", stream.metadata["timecode"])
            elif stream.index != source.stream.index:
                try:
                    self._streams[stream.index] = self._add_stream(stream)
                except ValueError as error:
                    log.warning("stream %d of %s is not copied: %s", stream.index, source.name, error)
                else:
                    _copy_tags(stream, self._streams[stream.index], container_format)

    def write_packet(self, packet: av.Packet) -> None:
        """Copy or encode a packet of one of the source's other streams."""
        if transcoder := self._transcoders.get(packet.stream_index):
            self._mux_packets(transcoder.transcode_packet(packet))
        elif stream := self._streams.get(packet.stream_index):
            adts_filter, time_base = self._adts_filters.get(packet.stream_index), packet.time_base
            with suppress(av.InvalidDataError):  # as for the partial packet at the start of a capture
                for copy in adts_filter.filter(packet) if adts_filter else [packet]:
                    copy.stream, copy.time_base = stream, time_base
                    self._mux_packets([copy])

    def flush(self) -> None:
        for transcoder in self._transcoders.values():
            self._mux_packets(transcoder.transcode_packet(None))

    def _mux_packets(self, packets: Iterable[Any]) -> None:
        """Muxers reject a timestamp that goes backwards, as it does where two segments of a stream overlap."""
        for packet in packets:
            scale = to_fraction(packet.time_base) / to_fraction(packet.stream.time_base)
            if (min_pts := self._min_pts.get(packet.stream_index)) is not None and round(packet.pts * scale) < min_pts:
                packet.pts = packet.dts = math.ceil(min_pts / scale)
            self._min_pts[packet.stream_index] = round(packet.pts * scale) + (not self._format.is_matroska)
            self._container.mux(packet)

    def _add_stream(self, stream: Any) -> Any:
        """Raises ValueError for a stream that can be neither copied nor encoded."""
        if stream.type == "audio" and stream.codec_context:
            return self._add_audio_stream(stream)
        is_cover_art = stream.type == "video" and stream.disposition & av.stream.Disposition.attached_pic
        if not (
            (stream.type == "subtitle" and (self._format.is_matroska or self._format.is_quicktime))
            or (stream.type == "subtitle" and self._format.muxer == "mpegts" and stream.name == "dvbsub")
            or (stream.type == "attachment" and self._format.muxer == "matroska")
            or (is_cover_art and self._format.muxer == "mp4")
        ):
            raise ValueError(f"it is a {stream.type} stream that {self._format.muxer} cannot take")
        return self._container.add_stream_from_template(stream, opaque=True)

    def _add_audio_stream(self, stream: Any) -> Any:
        context, name = stream.codec_context, stream.codec_context.codec.canonical_name
        if not context.sample_rate:
            raise ValueError("it holds no audio")
        is_adts = name == "aac" and not context.extradata
        if is_adts and self._format.is_quicktime:  # the muxer does this itself only in a file without fragments
            self._adts_filters[stream.index] = av.BitStreamFilterContext("aac_adtstoasc", stream)
        lacks_header = is_adts and self._format.muxer in ("rtsp", "flv")
        if re.fullmatch(self._format.audio_codecs, name) and not lacks_header:
            with suppress(ValueError):
                copy = self._container.add_stream_from_template(stream)
                # A trimmed MP4 file declares its hidden start as padding, and the timeline drops those packets.
                if (
                    getattr(context, "initial_padding", 0)
                    > MAX_PRIMING_SECONDS * context.sample_rate + context.frame_size
                ):
                    copy.codec_context.initial_padding = 0
                return copy
        transcoder = AudioTranscoder(self._container, stream, self._format.audio_encoder)
        self._transcoders[stream.index] = transcoder
        encoded_name = transcoder.stream.codec_context.codec.canonical_name
        log.warning("%s cannot hold this %s audio, so it is encoded as %s", self._format.muxer, name, encoded_name)
        return transcoder.stream


def _copy_tags(source: Any, target: Any, container_format: ContainerFormat) -> None:
    target.metadata.update(filter_metadata(source.metadata))
    if "name" in target.metadata:  # the MP4 demuxer's key for a track's title
        target.metadata.setdefault("title", target.metadata.pop("name"))
    if container_format.muxer == "mov" and source.language in _MOV_LANGUAGE_CODES:
        target.metadata["language"] = _MOV_LANGUAGE_CODES[source.language]
    target.disposition = source.disposition


def _shift_chapters(source: ContainerSource) -> list[Any]:
    chapters: list[Any] = source.container.chapters()
    for chapter in chapters:
        offset = round(source.timeline.origin / to_fraction(chapter["time_base"]))
        chapter["start"], chapter["end"] = (max(chapter[key] - offset, 0) for key in ("start", "end"))
    return chapters
